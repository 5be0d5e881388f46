"""Scores on the device, beside those that the published code gives for the same seeded weights."""

from pathlib import Path

import numpy as np
import seeded
from support.checkpoints import seeded_arrays
from support.places import CONFORMANCE

import harken
from benchmarks.gpu_checks.bench import Bench
from benchmarks.measuring import print_headings
from harken.convert.checkpoints import weights_of
from harken.convert.importing import describe
from harken.convert.published import audioset, beats, dcase2024, mat_sed
from harken.model.folder import DESCRIPTION_FILE, WEIGHTS_FILE
from harken.model.weights import write_weights


def _crnn(weights):
    return dcase2024.detector(weights, beats.encoder(seeded_arrays("beats")), student=False)


# For each layout: what converts it, its expected scores, their step in classes, and the tolerance
# that the tests allow on a CPU.
FIXTURES = {
    "mat-sed": (mat_sed.detector, "win_frame", 1, 5e-5),
    "dcase2024-crnn": (_crnn, "teacher_frames", 1, 1e-3),
    "beats-strong": (audioset.beats_strong, "scores", 3, 1e-3),
    "frame-mn10": (audioset.frame_mn, "scores", 3, 2e-3),
}


def check(bench: Bench) -> None:
    print_headings("Checkpoint", "Largest difference from the published code's scores", "Allowed")
    # The fixtures are for full-size networks, and one of these is small.
    for layout in ["frame-mn10"] if bench.small else FIXTURES:
        bench.row(f"`{layout}`", _compare, bench, layout)


def open_seeded(bench: Bench, layout: str) -> harken.Detector:
    """The model as `--device cuda` opens it, without post-processing."""
    folder: Path = bench.work / layout
    if not folder.exists():
        convert = FIXTURES[layout][0]
        published = convert(weights_of(seeded_arrays(layout)))
        folder.mkdir()
        describe(published, layout).write(folder / DESCRIPTION_FILE)
        write_weights(folder / WEIGHTS_FILE, published.weights)
    detector = harken.load(folder, engine="torch", device=bench.device.type)
    return detector.using(postprocess="none")


def _compare(bench: Bench, layout: str) -> list[str]:
    _, key, class_step, tolerance = FIXTURES[layout]
    detector = open_seeded(bench, layout)
    rate = detector.description.timing.sample_rate
    scores = detector.score(seeded.waveform(rate), rate).values.T[::class_step]
    expected = np.load(CONFORMANCE / f"{layout}.expected.npz")[key]
    difference = np.abs(scores - expected).max()
    assert difference <= tolerance, f"the scores differ by {difference:.1e}"
    return [f"{difference:.0e}", f"{tolerance:.0e}"]
