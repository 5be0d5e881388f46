"""A model folder: `model.json`, `model.onnx` and `weights.safetensors`."""

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from harken.errors import ModelError
from harken.files import digest, write_text
from harken.networks.settings import AnySettings, EncoderSettings, NetworkSettings, sample_rate
from harken.postprocess.settings import Postprocessing
from harken.settings import Fraction, Settings, explain

if TYPE_CHECKING:
    from harken.postprocess.tuning import Tuning

DESCRIPTION_FILE, GRAPH_FILE, WEIGHTS_FILE = "model.json", "model.onnx", "weights.safetensors"
ENCODER_FILE, MEMBERS_FOLDER = "encoder.json", "members"
FORMAT = 1
PACKAGE_DATA = Path(__file__).parent.parent / "data"
EXAMPLE = PACKAGE_DATA / "example.ogg"

# What a user may ask for when a model is written. `auto` is int8 as far as that is earned.
Precision = Literal["auto", "int8", "float32"]


class Timing(Settings):
    """How a graph's input and output lie in time, all in samples so that nothing drifts."""

    sample_rate: PositiveInt
    window: PositiveInt
    frame: PositiveInt
    overlap: NonNegativeInt

    @property
    def frames(self) -> int:
        return self.window // self.frame

    @property
    def frame_seconds(self) -> float:
        return self.frame / self.sample_rate

    @model_validator(mode="after")
    def _advances(self) -> Self:
        if self.overlap + self.frame > self.window:
            raise ValueError("the overlap must be at least a frame shorter than the window")
        return self

    @classmethod
    def of(cls, encoder: EncoderSettings | None, network: NetworkSettings) -> Self:
        rate = sample_rate(encoder)
        window, frame, overlap = (
            round(rate * time) for time in (network.window, network.frame, network.overlap)
        )
        return cls(
            sample_rate=round(rate * network.time_expansion),
            window=window,
            frame=frame,
            overlap=overlap,
        )


class Stored(Settings):
    """A JSON file that later releases must go on reading."""

    format: int = FORMAT
    provenance: dict[str, Any] = Field(default_factory=dict)

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=2) + "\n")


class Description(Stored):
    """The contents of `model.json`."""

    classes: tuple[str, ...] = Field(min_length=1)
    timing: Timing
    # Both are absent from a model that is only an ONNX graph from elsewhere.
    encoder: EncoderSettings | None = None
    network: AnySettings | None = None
    # An ensemble's weights. Member i is the model in `members/i`, and `timing` is the finest member's.
    members: tuple[Fraction, ...] = ()
    precision: Literal["float32", "mixed", "int8"] = "float32"
    postprocessing: Postprocessing = Postprocessing()

    def tuned(self, tuning: "Tuning") -> Self:
        """The same with the tuned classes' rules replaced, and a record of how well they did."""
        classes = self.postprocessing.classes | tuning.rules
        postprocessing = self.postprocessing.model_copy(update={"classes": classes})
        provenance = self.provenance | {"tuning": tuning.summary()}
        return self.model_copy(update={"postprocessing": postprocessing, "provenance": provenance})

    @model_validator(mode="after")
    def _names_each_class_once(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("a class is named twice")
        if self.network:
            self.network.check_encoder(self.encoder.kind if self.encoder else None)
        if unknown := self.postprocessing.classes.keys() - set(self.classes):
            raise ValueError(
                f"postprocessing names {min(unknown)!r}, which is not one of the classes"
            )
        return self


class EncoderDescription(Stored):
    """The contents of `encoder.json`, in a folder to train from."""

    encoder: EncoderSettings


Kind = TypeVar("Kind", bound=Stored)


def read_stored(path: Path, kind: type[Kind]) -> Kind:
    try:
        contents = json.loads(path.read_bytes())
    except (OSError, ValueError) as cause:
        raise ModelError(f"{path}: cannot be read: {cause}") from cause
    if (
        isinstance(contents, dict)
        and isinstance(contents.get("format"), int)
        and contents["format"] > FORMAT
    ):
        raise ModelError(f"{path}: has format {contents['format']}, which needs a newer harken")
    try:
        return kind.model_validate(contents)
    except ValidationError as cause:
        raise ModelError(f"{path}: {explain(cause)}") from cause


def read_description(folder: Path) -> Description:
    if (folder / DESCRIPTION_FILE).is_file():
        return read_stored(folder / DESCRIPTION_FILE, Description)
    if (folder / ENCODER_FILE).is_file():
        raise ModelError(
            f"{folder}: is an encoder, not a detector; train one with: harken train --encoder {folder}"
        )
    raise ModelError(f"{folder}: is not a model folder, as it has no {DESCRIPTION_FILE}")


def copy_model(source: Path, target: Path, description: Description) -> None:
    """Copy a model's network, under a description that may differ from its own."""
    target.mkdir(parents=True, exist_ok=True)
    for name in (GRAPH_FILE, WEIGHTS_FILE):
        if (source / name).exists():
            shutil.copyfile(source / name, target / name)
    for member, copy in zip(
        member_folders(source, description), member_folders(target, description), strict=True
    ):
        copy_model(member, copy, read_description(member))
    description.write(target / DESCRIPTION_FILE)


def network_digest(folder: Path) -> list[Any]:
    """Changes whenever a model's network does, or a member's settings."""
    members = member_folders(folder, read_description(folder))
    own = [digest(folder / GRAPH_FILE)] if (folder / GRAPH_FILE).is_file() else []
    return own + [[digest(member / DESCRIPTION_FILE), network_digest(member)] for member in members]


def member_folders(folder: Path, description: Description) -> list[Path]:
    return [folder / MEMBERS_FOLDER / str(index) for index in range(len(description.members))]


def check_vacant(folder: Path, overwrite: bool) -> None:
    """Refuse to write a model where one already is, unless asked."""
    if folder.exists() and not folder.is_dir():
        raise ModelError(f"{folder}: is a file, and a model is a folder")
    taken = any(
        (folder / name).exists()
        for name in (DESCRIPTION_FILE, ENCODER_FILE, GRAPH_FILE, WEIGHTS_FILE)
    )
    if taken and not overwrite:
        raise ModelError(
            f"{folder}: already holds a model; choose another folder, or pass --overwrite"
        )
