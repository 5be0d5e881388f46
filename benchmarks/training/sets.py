"""The five sets, and how a model is scored on them."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from harken.events import Event, Scores
from harken.postprocess.tuning import tune


class Set(NamedTuple):
    labelled: list[Path]
    unlabelled: list[Path]
    validation: Path
    # Event F1's tolerance in seconds. It serves scoring only, and training is not told of it.
    collar: float

    @property
    def flags(self) -> list[str | Path]:
        flags: list[str | Path] = ["--validation", self.validation]
        for flag, paths in (("--labelled", self.labelled), ("--unlabelled", self.unlabelled)):
            flags += [word for path in paths for word in (flag, path)]
        return flags


COLLARS = {"cattle": 0.2, "birds": 0.05, "lungs": 0.2, "birdsong": 0.01, "scenes": 0.2}


def find_set(name: str, data: Path, work: Path) -> Set:
    if name == "scenes":
        folder = _scenes(data, work / "scenes")
        labelled = [folder / "strong.tsv", folder / "weak.tsv"]
    elif name == "birdsong":
        folder = data / name
        labelled = [folder / "labelled"]
    else:
        folder = data / "field" / name
        labelled = [folder / "labelled.tsv"]
    validation = folder / f"validation{labelled[0].suffix}"
    return Set(labelled, list(folder.glob("unlabelled")), validation, COLLARS[name])


def _scenes(data: Path, folder: Path) -> Path:
    if not (folder / "validation.tsv").exists():
        mixing = [sys.executable, "-m", "benchmarks.esc_scenes.scenes"]
        subprocess.run([*mixing, data / "esc50", data / "ambience", folder], check=True)
    return folder


def cross_validated(
    reference: dict[str, list[Event]], scores: dict[str, Scores], collar: float
) -> dict[str, float]:
    """Each recording under rules that were chosen without it. The model's own play no part."""
    result = tune(reference, scores, collar).cross_validated
    return {name: round(result.figures[name], 4) for name in ("event_f1", "psds1")}
