"""The `objective` table of a stage: what the stage minimises."""

import math
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from harken.networks.settings import Fusion
from harken.settings import Fraction, Settings
from harken.training.recipe.augmentation import Noise
from harken.training.recipe.data import STREAMS, Stream

Ramp = Literal["linear", "sigmoid", "gaussian"]


def ramp_up(shape: Ramp, progress: float) -> float:
    """A factor that rises from about 0 to about 1, as `progress` goes from 0 to 1."""
    if shape == "gaussian":
        return math.exp(-5 * (1 - progress) ** 2)  # Laine and Aila, 2017.
    if shape == "sigmoid":
        return 1 / (1 + math.exp(5 - 10 * progress))  # As in MAT-SED's code.
    return progress


class Reconstruction(Settings):
    """Masked reconstruction. The defaults are those of MAT-SED's code."""

    kind: Literal["reconstruction"]

    block: PositiveFloat = 0.1
    """The length of a masked block, in seconds."""

    masked: float = Field(default=0.76, gt=0, le=1)
    """The share of the blocks that are masked."""

    token: Fraction = 0.8
    """The share of the masked frames that become the mask token."""

    swapped: Fraction = 0.1
    """The share of the masked frames that become a random other frame. The rest stay."""

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.token + self.swapped > 1 + 1e-9:
            raise ValueError("token and swapped add up to more than 1")
        return self


class Detection(Settings):
    """What all objectives that train the detector have: the labels' losses, and an average."""

    clip_weight: NonNegativeFloat = 0.5
    """The weight of the loss on clip scores, where the loss on frames has 1."""

    tag_weight: NonNegativeFloat = 2.0
    """The weight of the loss on MAT-SED's tagging head."""

    edge_weight: NonNegativeFloat = 1.0
    """The weight of the losses on onsets and on offsets, for a network that scores them."""

    positive_weight: PositiveFloat = 1.0
    """How many times more a frame counts in those losses where it is marked."""

    tag_strong_clips: bool = False
    """Whether the losses on clips and tags also learn from examples with strong labels."""

    teacher_decay: Fraction = 0.999
    """The share of the teacher, a running average of the student, that each step keeps."""

    fusion: Fusion | None = None
    """The teacher's local windows, which validation uses too."""

    candidates: tuple[Literal["student", "teacher"], ...] = Field(
        default=("teacher",), min_length=1
    )
    """The networks that are validated. The stage passes on the best."""


class Supervised(Detection):
    """Learning from labels alone."""

    kind: Literal["supervised"]


class SemiSupervised(Detection):
    """Learning from labels, and from the teacher's scores."""

    consistency: NonNegativeFloat = 0.0
    """The weight of the loss against the teacher."""

    ramp: Ramp = "linear"
    """The shape in which that weight rises."""

    ramp_steps: NonNegativeInt = 0
    """The steps over which that weight rises."""

    consistency_on: tuple[Stream, ...] = STREAMS
    """The streams that the loss against the teacher applies to."""

    noise: Noise | None = None
    """Further changes to those streams, for the student. The teacher then hears them unchanged."""

    def consistency_at(self, step: int) -> float:
        if step >= self.ramp_steps:
            return self.consistency
        return self.consistency * ramp_up(self.ramp, step / self.ramp_steps)


class MeanTeacher(SemiSupervised):
    kind: Literal["mean-teacher"]

    loss: Literal["squared", "cross-entropy"] = "squared"
    """How scores are compared with the teacher's. Squares are tiny where sounds are rare."""


class ConfidentMeanTeacher(SemiSupervised):
    kind: Literal["confident-mean-teacher"]

    clip_threshold: Fraction = 0.5
    """The teacher's clip score above which a class counts as present."""

    frame_threshold: Fraction = 0.5
    """The teacher's frame score above which a class that is present counts as sounding."""

    weighting: Literal["both", "positive", "none"] = "both"
    """Which pseudo-labels are weighted by confidence. With `positive`, the zeros are ignored."""


class SelfTraining(SemiSupervised):
    kind: Literal["self-training"]

    clip_threshold: Fraction = 0.5
    """The teacher's clip score above which a class counts as present in a clip without tags."""

    sharpening: PositiveFloat = 2.0
    """The factor by which the pseudo-labels' logits are multiplied."""


AnyObjective = Reconstruction | Supervised | MeanTeacher | ConfidentMeanTeacher | SelfTraining

OBJECTIVES: dict[str, type[Settings]] = {
    "reconstruction": Reconstruction,
    "supervised": Supervised,
    "mean-teacher": MeanTeacher,
    "confident-mean-teacher": ConfidentMeanTeacher,
    "self-training": SelfTraining,
}
