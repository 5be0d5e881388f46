"""Recipes: everything about a training run, from one TOML file."""

import math
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from harken.errors import RecipeError, suggestion
from harken.networks.settings import Fusion, MatSedSettings
from harken.postprocess.settings import Postprocessing
from harken.settings import Fraction, Settings, explain

RECIPES = Path(__file__).parent / "recipes"
FORMAT = 1

Stream = Literal["strong", "synthetic", "weak", "unlabelled"]
Part = Literal["encoder", "encoder_top", "pool", "context", "heads"]


class EncoderChoice(Settings):
    weights: str
    # Left out, both follow from the encoder.
    layers: PositiveInt | None = None
    taps: tuple[PositiveInt, ...] | None = None


class Source(Settings):
    """A table of labels, and the folder of its audio where that is not the table's namesake."""

    labels: Path
    audio: Path | None = None


class Data(Settings):
    """Where the sets are. Paths are relative to `root`."""

    root: Path = Path()
    # Strong or weak, as each table's columns say.
    labelled: tuple[Source, ...] = ()
    synthetic: tuple[Source, ...] = ()
    unlabelled: tuple[Path, ...] = ()
    clips: tuple[Path, ...] = ()
    # Chooses among checkpoints. Without one, a share of the training recordings is held out.
    validation: Source | None = None
    held_out: float = Field(0.1, ge=0, lt=1)
    # Scored once, at the end.
    test: Source | None = None


class Scenes(Settings):
    """How isolated clips are mixed into scenes."""

    most_sounds: PositiveInt = 5
    empty: Fraction = 0.08
    silent_background: Fraction = 0.25
    snr: tuple[float, float] = (3.0, 40.0)
    peak_level: tuple[float, float] = (-50.0, 3.0)
    speed: float = Field(0.15, ge=0, le=0.5)
    equaliser: NonNegativeFloat = 5.0
    reverberation: Fraction = 0.25
    # How much more often than the others a class is drawn.
    class_weights: dict[str, PositiveFloat] = Field(default_factory=dict)


class Augmentation(Settings):
    """The defaults change nothing."""

    gain: NonNegativeFloat = 0.0
    speed: float = Field(0.0, ge=0, le=0.5)
    filterbank_jitter: bool = False
    time_shift: NonNegativeFloat = 0.0
    mixup: Fraction = 0.0
    mixup_beta: tuple[PositiveFloat, PositiveFloat] = (10.0, 0.5)
    # Beyond 1 / 2π, bands would change places.
    frequency_warp: float = Field(0.0, ge=0, le=0.15)
    filter_decibels: tuple[float, float] = (0.0, 0.0)


class Reconstruction(Settings):
    kind: Literal["reconstruction"]
    block: PositiveFloat = 0.1
    masked: float = Field(0.76, gt=0, le=1)
    # Of the masked frames, those that become the mask token and another frame. The rest stay.
    token: Fraction = 0.8
    swapped: Fraction = 0.1

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.token + self.swapped > 1 + 1e-9:
            raise ValueError("token and swapped add up to more than 1")
        return self


class MeanTeacher(Settings):
    kind: Literal["mean-teacher"]
    clip_weight: NonNegativeFloat = 0.5
    tag_weight: NonNegativeFloat = 2.0
    # Whether the clip and tag losses also learn from clips with strong labels.
    tag_strong_clips: bool = False
    consistency: NonNegativeFloat = 0.0
    ramp: Literal["linear", "sigmoid"] = "linear"
    ramp_steps: NonNegativeInt = 0
    teacher_decay: Fraction = 0.999
    # The teacher's local windows. Validation uses them too.
    fusion: Fusion | None = None
    candidates: tuple[Literal["student", "teacher"], ...] = Field(("teacher",), min_length=1)

    def consistency_at(self, step: int) -> float:
        if step >= self.ramp_steps:
            return self.consistency
        progress = step / self.ramp_steps
        return self.consistency * (progress if self.ramp == "linear" else 1 / (1 + math.exp(5 - 10 * progress)))


