"""The `[data]` and `[targets]` tables of a recipe."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from harken.detection.options import AudioOptions
from harken.labels.contents import LabelOptions
from harken.settings import Settings

# A stream is all the examples with one kind of labels. A batch takes a fixed number from each.
Stream = Literal["strong", "soft", "synthetic", "weak", "unlabelled"]
# A stream's position here goes into its random seed, so new ones belong at the end.
STREAMS: tuple[Stream, ...] = ("strong", "synthetic", "weak", "unlabelled", "soft")

Figure = Literal["psds1", "intersection_f1", "event_f1", "mpauc", "weak_f1"]


class SetSettings(Settings):
    """A set of recordings: its labels, its audio, or both."""

    labels: Path | None = None
    """A label file, or a folder of them."""

    audio: Path | None = None
    """The folder of the audio, if it does not lie with the labels."""

    within: tuple[Path, ...] = ()
    """Folders that `labels` and `audio` may start from. The first that has them is used."""

    classes: tuple[str, ...] | None = None
    """The classes that were looked for. Others are unknown here. Left out, those that occur."""

    also: dict[str, str] = Field(default_factory=dict)
    """Classes whose events also count as another class."""

    only: tuple[str, ...] | None = None
    """The recordings to keep, by file name without the suffix."""

    without: tuple[str, ...] = ()
    """The recordings to leave out, by file name without the suffix."""

    held_out: float = Field(default=0.0, ge=0, lt=1)
    """The share of a training set to validate on instead."""

    select_by: Figure | None = None
    """Its part of the validation score. Left out, PSDS1, or for weak labels their F1."""

    @model_validator(mode="after")
    def _is_somewhere(self) -> Self:
        if self.labels is None and self.audio is None:
            raise ValueError("a set needs labels, audio or both")
        return self


class Data(LabelOptions, AudioOptions):
    """Where the sets are, and how they are read."""

    root: Path = Path()
    """The folder that the other paths start from."""

    classes: tuple[str, ...] | None = None
    """The model's classes, in order. Left out, those of the training sets, sorted."""

    labelled: tuple[SetSettings, ...] = ()
    """Sets with strong, soft or weak labels, as their columns say."""

    synthetic: tuple[SetSettings, ...] = ()
    """Strongly labelled sets that get the `synthetic` share of a batch."""

    unlabelled: tuple[SetSettings, ...] = ()
    """Sets without labels."""

    clips: tuple[Path, ...] = ()
    """Folders of isolated sounds to mix into scenes, with a subfolder for each class."""

    validation: tuple[SetSettings, ...] = ()
    """Sets that choose among checkpoints, and that post-processing is tuned on."""

    held_out: float = Field(default=0.15, ge=0, lt=1)
    """The share of the training audio to validate on, if no set serves for that."""

    test: tuple[SetSettings, ...] = ()
    """Sets that are scored once, at the end."""

    cache: Path | None = None
    """A folder for decoded audio and cached features, which is kept, and which runs may share."""


class TargetSettings(Settings):
    """How events become the frame targets that the network learns."""

    edges: Literal["outward", "nearest"] = "outward"
    """Whether an event marks every frame that it touches, or is rounded to the nearest frames."""

    gap: NonNegativeInt = 0
    """Frames forced between quick repeats of one class, so that they stay separate events."""

    edge_spread: PositiveFloat = 2.0
    """The standard deviation of the bump that marks an onset or an offset, in frames."""

    least_background: NonNegativeFloat = 60.0
    """With partial labels: if a class has fewer checked seconds without it than this, audio that
    is plainly unlike its marks counts as absent too."""

    least_marks: NonNegativeInt = 0
    """With partial labels: if a class has fewer marks than this, sounds that are just like them
    count as marks too."""
