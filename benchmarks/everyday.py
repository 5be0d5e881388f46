"""Train the `everyday` model, and measure it on the fold of ESC-50 that it never saw.

    python benchmarks/everyday.py train DATA_DIR MODEL_DIR
    python benchmarks/everyday.py bundle MODEL_DIR
    python benchmarks/everyday.py measure DATA_DIR [MODEL]

DATA_DIR holds `esc50/` (with `audio/` and `meta/esc50.csv`), `speech/`, `music/` and `ambience/`.
"""

import csv
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import harken
from harken.api.models import BUNDLED
from harken.cli import run
from harken.detection.model import DESCRIPTION_FILE, GRAPH_FILE, read_description

TRAINING_FOLDS, HELD_OUT_FOLD = {1, 2, 3}, 4
LICENCE = "CC BY-NC 3.0: the weights were trained on ESC-50, and are not for commercial use"


def esc50(data: Path, folds: set[int]) -> list[tuple[Path, str]]:
    with (data / "esc50/meta/esc50.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if int(row["fold"]) in folds]
    return [(data / "esc50/audio" / row["filename"], row["category"]) for row in rows]


def train(data: Path, output: str, *options: str) -> int:
    clips = esc50(data, TRAINING_FOLDS)
    for folder, label in (("speech", "speech"), ("music", "music"), ("ambience", "_background")):
        clips += [(path, label) for path in (data / folder).glob("*.ogg")]
    with tempfile.TemporaryDirectory() as folder:
        for path, label in clips:
            Path(folder, label).mkdir(exist_ok=True)
            Path(folder, label, path.name).symlink_to(path.resolve())
        return run(["train", "--recipe", "everyday", "--clips", folder, "--output", output, *options])


def bundle(model: Path) -> int:
    """Put a trained model into the package, as ONNX only."""
    description = read_description(model)
    terms = {"licence": LICENCE, "data": "ESC-50 folds 1 to 3, LibriSpeech, music and ambience; see CREDITS.md"}
    description.model_copy(update={"provenance": terms | description.provenance}).write(BUNDLED / DESCRIPTION_FILE)
    shutil.copyfile(model / GRAPH_FILE, BUNDLED / GRAPH_FILE)
    return 0


def measure(data: Path, model: str = "everyday") -> int:
    detector, clips = harken.load(model), esc50(data, {HELD_OUT_FOLD})
    right, silent = Counter(), 0
    for path, label in clips:
        evidence = Counter()
        for event in detector.detect(path):
            evidence[event.label] += event.confidence * (event.offset - event.onset)
        silent += not evidence
        right[label] += bool(evidence) and evidence.most_common(1)[0][0] == label
    print(f"Right class first: {right.total()} of {len(clips)} ({right.total() / len(clips):.1%})")
    print(f"No event at all: {silent}")
    print("Weakest:", ", ".join(f"{label} {count}" for label, count in right.most_common()[:-9:-1]))
    return 0


if __name__ == "__main__":
    commands = {"train": train, "bundle": bundle, "measure": measure}
    if len(sys.argv) < 3 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    sys.exit(commands[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:]))
