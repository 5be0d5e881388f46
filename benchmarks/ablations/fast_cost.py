"""What `--fast` costs in PSDS1, on a reduced MAT-SED with the published local windows.

    python -m benchmarks.ablations.fast_cost SCENES WORK

The validation scenes are joined into one recording after 5 s of silence, so that windows do not
line up with them.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import harken
from benchmarks.ablations.variants import MAT_SED, data_settings
from benchmarks.measuring import print_headings, print_row
from harken.training.launch import launch
from harken.training.recipe.files import read_recipe
from harken.training.record import RunRecord
from harken.training.run import fit

# isort: split
# After `harken.training`, which sets up torch's allocator before torch is loaded.
from harken.convert.export import export_graph
from harken.convert.quantise import quantise_whole
from harken.detection.engines.onnx import OnnxEngine

LEAD_SECONDS = 5.0
SCENE_SECONDS = 10.0
PUBLISHED_FUSION = {"network.fusion": {"window": 5.12, "step": 0.31}}
SETTINGS = {
    "Default": {},
    "`--fast --overlap 1`": {"fast": True, "overlap": 1},
    "`--fast`": {"fast": True},
}


def joined(scenes, rate: int) -> tuple[np.ndarray, list[harken.Event]]:
    pieces = [np.zeros(round(LEAD_SECONDS * rate), np.float32)]
    events = []
    for index, scene in enumerate(scenes):
        pieces.append(scene.read())
        start = LEAD_SECONDS + SCENE_SECONDS * index
        for event in scene.recording.events:
            events.append(replace(event, onset=start + event.onset, offset=start + event.offset))
    return np.concatenate(pieces), events


def main(scenes: Path, work: Path) -> None:
    recipe = read_recipe(MAT_SED, data_settings(scenes, work) | PUBLISHED_FUSION)
    network, trainer, sets = fit(launch("cpu"), recipe, RunRecord(work / "fast"))
    timing = trainer.description.timing
    exact = work / "fast-float32.onnx"
    int8 = work / "fast-int8.onnx"
    export_graph(network, timing.window, exact)
    quantise_whole(exact, int8)
    detector = harken.Detector.of(OnnxEngine(int8), trainer.description)
    audio, events = joined(sets.test[0].recordings, timing.sample_rate)

    print_headings("Setting", "PSDS1", "Processor seconds")
    for name, setting in SETTINGS.items():
        began = time.process_time()
        scores = detector.using(**setting).score(audio, timing.sample_rate)
        seconds = time.process_time() - began
        durations = {"all": scores.times[-1]}
        result = harken.evaluate(
            {"all": events}, scores={"all": scores}, durations=durations, metrics=["psds1"]
        )
        print_row(name, f"{result.psds1:.3f}", f"{seconds:.0f}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute())
