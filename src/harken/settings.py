"""The bases of all settings: those that are stored in files, and those that callers pass."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from harken.errors import UsageError

Fraction = Annotated[float, Field(ge=0, le=1)]


def _as_list(names: object) -> object:
    return [names] if isinstance(names, str) else names


# Class names. One may be given by itself.
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class Settings(BaseModel):
    """Frozen, checked on construction, and intolerant of unknown keys."""

    # Deferred, so that a command pays at start-up only for the settings that it reads.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Options(Settings):
    """The keywords of a function, which are also the flags of its command.

    The string under a field is its help text. A command's options inherit from several groups.
    """

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """Check the keywords that a caller gave."""
        try:
            return cls.model_validate(keywords)
        except ValidationError as cause:
            raise UsageError(explain_option(cause)) from cause

    def keywords(self, group: type["Options"] | None = None) -> dict[str, Any]:
        """The values by name: all of them, or those of one group."""
        names = (group or type(self)).model_fields
        return {name: getattr(self, name) for name in names}


def explain(error: ValidationError) -> str:
    """The first problem, on one line, led by its dotted key."""
    key = ".".join(str(part) for part in error.errors()[0]["loc"])
    return f"{key}: {_cause(error)}".removeprefix(": ")


def explain_option(error: ValidationError) -> str:
    """The first problem, on one line, led by its option."""
    location = error.errors()[0]["loc"]
    return f"`{location[0]}=`: {_cause(error)}" if location else _cause(error)


def _cause(error: ValidationError) -> str:
    problem = error.errors()[0]
    if problem["type"] == "extra_forbidden":
        return "unknown setting"
    if problem["type"] == "literal_error":
        return f"{problem['msg']}, not {problem['input']!r}"
    return problem["msg"].removeprefix("Value error, ")
