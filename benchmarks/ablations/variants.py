"""Each ablation, as a change of a reduced recipe."""

from pathlib import Path
from typing import NamedTuple

RECIPES = Path(__file__).parent / "recipes"
RESULTS = Path(__file__).parent / "results"
MAT_SED = RECIPES / "reduced-mat-sed.toml"
CRNN = RECIPES / "reduced-crnn.toml"

_OBJECTIVE = "stages.detection.objective"
# For what caching costs: a short run with the augmentation that caching freezes.
_AUGMENTED = {
    "network.context.kind": "gru",
    "network.context.layers": 1,
    "augmentation": {
        "speed": 0.1,
        "time_shift": 2.0,
        "frequency_warp": 0.03,
        "filter_decibels": [-6, 6],
    },
    "stages.reconstruction.steps": 0,
    "stages.heads.steps": 0,
    "stages.detection.steps": 400,
    "stages.detection.batch": {"strong": 5, "weak": 2, "unlabelled": 1},
    "stages.detection.learning_rates": {"pool": 1e-3, "context": 4e-3, "heads": 8e-3},
    f"{_OBJECTIVE}.fusion": None,
}


class Ablation(NamedTuple):
    recipe: Path
    seeds: int
    changes: dict


ABLATIONS = {
    "mat-sed": Ablation(MAT_SED, 3, {}),
    "no-pre-training": Ablation(MAT_SED, 3, {"stages.reconstruction.steps": 0}),
    "no-fusion": Ablation(MAT_SED, 3, {f"{_OBJECTIVE}.fusion.weight": 0}),
    "gru": Ablation(MAT_SED, 3, {"network.context.kind": "gru"}),
    "supervised": Ablation(MAT_SED, 3, {f"{_OBJECTIVE}.consistency": 0}),
    "confident-teacher": Ablation(MAT_SED, 3, {f"{_OBJECTIVE}.kind": "confident-mean-teacher"}),
    "light-confident-teacher": Ablation(
        MAT_SED,
        1,
        {f"{_OBJECTIVE}.kind": "confident-mean-teacher", f"{_OBJECTIVE}.consistency": 0.2},
    ),
    "absolute": Ablation(MAT_SED, 1, {"network.context.kind": "absolute"}),
    "conformer": Ablation(MAT_SED, 1, {"network.context.kind": "conformer"}),
    "local-only": Ablation(MAT_SED, 1, {f"{_OBJECTIVE}.fusion.weight": 1}),
    "masking-0.25": Ablation(MAT_SED, 1, {"stages.reconstruction.objective.masked": 0.25}),
    "masking-0.9": Ablation(MAT_SED, 1, {"stages.reconstruction.objective.masked": 0.9}),
    "exchanges": Ablation(CRNN, 3, {}),
    "slow-exchanges": Ablation(CRNN, 1, {"stages.detection.learning_rates.exchanges": 5e-5}),
    "concatenation": Ablation(CRNN, 3, {"network.exchanges": 0}),
    "cached": Ablation(MAT_SED, 1, _AUGMENTED | {"cached_examples": 800}),
    "uncached": Ablation(MAT_SED, 1, _AUGMENTED | {"cached_examples": 0}),
}
PLOTTED = {"mat-sed": "With masked reconstruction", "no-pre-training": "Without"}


def data_settings(scenes: Path, work: Path, strong_only: bool = False, curve: bool = False) -> dict:
    """With no curve to draw, the validation scenes are a test set, which costs training no time."""
    settings = {
        "data.root": scenes,
        "data.cache": work / "cache",
        "data.held_out": 0,
        "data.labelled": [{"labels": "strong.tsv"}],
        "data.validation" if curve else "data.test": [{"labels": "validation.tsv"}],
    }
    if not strong_only:
        settings["data.labelled"].append({"labels": "weak.tsv"})
        settings["data.unlabelled"] = [{"audio": "unlabelled"}]
    return settings
