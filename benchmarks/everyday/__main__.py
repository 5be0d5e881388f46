"""Train the `everyday` model, and measure it on audio that it never saw.

    python benchmarks/everyday.py train DATA WORK       # on ESC-50's folds 1 to 3, into WORK/three-folds
    python benchmarks/everyday.py measure DATA WORK WORK/three-folds
    python benchmarks/everyday.py finish DATA WORK      # on with fold 4 too, into WORK/four-folds
    python benchmarks/everyday.py bundle DATA WORK

DATA holds `esc50/` (with `audio/` and `meta/esc50.csv`), `speech/`, `music/` and `ambience/`. Training resumes.
"""

import csv
import shutil
import sys
import tempfile
from pathlib import Path

import harken
from benchmarks.everyday import debian_audio, robustness
from harken.cli import run
from harken.model.folder import DESCRIPTION_FILE, GRAPH_FILE, read_description
from harken.model.registry import BUNDLED

TRAINING_FOLDS, HELD_OUT_FOLD = {1, 2, 3}, 4
FINISHING = (
    *("seed=1", "cached_examples=18000", "scenes.idle=0.1", "scenes.empty=0.06"),
    *("stages.detection.steps=1800", "stages.detection.decay_from=400"),
    "stages.detection.learning_rates={ pool = 5e-4, context = 1.2e-3, heads = 2e-3 }",
)
LICENCE = "CC BY-NC 3.0: the weights were trained on ESC-50, and are not for commercial use"


def esc50(data: Path, folds: set[int]) -> list[tuple[Path, str]]:
    with (data / "esc50/meta/esc50.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if int(row["fold"]) in folds]
    return [(data / "esc50/audio" / row["filename"], row["category"]) for row in rows]


def _fit(data: Path, work: Path, name: str, folds: set[int], *settings: str) -> int:
    clips = esc50(data, folds) + debian_audio.recordings(debian_audio.TRAINING, work / "debian")
    for folder, label in (("speech", "speech"), ("music", "music"), ("ambience", "_background")):
        clips += [(path, label) for path in (data / folder).glob("*.ogg")]
    with tempfile.TemporaryDirectory() as folder:
        for path, label in clips:
            Path(folder, label).mkdir(exist_ok=True)
            Path(folder, label, path.name).symlink_to(path.resolve())
        # It learns from int8 features, so int8 is what it should run on.
        command = [
            "train",
            "--recipe=everyday",
            f"--clips={folder}",
            f"--output={work / name}",
            "--precision=int8",
        ]
        return run([*command, *(f"--set={setting}" for setting in ("data.held_out=0", *settings))])


def train(data: Path, work: Path, *settings: str) -> int:
    return _fit(data, work, "three-folds", TRAINING_FOLDS, *settings)


def finish(data: Path, work: Path, *settings: str) -> int:
    start = f"start_from={work.absolute() / 'three-folds'}"
    return _fit(
        data, work, "four-folds", TRAINING_FOLDS | {HELD_OUT_FOLD}, start, *FINISHING, *settings
    )


def bundle(data: Path, work: Path) -> int:
    """Put the finished model into the package, as ONNX only."""
    description = read_description(work / "four-folds")
    terms = {
        "licence": LICENCE,
        "data": "ESC-50 folds 1 to 4, LibriSpeech, music and ambience; see CREDITS.md",
    }
    held_out, outside = (
        esc50(data, {HELD_OUT_FOLD}),
        debian_audio.recordings(debian_audio.OUTSIDE, work / "debian"),
    )
    terms["scores"] = {
        "ESC-50 fold 4, before training on it": robustness.first_class(
            harken.load(work / "three-folds"), held_out
        ),
        "other sources": robustness.first_class(harken.load(work / "four-folds"), outside),
    }
    description.model_copy(update={"provenance": terms | description.provenance}).write(
        BUNDLED / DESCRIPTION_FILE
    )
    shutil.copyfile(work / "four-folds" / GRAPH_FILE, BUNDLED / GRAPH_FILE)
    return 0


def measure(data: Path, work: Path, model: str = "everyday", *checks: str) -> int:
    detector = harken.load(model)
    clips = esc50(data, {HELD_OUT_FOLD})
    outside = debian_audio.recordings(debian_audio.OUTSIDE, work / "debian")
    reports = {
        "fold": lambda: robustness.first_class(detector, clips),
        "outside": lambda: robustness.first_class(detector, outside),
        "noise": lambda: robustness.false_alarms(detector),
        "speech": lambda: robustness.speech(
            detector, [path for path, label in outside if label == "speech"]
        ),
        "level": lambda: robustness.level_change(
            detector, [path for path, label in outside if label != "music"]
        ),
    }
    for name in checks or reports:
        print(f"{name}: {reports[name]()}", flush=True)
    return 0


if __name__ == "__main__":
    commands = {"train": train, "finish": finish, "bundle": bundle, "measure": measure}
    if len(sys.argv) < 4 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    sys.exit(commands[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]), *sys.argv[4:]))
