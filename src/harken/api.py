"""Everything that the command line does, as functions."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from harken.detection.detector import Detector
from harken.detection.engines import OnnxEngine
from harken.detection.model import (
    DESCRIPTION_FILE,
    GRAPH_FILE,
    PACKAGE_DATA,
    WEIGHTS_FILE,
    Precision,
    check_vacant,
    read_description,
)
from harken.errors import ModelError, UsageError, needs_train_extra, suggestion

Location = str | os.PathLike[str]
Locations = Location | Sequence[Location]
EngineName = Literal["onnx", "torch"]
Device = Literal["cpu", "cuda"]
CheckpointKind = Literal["passt", "mat-sed"]

DEFAULT_MODEL, DEFAULT_RECIPE = "everyday", "mat-sed-small"
_NAMED_MODELS = {"everyday": PACKAGE_DATA / "everyday"}


def load(
    model: Location = DEFAULT_MODEL,
    *,
    engine: EngineName | None = None,
    device: Device = "cpu",
    threads: int | None = None,
) -> Detector:
    """Open a named model or a model folder. It runs on ONNX Runtime on a CPU, and on torch on CUDA."""
    engine = engine or ("torch" if device == "cuda" else "onnx")
    _check_choice("engine", engine, EngineName)
    _check_choice("device", device, Device)
    if threads is not None and threads < 1:
        raise UsageError("threads must be at least 1")
    if engine == "onnx" and device == "cuda":
        raise UsageError("the onnx engine runs on the CPU only; CUDA needs the torch engine")
    folder = model_folder(model)
    description = read_description(folder)
    if engine == "onnx":
        return Detector.of(OnnxEngine(folder / GRAPH_FILE, threads), description)
    if not (folder / WEIGHTS_FILE).is_file():
        raise ModelError(f"{model}: has no {WEIGHTS_FILE}, so it runs only on the onnx engine, on the CPU")
    with needs_train_extra("The torch engine"):
        from harken.detection.torch_engine import open_engine
    return Detector.of(open_engine(folder, description, device, threads), description)


def model_folder(model: Location) -> Path:
    """The folder of a named model, or the given folder. Write `./everyday` for a folder with a model's name."""
    if isinstance(model, str) and model in _NAMED_MODELS:
        return _NAMED_MODELS[model]
    folder = Path(model)
    if not folder.exists():
        names = ", ".join(_NAMED_MODELS)
        raise ModelError(f"{model}: is not a folder or a named model ({names}){suggestion(str(model), _NAMED_MODELS)}")
    return folder.parent if folder.name == DESCRIPTION_FILE else folder


def train(
    output: Location,
    *,
    labelled: Locations = (),
    unlabelled: Locations = (),
    clips: Locations = (),
    validation: Location | None = None,
    recipe: Location = DEFAULT_RECIPE,
    data: Location | None = None,
    encoder: Location | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    device: Device | None = None,
    precision: Precision = "auto",
    overwrite: bool = False,
) -> Detector:
    """Train a model into the folder `output`, or resume the same call, and return it ready to run.

    Sets given here take the place of the recipe's. `data` is the folder that the recipe's own paths start from,
    and `settings` replaces recipe settings by dotted key.
    """
    _check_choice("device", device or "cpu", Device)
    _check_choice("precision", precision, Precision)
    check_vacant(Path(output), overwrite)
    from harken.training.recipe import read_recipe

    overrides: dict[str, Any] = {}
    if labelled or clips:
        overrides["data"] = {"labelled": [{"labels": path} for path in _paths(labelled)], "clips": _paths(clips)}
    if unlabelled:
        overrides["data.unlabelled"] = _paths(unlabelled)
    if validation:
        overrides["data.validation"] = {"labels": Path(validation).absolute()}
    if data:
        overrides["data.root"] = Path(data)
    if encoder:
        overrides["encoder"] = {"weights": os.fspath(encoder)}
    if seed is not None:
        overrides["seed"] = seed
    resolved = read_recipe(os.fspath(recipe), overrides | dict(settings or {}))
    with needs_train_extra("Training"):
        from harken.training import run
    run.train(resolved, Path(output), device, precision, restart=overwrite)
    return load(Path(output))


def import_checkpoint(
    kind: CheckpointKind,
    checkpoint: Location,
    output: Location,
    *,
    precision: Precision = "auto",
    classes: Sequence[str] | None = None,
    overwrite: bool = False,
) -> None:
    """Convert a published checkpoint: `mat-sed` to a model folder, `passt` to an encoder to train from."""
    _check_choice("kind", kind, CheckpointKind)
    _check_choice("precision", precision, Precision)
    check_vacant(Path(output), overwrite)
    with needs_train_extra("Importing a checkpoint"):
        from harken.convert import importing
    if kind == "passt":
        importing.import_passt(Path(checkpoint), Path(output))
    else:
        importing.import_mat_sed(Path(checkpoint), Path(output), precision, classes)


def _paths(locations: Locations) -> list[Path]:
    listed = [locations] if isinstance(locations, str | os.PathLike) else locations
    return [Path(location).absolute() for location in listed]


def _check_choice(name: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise UsageError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
