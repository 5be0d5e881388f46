"""The contents of `model.json` and `encoder.json`."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, ValidationError, model_validator

from harken.errors import ModelError
from harken.events import Event
from harken.files import write_text
from harken.model.timing import Timing
from harken.networks.settings import AnySettings, Architecture, EncoderSettings
from harken.postprocess.settings import Postprocessing
from harken.settings import Fraction, Settings, explain

if TYPE_CHECKING:
    from harken.postprocess.tuning import Tuning

FORMAT = 3

# What a user may ask for when a model is written. `auto` is int8 as far as the scores allow.
Precision = Literal["auto", "int8", "float32"]


class Stored(Settings):
    """A JSON file that later releases must go on reading."""

    format: int = FORMAT
    provenance: dict[str, Any] = Field(default_factory=dict)

    def write(self, path: Path) -> None:
        current = self.model_copy(update={"format": FORMAT})
        write_text(path, current.model_dump_json(indent=2) + "\n")


class Description(Stored):
    """The contents of `model.json`. Running the graph needs all of it but `architecture`."""

    classes: tuple[str, ...] = Field(min_length=1)
    # In an ensemble, that of the member with the shortest frames.
    timing: Timing
    # An ensemble's weights. Member i is the model in `members/i`.
    members: tuple[Fraction, ...] = ()
    precision: Literal["float32", "mixed", "int8"] = "float32"
    postprocessing: Postprocessing = Postprocessing()
    # The lowest and highest hertz of each class whose labels had frequency bounds.
    bands: dict[str, tuple[NonNegativeFloat, NonNegativeFloat]] = Field(default_factory=dict)
    # The graph's `local_starts` for fast detection. It is empty if no local window can be saved.
    fast_starts: tuple[NonNegativeInt, ...] = ()
    # An `Architecture`. It is checked only when torch builds it, so that a graph with an encoder
    # from a later release still runs. A graph from elsewhere has none.
    architecture: dict[str, Any] | None = None

    @classmethod
    def of(
        cls,
        encoder: EncoderSettings | None,
        network: AnySettings,
        classes: Sequence[str],
        **fields: Any,
    ) -> Self:
        """The description of a network, with all that follows from its settings."""
        architecture = Architecture(encoder=encoder, network=network)
        return cls(
            classes=tuple(classes),
            timing=Timing.of(encoder, network),
            **_fields_of(architecture),
            **fields,
        )

    def read_architecture(self, source: Path | str) -> Architecture:
        """The settings to build the network from. `source` names the model in an error."""
        if self.architecture is None:
            raise ModelError(f"{source}: does not describe its network, so it runs on ONNX only")
        try:
            return Architecture.model_validate(self.architecture)
        except ValidationError as cause:
            raise ModelError(
                f"{source}: this harken cannot build its network, so it runs on ONNX only: "
                f"{explain(cause)}"
            ) from cause

    def tuned(self, tuning: "Tuning") -> Self:
        """The same with the tuned classes' rules replaced, and a record of how well they did."""
        classes = self.postprocessing.classes | tuning.rules
        postprocessing = self.postprocessing.model_copy(update={"classes": classes})
        provenance = self.provenance | {"tuning": tuning.summary()}
        return self.model_copy(update={"postprocessing": postprocessing, "provenance": provenance})

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, contents: Any) -> Any:
        """Format 1 has `encoder` and `network` among the other keys."""
        if not isinstance(contents, dict) or contents.get("format", 1) != 1:
            return contents
        contents = dict(contents)
        encoder = contents.pop("encoder", None)
        network = contents.pop("network", None)
        if network is not None:
            contents |= _fields_of(Architecture(encoder=encoder, network=network))
        return contents

    @model_validator(mode="after")
    def _fits_its_classes(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("a class is named twice")
        by_class = {"postprocessing": set(self.postprocessing.classes), "bands": set(self.bands)}
        for key, labels in by_class.items():
            if unknown := labels - set(self.classes):
                raise ValueError(f"{key} names {min(unknown)!r}, which is not one of the classes")
        for label, (low, high) in self.bands.items():
            if low >= high:
                raise ValueError(f"the band of {label!r} must go from low to high")
        return self


def _fields_of(architecture: Architecture) -> dict[str, Any]:
    return {
        "architecture": architecture.model_dump(mode="json"),
        "fast_starts": architecture.fast_starts,
    }


def usual_bands(events: Iterable[Event], classes: Sequence[str]) -> dict[str, tuple[float, float]]:
    """The median bounds of each class, over its events that have some."""
    bounds = defaultdict(list)
    for event in events:
        if event.band and event.band[0] < event.band[1]:
            bounds[event.label].append(event.band)
    bands = {}
    for label in filter(bounds.__contains__, classes):
        lows, highs = zip(*bounds[label], strict=True)
        bands[label] = (float(np.median(lows)), float(np.median(highs)))
    return bands


class EncoderDescription(Stored):
    """The contents of `encoder.json`, in a folder to train from."""

    encoder: EncoderSettings


Kind = TypeVar("Kind", bound=Stored)


def read_stored(path: Path, kind: type[Kind]) -> Kind:
    try:
        contents = json.loads(path.read_bytes())
    except (OSError, ValueError) as cause:
        raise ModelError(f"{path}: cannot be read: {cause}") from cause
    number = contents.get("format") if isinstance(contents, dict) else None
    if isinstance(number, int) and number > FORMAT:
        raise ModelError(f"{path}: has format {number}, which needs a newer harken")
    try:
        return kind.model_validate(contents)
    except ValidationError as cause:
        raise ModelError(f"{path}: {explain(cause)}") from cause
