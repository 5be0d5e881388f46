"""The errors that harken raises for bad input.

Each message is one line that names the file and the cause. It names an option as a keyword in
backticks, such as `label_column=NAME`, which the command line shows as its flag.
"""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


class HarkenError(ValueError):
    """Something that the user gave cannot be used."""


class UsageError(HarkenError):
    """The arguments are wrong, whatever the files hold."""


class AudioError(HarkenError):
    """A recording cannot be read."""


class LabelError(HarkenError):
    """Labels, durations or scores cannot be read, or do not fit together."""


class OutputError(HarkenError):
    """A file cannot be written without losing something."""


class ModelError(HarkenError):
    """A model or a checkpoint cannot be used."""


class RecipeError(HarkenError):
    """A recipe cannot be read, or does not fit the data."""


class TrainingError(HarkenError):
    """Training cannot start or go on."""


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A clause that offers the choices nearest to a mistyped name, or nothing if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(name.casefold(), by_folded, n=3)
    offered = " or ".join(repr(by_folded[match]) for match in near)
    return f"; did you mean {offered}?" if near else ""


def some_of(names: Iterable[str]) -> str:
    """The first few names, and how many more there are."""
    listed = list(names)
    shown = ", ".join(repr(name) for name in listed[:3])
    return f"{shown} and {len(listed) - 3} more" if len(listed) > 3 else shown


@contextmanager
def needs_extra(extra: str, task: str) -> Iterator[None]:
    """Explain a failed import of a package that only an extra installs."""
    try:
        yield
    except ModuleNotFoundError as cause:
        raise HarkenError(
            f"{task} needs {cause.name}, from the {extra!r} extra: "
            f"run pip install '.[{extra}]' in harken's folder"
        ) from cause


def needs_train_extra(task: str) -> AbstractContextManager[None]:
    return needs_extra("train", task)


def import_pandas() -> Any:
    try:
        import pandas
    except ModuleNotFoundError as cause:
        raise HarkenError("to_pandas() needs pandas: run pip install pandas") from cause
    return pandas
