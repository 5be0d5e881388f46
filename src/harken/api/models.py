"""Opening and importing models."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from harken.api.arguments import Device, EngineName, Location, check_choice, check_threads
from harken.detection.detector import Detector
from harken.detection.engines import OnnxEngine
from harken.detection.model import (
    DESCRIPTION_FILE,
    GRAPH_FILE,
    PACKAGE_DATA,
    WEIGHTS_FILE,
    Precision,
    check_vacant,
    member_folders,
    read_description,
)
from harken.errors import ModelError, UsageError, needs_train_extra, suggestion
from harken.files import cache_folder

CheckpointKind = Literal["passt", "mat-sed", "dcase2024", "beats-strong", "frame-mn"]

DEFAULT_MODEL = "everyday"
BUNDLED = PACKAGE_DATA / DEFAULT_MODEL


class Release(NamedTuple):
    kind: CheckpointKind
    url: str
    sha256: str


_PRETRAINED_SED = "https://github.com/fschmid56/PretrainedSED/releases/download/v0.0.1"
RELEASES = {
    "audioset": Release(
        "beats-strong",
        f"{_PRETRAINED_SED}/BEATs_strong_1.pt",
        "db13a79ae90a0cfd0f9911a6a1d8cdb89324322bee642dcfe32de022123b8b54",
    ),
    "audioset-small": Release(
        "frame-mn",
        f"{_PRETRAINED_SED}/frame_mn10_strong_1.pt",
        "4a0fe320d5369987b772394c51881fb20a602967e6842f72f3e5c8181065ece7",
    ),
}
NAMED_MODELS = (DEFAULT_MODEL, *RELEASES)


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
    check_threads(threads)
    if engine == "onnx" and device == "cuda":
        raise UsageError("the onnx engine runs on the CPU only; CUDA needs the torch engine")
    folder = model_folder(model)
    description = read_description(folder)
    if description.members:
        members = (
            load(member, engine=engine, device=device, threads=threads)
            for member in member_folders(folder, description)
        )
        return Detector(None, description, description.classes, tuple(members))
    if engine == "onnx":
        return Detector.of(OnnxEngine(folder / GRAPH_FILE, threads), description)
    if not (folder / WEIGHTS_FILE).is_file():
        raise ModelError(
            f"{model}: has no {WEIGHTS_FILE}, so it runs only on the onnx engine, on the CPU"
        )
    with needs_train_extra("The torch engine"):
        from harken.detection.torch_engine import open_engine
    return Detector.of(open_engine(folder, description, device, threads), description)


def model_folder(model: Location) -> Path:
    """A named model's folder, fetched if need be, or the given one. Write `./everyday` for a folder of that name."""
    if isinstance(model, str) and model in NAMED_MODELS:
        folder = named_folder(model)
        if model in RELEASES and not (folder / DESCRIPTION_FILE).is_file():
            _fetch(model, folder)
        return folder
    folder = Path(model)
    if not folder.exists():
        names = ", ".join(NAMED_MODELS)
        raise ModelError(
            f"{model}: is not a folder or a named model ({names}){suggestion(str(model), NAMED_MODELS)}"
        )
    return folder.parent if folder.name == DESCRIPTION_FILE else folder


def named_folder(name: str) -> Path:
    return cache_folder() / "models" / name if name in RELEASES else BUNDLED


def _fetch(name: str, folder: Path) -> None:
    kind, url, sha256 = RELEASES[name]
    with needs_train_extra(f"Converting {name!r}, which happens once,"):
        from harken.convert import importing
        from harken.convert.downloads import downloaded
    advice = (
        f"run: harken import {kind} {url.rpartition('/')[2]} --output {shlex.quote(str(folder))}"
    )
    with downloaded(url, advice, sha256=sha256) as checkpoint:
        importing.import_audioset(kind, checkpoint, folder, "auto", None)


def import_checkpoint(
    kind: CheckpointKind,
    checkpoint: Location,
    output: Location,
    *,
    encoder: Location | None = None,
    student: bool = False,
    precision: Precision = "auto",
    classes: Sequence[str] | None = None,
    overwrite: bool = False,
) -> None:
    """Convert a published checkpoint to a model folder, or for `passt` to an encoder to train from.

    `dcase2024` also needs its BEATs file as `encoder`, and takes the teacher unless `student` is set.
    """
    check_choice("kind", kind, CheckpointKind)
    check_choice("precision", precision, Precision)
    if (kind == "dcase2024") != bool(encoder) or (student and not encoder):
        raise UsageError(
            "dcase2024 needs its BEATs checkpoint as --encoder; no other kind takes that or --student"
        )
    source, folder = Path(checkpoint), Path(output)
    check_vacant(folder, overwrite)
    with needs_train_extra("Importing a checkpoint"):
        from harken.convert import importing
    if kind == "passt":
        importing.import_passt(source, folder)
    elif kind == "mat-sed":
        importing.import_mat_sed(source, folder, precision, classes)
    elif encoder:
        importing.import_dcase2024(source, Path(encoder), folder, precision, classes, student)
    else:
        importing.import_audioset(kind, source, folder, precision, classes)
