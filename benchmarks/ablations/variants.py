"""Each ablation, as a change of a reduced MAT-SED."""

from pathlib import Path
from typing import NamedTuple

RECIPES = Path(__file__).parent / "recipes"
RESULTS = Path(__file__).parent / "results"
MAT_SED = RECIPES / "reduced-mat-sed.toml"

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
    seeds: int
    changes: dict


ABLATIONS = {
    "mat-sed": Ablation(3, {}),
    "no-fusion": Ablation(3, {f"{_OBJECTIVE}.fusion.weight": 0}),
    "gru": Ablation(3, {"network.context.kind": "gru"}),
    "absolute": Ablation(1, {"network.context.kind": "absolute"}),
    "conformer": Ablation(1, {"network.context.kind": "conformer"}),
    "local-only": Ablation(1, {f"{_OBJECTIVE}.fusion.weight": 1}),
    "masking-0.25": Ablation(1, {"stages.reconstruction.objective.masked": 0.25}),
    "masking-0.9": Ablation(1, {"stages.reconstruction.objective.masked": 0.9}),
    "cached": Ablation(1, _AUGMENTED | {"cached_examples": 800}),
    "uncached": Ablation(1, _AUGMENTED | {"cached_examples": 0}),
}


def data_settings(scenes: Path, work: Path) -> dict:
    """The validation scenes are a test set, which costs training no time."""
    return {
        "data.root": scenes,
        "data.cache": work / "cache",
        "data.held_out": 0,
        "data.labelled": [{"labels": "strong.tsv"}, {"labels": "weak.tsv"}],
        "data.unlabelled": [{"audio": "unlabelled"}],
        "data.test": [{"labels": "validation.tsv"}],
    }
