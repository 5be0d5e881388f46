"""Training a model."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harken.api.arguments import Device, Location, check_choice, label_options
from harken.errors import needs_train_extra
from harken.model.description import Precision
from harken.model.folder import check_vacant

Locations = Location | Sequence[Location]

DEFAULT_RECIPE = "quick"


def train(
    output: Location,
    *,
    labelled: Locations = (),
    unlabelled: Locations = (),
    clips: Locations = (),
    validation: Locations | None = None,
    recipe: Location = DEFAULT_RECIPE,
    data: Location | None = None,
    encoder: Location | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    label_column: str | None = None,
    point_width: float | None = None,
    annotator: str | None = None,
    device: Device | None = None,
    precision: Precision = "auto",
    overwrite: bool = False,
) -> None:
    """Train a model into the folder `output`, or resume the same call.

    Sets given here take the place of the recipe's. `data` is the folder that the recipe's own paths start from,
    and `settings` replaces recipe settings by dotted key.
    """
    check_choice("device", device or "cpu", Device)
    check_choice("precision", precision, Precision)
    check_vacant(Path(output), overwrite)
    from harken.training.recipe.files import read_recipe

    overrides: dict[str, Any] = {}
    if labelled or clips:
        overrides |= {
            f"data.{sets}": [] for sets in ("synthetic", "unlabelled", "validation", "test")
        }
        overrides |= {
            "data.labelled": [{"labels": path} for path in _paths(labelled)],
            "data.clips": _paths(clips),
        }
        overrides["data.classes"] = None
    if unlabelled:
        overrides["data.unlabelled"] = [{"audio": path} for path in _paths(unlabelled)]
    if validation:
        overrides["data.validation"] = [{"labels": path} for path in _paths(validation)]
    if data:
        overrides["data.root"] = Path(data).absolute()
    for key, value in (
        label_options(label_column, point_width, annotator).model_dump(exclude_none=True).items()
    ):
        overrides[f"data.{key}"] = value
    if encoder:
        overrides["encoder"] = {"weights": os.fspath(encoder)}
    if seed is not None:
        overrides["seed"] = seed
    resolved = read_recipe(os.fspath(recipe), overrides | dict(settings or {}))
    with needs_train_extra("Training"):
        from harken.training import run
    run.train(resolved, Path(output), device, precision, restart=overwrite)


def _paths(locations: Locations) -> list[Path]:
    listed = [locations] if isinstance(locations, str | os.PathLike) else locations
    return [Path(location).absolute() for location in listed]
