"""The base of every setting that is read from a recipe or a model folder."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

Fraction = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """Frozen, checked on construction, and intolerant of unknown keys."""

    # Deferred, so that a command pays at start-up only for the settings that it reads.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def explain(error: ValidationError) -> str:
    """The first problem, on one line, led by its dotted key."""
    problem = error.errors()[0]
    key = ".".join(str(part) for part in problem["loc"])
    message = "unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{key}: {message}".removeprefix(": ").replace("Value error, ", "")
