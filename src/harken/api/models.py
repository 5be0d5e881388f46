"""Opening and importing models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from harken.api.arguments import Device, EngineName, Location, check_choice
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

CheckpointKind = Literal["passt", "mat-sed"]

DEFAULT_MODEL = "everyday"
NAMED_MODELS = {"everyday": PACKAGE_DATA / "everyday"}


def load(
    model: Location = DEFAULT_MODEL,
    *,
    engine: EngineName | None = None,
    device: Device = "cpu",
    threads: int | None = None,
) -> Detector:
    """Open a named model or a model folder. It runs on ONNX Runtime on a CPU, and on torch on CUDA."""
    engine = engine or ("torch" if device == "cuda" else "onnx")
    check_choice("engine", engine, EngineName)
    check_choice("device", device, Device)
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
    if isinstance(model, str) and model in NAMED_MODELS:
        return NAMED_MODELS[model]
    folder = Path(model)
    if not folder.exists():
        names = ", ".join(NAMED_MODELS)
        raise ModelError(f"{model}: is not a folder or a named model ({names}){suggestion(str(model), NAMED_MODELS)}")
    return folder.parent if folder.name == DESCRIPTION_FILE else folder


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
    check_choice("kind", kind, CheckpointKind)
    check_choice("precision", precision, Precision)
    check_vacant(Path(output), overwrite)
    with needs_train_extra("Importing a checkpoint"):
        from harken.convert import importing
    if kind == "passt":
        importing.import_passt(Path(checkpoint), Path(output))
    else:
        importing.import_mat_sed(Path(checkpoint), Path(output), precision, classes)