class Stage(Settings):
    """An objective, the parts that it trains, and a schedule. Steps count from 1."""

    name: str = Field(pattern=r"^[\w-]+$")
    objective: Annotated[Reconstruction | MeanTeacher, Field(discriminator="kind")]
    steps: NonNegativeInt
    batch: dict[Stream, NonNegativeInt]
    # A part that is not named, or has a rate of 0, is frozen.
    learning_rates: dict[Part, NonNegativeFloat]
    warm_up: NonNegativeInt = 0
    decay_from: NonNegativeInt | None = None
    decay: NonNegativeFloat = 1.0
    validate_every: PositiveInt | None = None
    keep: Literal["best", "last"] = "best"

    def rate_factor(self, step: int) -> float:
        if step < self.warm_up:
            return 0.1 + 0.9 * step / self.warm_up
        if self.decay_from is None or step <= self.decay_from:
            return 1.0
        return math.exp(-self.decay * ((step - self.decay_from) / (self.steps - self.decay_from)) ** 2)

    @model_validator(mode="after")
    def _trains_something(self) -> Self:
        trained = {part for part, rate in self.learning_rates.items() if rate}
        if not trained:
            raise ValueError("learning_rates trains no part")
        if isinstance(self.objective, Reconstruction) and trained - {"context", "heads"}:
            # Otherwise the loss could fall by shrinking its own target.
            raise ValueError("reconstruction can train only 'context' and 'heads': the rest makes its target")
        return self


class Recipe(Settings):
    format: int = Field(FORMAT, ge=1, le=FORMAT)
    seed: NonNegativeInt = 0
    # Of training. `auto` is bfloat16 where the hardware has it.
    precision: Literal["auto", "float32", "bfloat16"] = "float32"
    weight_decay: NonNegativeFloat = 1e-4
    gradient_norm: PositiveFloat = 20.0
    encoder: EncoderChoice
    network: MatSedSettings = MatSedSettings()
    postprocessing: Postprocessing = Postprocessing()
    data: Data = Data()
    scenes: Scenes = Scenes()
    augmentation: Augmentation = Augmentation()
    stages: tuple[Stage, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _learns_to_detect(self) -> Self:
        if len({stage.name for stage in self.stages}) < len(self.stages):
            raise ValueError("two stages have the same name")
        run = [stage for stage in self.stages if stage.steps]
        if not run or isinstance(run[-1].objective, Reconstruction):
            raise ValueError("the last stage with any steps must train the detector, not reconstruct")
        return self


def read_recipe(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A built-in recipe or a file. `overrides` replaces settings by dotted key, as in `stages.heads.steps`."""
    settings = _read_with_bases(name, Path(), ())
    for key, value in (overrides or {}).items():
        *tables, last = key.split(".")
        table = settings
        for part in tables:
            table = table.setdefault(part, {})
            if not isinstance(table, dict):
                raise RecipeError(f"{name}: cannot set {key}, as {part} is not a table")
        table[last] = value
    stages = settings.get("stages")
    if not isinstance(stages, dict) or not all(isinstance(stage, dict) for stage in stages.values()):
        raise RecipeError(f"{name}: needs a [stages.NAME] table for each stage")
    try:
        return Recipe.model_validate(settings | {"stages": [stage | {"name": key} for key, stage in stages.items()]})
    except ValidationError as cause:
        problem = explain(cause)
        for index, key in enumerate(stages):
            problem = problem.replace(f"stages.{index}.", f"stages.{key}.").replace(
                f"stages.{index}:", f"stages.{key}:"
            )
        raise RecipeError(f"{name}: {problem}") from cause


def _read_with_bases(name: str | Path, folder: Path, chain: tuple[Path, ...]) -> dict[str, Any]:
    built_in = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    path = built_in.get(str(name), folder / name)
    if not path.is_file():
        raise RecipeError(f"{name}: is not a file or one of {', '.join(built_in)}{suggestion(str(name), built_in)}")
    if path.resolve() in chain:
        raise RecipeError(f"{path}: extends itself")
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as cause:
        raise RecipeError(f"{path}: is not UTF-8 text; save it again as UTF-8") from cause
    except tomllib.TOMLDecodeError as cause:
        raise RecipeError(f"{path}: is not valid TOML: {cause}") from cause
    if base := settings.pop("extends", None):
        return _merged(_read_with_bases(str(base), path.parent, (*chain, path.resolve())), settings)
    return settings


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }
