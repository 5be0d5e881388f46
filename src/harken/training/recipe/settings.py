"""Recipes: everything about a training run."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from harken.labels.contents import LabelOptions
from harken.networks.settings import Fusion, MatSedSettings, TrainableSettings
from harken.postprocess.settings import METHODS, Method, Postprocessing
from harken.settings import Fraction, Settings
from harken.training.recipe.scenes import Scenes

FORMAT = 1

Stream = Literal["strong", "soft", "synthetic", "weak", "unlabelled"]
STREAMS: tuple[Stream, ...] = ("strong", "synthetic", "weak", "unlabelled", "soft")
Part = Literal["encoder", "encoder_top", "pool", "cnn", "exchanges", "context", "heads"]
_PARTS = {
    "mat-sed": {"encoder", "encoder_top", "pool", "context", "heads"},
    "crnn": {"cnn", "exchanges", "context", "heads"},
}
Figure = Literal["psds1", "intersection_f1", "event_f1", "mpauc", "weak_f1"]


class EncoderChoice(Settings):
    # A name or a path, or "none" for a CRNN without an encoder.
    weights: str
    # Left out, both follow from the encoder.
    layers: PositiveInt | None = None
    taps: tuple[PositiveInt, ...] | None = None


class Source(Settings):
    """A set: a label file or folder, its audio folder, or both."""

    labels: Path | None = None
    audio: Path | None = None
    # The classes that it annotates. The others are unknown there. Left out, they are those that occur in it.
    classes: tuple[str, ...] | None = None
    # Events of each of these classes also count as another.
    also: dict[str, str] = Field(default_factory=dict)
    # Recordings to keep or to leave out, by file name without the suffix.
    only: tuple[str, ...] | None = None
    without: tuple[str, ...] = ()
    # The share of a training set to validate on instead.
    held_out: float = Field(default=0.0, ge=0, lt=1)
    # What it adds to the validation score: weak F1 for weak labels, and otherwise PSDS1, if left out.
    select_by: Figure | None = None

    @model_validator(mode="after")
    def _is_somewhere(self) -> Self:
        if self.labels is None and self.audio is None:
            raise ValueError("a set needs labels, audio or both")
        return self


class Data(LabelOptions):
    """Where the sets are. Paths are relative to `root`."""

    root: Path = Path()
    # The model's classes in order. Left out, they are those of the training sets, sorted.
    classes: tuple[str, ...] | None = None
    # Strong, soft or weak, as each one's columns say.
    labelled: tuple[Source, ...] = ()
    synthetic: tuple[Source, ...] = ()
    unlabelled: tuple[Source, ...] = ()
    clips: tuple[Path, ...] = ()
    # These choose among checkpoints. Without any, the share `held_out` of the training audio does.
    validation: tuple[Source, ...] = ()
    held_out: float = Field(default=0.15, ge=0, lt=1)
    # Scored once, at the end.
    test: tuple[Source, ...] = ()
    # A folder for decoded audio and cached features, which is kept, and which runs may share.
    cache: Path | None = None


class TargetSettings(Settings):
    # Whether an event marks every frame that it touches, or has its ends rounded to the nearest frame edges.
    edges: Literal["outward", "nearest"] = "outward"
    # Frames forced between quick repeats of one class, so that they stay separate events.
    gap: NonNegativeInt = 0


class TuningSettings(Settings):
    # With none, the model keeps the recipe's post-processing.
    methods: tuple[Method, ...] = METHODS
    collar: PositiveFloat | None = None


class Augmentation(Settings):
    """The defaults change nothing."""

    gain: NonNegativeFloat = 0.0
    speed: float = Field(default=0.0, ge=0, le=0.5)
    equaliser: NonNegativeFloat = 0.0
    overlay: Fraction = 0.0
    filterbank_jitter: bool = False
    time_shift: NonNegativeFloat = 0.0
    mixup: Fraction = 0.0
    mixup_beta: tuple[PositiveFloat, PositiveFloat] = (10.0, 0.5)
    # Beyond 1 / 2π, bands would change places.
    frequency_warp: float = Field(default=0.0, ge=0, le=0.15)
    filter_decibels: tuple[float, float] = (0.0, 0.0)


class Reconstruction(Settings):
    kind: Literal["reconstruction"]
    block: PositiveFloat = 0.1
    masked: float = Field(default=0.76, gt=0, le=1)
    # Of the masked frames, those that become the mask token and another frame. The rest stay.
    token: Fraction = 0.8
    swapped: Fraction = 0.1

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.token + self.swapped > 1 + 1e-9:
            raise ValueError("token and swapped add up to more than 1")
        return self


Ramp = Literal["linear", "sigmoid", "gaussian"]


def _ramp(shape: Ramp, progress: float) -> float:
    if shape == "gaussian":
        return math.exp(-5 * (1 - progress) ** 2)
    return progress if shape == "linear" else 1 / (1 + math.exp(5 - 10 * progress))


class _Teaching(Settings):
    clip_weight: NonNegativeFloat = 0.5
    tag_weight: NonNegativeFloat = 2.0
    # Whether the clip and tag losses also learn from clips with strong labels.
    tag_strong_clips: bool = False
    consistency: NonNegativeFloat = 0.0
    ramp: Ramp = "linear"
    ramp_steps: NonNegativeInt = 0
    # The streams that the teacher's loss applies to.
    consistency_on: tuple[Stream, ...] = STREAMS
    teacher_decay: Fraction = 0.999
    # The teacher's local windows. Validation uses them too.
    fusion: Fusion | None = None
    candidates: tuple[Literal["student", "teacher"], ...] = Field(
        default=("teacher",), min_length=1
    )

    def consistency_at(self, step: int) -> float:
        return self.consistency * (
            1 if step >= self.ramp_steps else _ramp(self.ramp, step / self.ramp_steps)
        )


class MeanTeacher(_Teaching):
    kind: Literal["mean-teacher"]


class ConfidentMeanTeacher(_Teaching):
    kind: Literal["confident-mean-teacher"]
    clip_threshold: Fraction = 0.5
    frame_threshold: Fraction = 0.5
    # Which pseudo-labels are weighted by the teacher's confidence: all, only the ones, with zeros ignored, or none.
    weighting: Literal["both", "positive", "none"] = "both"


class SelfTraining(_Teaching):
    kind: Literal["self-training"]
    # The teacher's clip score above which a class counts as present in a clip without tags.
    clip_threshold: Fraction = 0.5
    # The pseudo-labels' logits are multiplied by this.
    sharpening: PositiveFloat = 2.0


Teaching = MeanTeacher | ConfidentMeanTeacher | SelfTraining


class Stage(Settings):
    """An objective, the parts that it trains, and a schedule. Steps count from 1."""

    name: str = Field(pattern=r"^[\w-]+$")
    objective: Annotated[Reconstruction | Teaching, Field(discriminator="kind")]
    steps: NonNegativeInt
    batch: dict[Stream, NonNegativeInt]
    # A part that is not named, or has a rate of 0, is frozen.
    learning_rates: dict[Part, NonNegativeFloat]
    warm_up: NonNegativeInt = 0
    warm_up_shape: Literal["linear", "gaussian"] = "linear"
    decay_from: NonNegativeInt | None = None
    decay_shape: Literal["gaussian", "cosine"] = "gaussian"
    # How far the gaussian decay goes: the last rate is exp(-decay) of the full one.
    decay: NonNegativeFloat = 1.0
    validate_every: PositiveInt | None = None
    keep: Literal["best", "last"] = "best"

    def rate_factor(self, step: int) -> float:
        if step < self.warm_up:
            rise = _ramp(self.warm_up_shape, step / self.warm_up)
            return 0.1 + 0.9 * rise if self.warm_up_shape == "linear" else rise
        if self.decay_from is None or step <= self.decay_from:
            return 1.0
        progress = (step - self.decay_from) / (self.steps - self.decay_from)
        if self.decay_shape == "cosine":
            return max(1e-5, math.cos(math.pi / 2 * progress))
        return math.exp(-self.decay * progress**2)

    @property
    def trained(self) -> dict[Part, float]:
        return {part: rate for part, rate in self.learning_rates.items() if rate}

    @property
    def fusion(self) -> Fusion | None:
        return None if isinstance(self.objective, Reconstruction) else self.objective.fusion

    @model_validator(mode="after")
    def _trains_something(self) -> Self:
        trained = set(self.trained)
        if not trained:
            raise ValueError("learning_rates trains no part")
        if isinstance(self.objective, Reconstruction) and trained - {"context", "heads"}:
            # Otherwise the loss could fall by shrinking its own target.
            raise ValueError(
                "reconstruction can train only 'context' and 'heads': the rest makes its target"
            )
        return self


class Recipe(Settings):
    format: int = Field(default=FORMAT, ge=1, le=FORMAT)
    seed: NonNegativeInt = 0
    # Of training. `auto` is bfloat16 where the hardware has it.
    precision: Literal["auto", "float32", "bfloat16"] = "float32"
    weight_decay: NonNegativeFloat = 1e-4
    gradient_norm: PositiveFloat = 20.0
    encoder: EncoderChoice
    network: TrainableSettings
    # A model with the same network and classes, whose weights training starts from.
    start_from: Path | None = None
    # The settings to choose from the data.
    adapt: tuple[Literal["frame", "window", "time_expansion", "steps"], ...] = ()
    # Start the new layers from the statistics of a few batches.
    calibrate: bool = False
    # Stages that leave the encoder frozen train on this many augmented windows, each encoded once.
    cached_examples: NonNegativeInt = 0
    # Encode those in int8, on a CPU, unless that moves the features too far.
    cache_in_int8: bool = False
    postprocessing: Postprocessing = Postprocessing()
    tuning: TuningSettings = TuningSettings()
    data: Data = Data()
    targets: TargetSettings = TargetSettings()
    scenes: Scenes = Scenes()
    augmentation: Augmentation = Augmentation()
    stages: tuple[Stage, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _learns_to_detect(self) -> Self:
        if len({stage.name for stage in self.stages}) < len(self.stages):
            raise ValueError("two stages have the same name")
        run = [stage for stage in self.stages if stage.steps]
        if not run or isinstance(run[-1].objective, Reconstruction):
            raise ValueError(
                "the last stage with any steps must train the detector, not reconstruct"
            )
        return self

    @model_validator(mode="after")
    def _stages_suit_the_network(self) -> Self:
        system = self.network.system
        if self.cached_examples and not (
            isinstance(self.network, MatSedSettings) and self.network.tagging == "mean"
        ):
            raise ValueError("cached_examples needs a MAT-SED without attention tagging")
        for stage in (stage for stage in self.stages if stage.steps):
            if foreign := set(stage.trained) - _PARTS[system]:
                raise ValueError(
                    f"stages.{stage.name}: a {system} network has no part {min(foreign)!r} to train"
                )
            if system != "mat-sed" and (
                stage.fusion or isinstance(stage.objective, Reconstruction)
            ):
                raise ValueError(f"stages.{stage.name}: only MAT-SED has fusion and reconstruction")
        return self

    def caches(self, stage: Stage) -> bool:
        return self.cached_examples > 0 and not {"encoder", "encoder_top"} & set(stage.trained)
