"""Options that several commands share."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from cyclopts import Parameter

from harken.api.models import model_folder
from harken.model.folder import read_description
from harken.settings import Options

Chosen = TypeVar("Chosen", bound=Options)


def _as_typed(default: object) -> str | None:
    """A default as it would be typed, or None for one that the help need not show."""
    if default is None or default is False or default == ():
        return None
    return " ".join(map(str, default)) if isinstance(default, tuple) else str(default)


# Turns each field of an `Options` class into a flag.
FLAGS = Parameter(name="*", consume_multiple=True, show_default=_as_typed)


def recover_paths(paths: Sequence[str], options: Chosen, model: str) -> tuple[list[str], Chosen]:
    """Take back the paths that a list of classes swallowed, as in `--classes dog week/`."""
    recovered: list[str] = []
    for option in ("classes", "exclude"):
        names = list(getattr(options, option, None) or ())
        if len(names) < 2 or not _is_path(names[-1]):
            continue
        # A folder may be named after a class, as those that `harken clips` writes are.
        known = read_description(model_folder(model)).classes
        swallowed: list[str] = []
        while len(names) > 1 and names[-1] not in known and _is_path(names[-1]):
            swallowed.insert(0, names.pop())
        recovered += swallowed
        options = options.model_copy(update={option: tuple(names)})
    return [*paths, *recovered], options


def _is_path(word: str) -> bool:
    return word == "-" or bool(glob.glob(word)) or Path(word).exists()  # noqa: PTH207
