"""The `[stages.NAME]` tables of a recipe."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from harken.networks.settings import Fusion
from harken.settings import Settings
from harken.training.recipe.data import Stream
from harken.training.recipe.objectives import AnyObjective, Reconstruction, ramp_up

Part = Literal["encoder", "encoder_top", "pool", "cnn", "exchanges", "context", "heads"]

# As in MAT-SED's code, a linear warm-up starts from this share of the full rate.
_FIRST_WARM_UP_FACTOR = 0.1
# As in the DCASE 2024 baseline, a cosine decay ends at this share of the full rate.
_LAST_COSINE_FACTOR = 1e-5


class Stage(Settings):
    """An objective, the parts that it trains, and a schedule. Steps count from 1."""

    name: str = Field(pattern=r"^[\w-]+$")

    objective: Annotated[AnyObjective, Field(discriminator="kind")]
    """What is minimised."""

    steps: NonNegativeInt
    """The number of optimiser steps. With 0, the stage is skipped."""

    batch: dict[Stream, NonNegativeInt]
    """The number of examples in a batch from each stream."""

    learning_rates: dict[Part, NonNegativeFloat]
    """The full rate of each part. A part that is not named, or has 0, is frozen."""

    warm_up: NonNegativeInt = 0
    """The steps over which the rates rise."""

    warm_up_shape: Literal["linear", "gaussian"] = "linear"
    """The shape in which they rise."""

    decay_from: NonNegativeInt | None = None
    """The step after which the rates fall. Left out, they never do."""

    decay_shape: Literal["gaussian", "cosine"] = "gaussian"
    """The shape in which they fall."""

    decay: NonNegativeFloat = 1.0
    """How far a gaussian decay goes: the last rate is exp(-decay) of the full one."""

    validate_every: PositiveInt | None = None
    """The steps between validations. The last step is always validated."""

    keep: Literal["best", "last"] = "best"
    """Which validated weights the stage passes on."""

    @property
    def trained(self) -> dict[Part, float]:
        """The rates of the parts that are not frozen."""
        return {part: rate for part, rate in self.learning_rates.items() if rate}

    @property
    def reconstructs(self) -> bool:
        return isinstance(self.objective, Reconstruction)

    @property
    def fusion(self) -> Fusion | None:
        return None if isinstance(self.objective, Reconstruction) else self.objective.fusion

    def validates_at(self, step: int) -> bool:
        return step == self.steps or step % (self.validate_every or self.steps) == 0

    def rate_factor(self, step: int) -> float:
        """The share of the full learning rates that a step uses."""
        if step < self.warm_up:
            rise = ramp_up(self.warm_up_shape, step / self.warm_up)
            if self.warm_up_shape == "linear":
                return _FIRST_WARM_UP_FACTOR + (1 - _FIRST_WARM_UP_FACTOR) * rise
            return rise
        if self.decay_from is None or step <= self.decay_from:
            return 1.0
        progress = (step - self.decay_from) / (self.steps - self.decay_from)
        if self.decay_shape == "cosine":
            return max(_LAST_COSINE_FACTOR, math.cos(math.pi / 2 * progress))
        return math.exp(-self.decay * progress**2)

    @model_validator(mode="after")
    def _trains_something(self) -> Self:
        if not self.trained:
            raise ValueError("learning_rates trains no part")
        if self.reconstructs and set(self.trained) - {"context", "heads"}:
            # Otherwise the loss could fall by shrinking its own target.
            raise ValueError(
                "reconstruction can train only 'context' and 'heads': the rest makes its target"
            )
        return self


def scale_schedule(stage: dict[str, Any], factor: float) -> None:
    """Multiply the settings of a stage's table that count steps, but for `steps` itself."""
    places = [(stage, key) for key in ("warm_up", "decay_from", "validate_every")]
    if isinstance(stage.get("objective"), dict):
        places.append((stage["objective"], "ramp_steps"))
    for table, key in places:
        if steps := as_steps(table.get(key)):
            # Rounded first, or an error in the last digit would add a step.
            table[key] = math.ceil(round(steps * factor, 6))


def as_steps(value: object) -> int | None:
    """A count as a stage would read it, such as 800, 800.0 or "800". None if it would not."""
    try:
        return TypeAdapter(NonNegativeInt).validate_python(value)
    except ValidationError:
        return None
