"""The contents of `model.json` and `encoder.json`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from harken.errors import ModelError
from harken.files import write_text
from harken.model.timing import Timing
from harken.networks.settings import AnySettings, EncoderSettings
from harken.postprocess.settings import Postprocessing
from harken.settings import Fraction, Settings, explain

if TYPE_CHECKING:
    from harken.postprocess.tuning import Tuning
FORMAT = 1

# What a user may ask for when a model is written. `auto` is int8 as far as that is earned.
Precision = Literal["auto", "int8", "float32"]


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
