"""A recipe: everything about a training run."""

from pathlib import Path
from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from harken.networks.settings import CnnSettings, MatSedSettings, TrainableSettings
from harken.postprocess.settings import METHODS, Method, Postprocessing
from harken.settings import Fraction, Settings
from harken.training.recipe.augmentation import Augmentation
from harken.training.recipe.data import Data, Stream, TargetSettings
from harken.training.recipe.scenes import Scenes
from harken.training.recipe.stages import Stage
from harken.training.recipe.teacher import TeacherSettings

# Each format has only added keys and values, so an earlier one is read as it is.
FORMAT = 4

_PARTS_OF_SYSTEM = {
    "mat-sed": {"encoder", "encoder_top", "pool", "context", "heads"},
    "crnn": {"cnn", "exchanges", "context", "heads"},
    "cnn": {"cnn", "context", "heads"},
}

Adapted = Literal[
    "sample_rate", "band", "spectrum", "frame", "window", "overlap", "time_expansion", "steps"
]


class EncoderChoice(Settings):
    """The pretrained encoder."""

    weights: str
    """A name or a path, or "none" to do without. A `cnn` has it only `beside` it."""

    layers: PositiveInt | None = None
    """The number of layers to keep. Left out, it follows from the encoder."""

    taps: tuple[PositiveInt, ...] | None = None
    """The layers whose outputs are read, counted from 1. Left out, they follow from it too."""

    pooling: PositiveInt | None = None
    """The number of Whisper's 20 ms tokens that are averaged into one before its layers."""


class TuningSettings(Settings):
    """How post-processing is tuned at the end of a run."""

    methods: tuple[Method, ...] = METHODS
    """The methods to try. With none, the model keeps the recipe's post-processing."""

    collar: PositiveFloat | None = None
    """Event F1's tolerance in seconds. Left out, it follows from the events' lengths."""

    least_peak: Fraction = 0.0
    """With too few marks to tune on: the score that an event must reach somewhere, if above the
    default rule's threshold."""


class Recipe(Settings):
    format: int = Field(default=FORMAT, ge=1, le=FORMAT)
    """The version of the recipe format."""

    seed: NonNegativeInt = 0
    """The seed of everything random."""

    precision: Literal["auto", "float32", "bfloat16"] = "float32"
    """The arithmetic of training. `auto` is bfloat16 where the hardware has it."""

    weight_decay: NonNegativeFloat = 1e-4
    """The optimiser's weight decay."""

    optimiser: Literal["adamw", "muon"] = "adamw"
    """AdamW throughout, or Muon for the hidden layers' matrices, which needs fewer steps."""

    gradient_norm: PositiveFloat = 20.0
    """The norm to which larger gradients are scaled down."""

    micro_batch: PositiveInt | None = None
    """The most examples that go through the network at once. Left out, as many as fit in memory."""

    workers: PositiveInt | None = None
    """The number of threads that prepare batches. Left out, it follows from the device."""

    encoder: EncoderChoice
    """The pretrained encoder."""

    network: TrainableSettings
    """The system, and its sizes and times."""

    members: int = Field(default=1, ge=1, le=16)
    """The number of such networks, trained from different seeds, whose scores are averaged."""

    beside: "Recipe | None" = None
    """The recipe of a network on the encoder, which is kept only if it does measurably better."""

    start_from: Path | None = None
    """A model with the same network and classes, whose weights training starts from."""

    adapt: tuple[Adapted, ...] = ()
    """The settings to choose from the data."""

    calibrate: bool = False
    """Whether the new layers start from the statistics of a few batches."""

    cached_examples: NonNegativeInt = 0
    """The number of windows, each encoded once, that stages with a frozen encoder train on."""

    cache_in_int8: bool = False
    """Whether a CPU encodes those in int8, unless that moves the features too far."""

    postprocessing: Postprocessing = Postprocessing()
    """How scores become events, until tuning chooses better."""

    tuning: TuningSettings = TuningSettings()
    """How post-processing is tuned at the end."""

    data: Data = Data()
    """Where the sets are, and how they are read."""

    teacher: TeacherSettings = TeacherSettings()
    """A finished model to learn from."""

    targets: TargetSettings = TargetSettings()
    """How events become frame targets."""

    scenes: Scenes = Scenes()
    """How isolated clips are mixed into scenes."""

    augmentation: Augmentation = Augmentation()
    """Random changes to the training audio."""

    stages: tuple[Stage, ...] = Field(min_length=1)
    """The stages, which run in order."""

    @property
    def active_stages(self) -> list[Stage]:
        """The stages that have any steps."""
        return [stage for stage in self.stages if stage.steps]

    @property
    def has_edges(self) -> bool:
        """Whether the network scores onsets and offsets."""
        return isinstance(self.network, MatSedSettings | CnnSettings) and self.network.edges

    def shares_of(self, stream: Stream) -> set[int]:
        """A stream's shares in the batches that name it, here and beside."""
        stages = self.active_stages + (self.beside.active_stages if self.beside else [])
        return {stage.batch[stream] for stage in stages if stream in stage.batch}

    def caches(self, stage: Stage) -> bool:
        """Whether a stage trains on cached features."""
        trains_encoder = bool({"encoder", "encoder_top"} & set(stage.trained))
        return self.cached_examples > 0 and not trains_encoder

    @model_validator(mode="after")
    def _learns_to_detect(self) -> Self:
        if len({stage.name for stage in self.stages}) < len(self.stages):
            raise ValueError("two stages have the same name")
        if not self.active_stages or self.active_stages[-1].reconstructs:
            raise ValueError(
                "the last stage with any steps must train the detector, not reconstruct"
            )
        return self

    @model_validator(mode="after")
    def _has_a_use_for_the_encoder(self) -> Self:
        is_cnn = isinstance(self.network, CnnSettings)
        if self.beside and (not is_cnn or isinstance(self.beside.network, CnnSettings)):
            raise ValueError("beside: must be a network with an encoder, beside a cnn")
        if is_cnn and not self.beside and self.encoder.weights != "none":
            raise ValueError("encoder: a cnn takes none, unless the recipe has a [beside] table")
        return self

    @model_validator(mode="after")
    def _stages_suit_the_network(self) -> Self:
        system = self.network.system
        can_cache = isinstance(self.network, MatSedSettings) and self.network.tagging == "mean"
        if self.cached_examples and not can_cache:
            raise ValueError("cached_examples needs a MAT-SED without attention tagging")
        for stage in self.active_stages:
            if foreign := set(stage.trained) - _PARTS_OF_SYSTEM[system]:
                raise ValueError(
                    f"stages.{stage.name}: a {system} network has no part {min(foreign)!r} to train"
                )
            if system != "mat-sed" and (stage.fusion or stage.reconstructs):
                raise ValueError(f"stages.{stage.name}: only MAT-SED has fusion and reconstruction")
        return self
