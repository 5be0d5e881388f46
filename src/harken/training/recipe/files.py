"""Reading and writing recipes as TOML."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harken.errors import RecipeError, suggestion
from harken.settings import explain
from harken.training.recipe.settings import Recipe

RECIPES = Path(__file__).parent / "builtin"

Table = dict[str, Any]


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
    _stop_adapting(settings, dict(overrides or {}))
    return from_table(settings, name)


def from_table(settings: Table, source: str | Path) -> Recipe:
    stages = settings.get("stages")
    if not isinstance(stages, dict) or not all(
        isinstance(stage, dict) for stage in stages.values()
    ):
        raise RecipeError(f"{source}: needs a [stages.NAME] table for each stage")
    if isinstance(network := settings.get("network", {}), dict):
        settings = settings | {"network": {"system": "mat-sed"} | network}
    try:
        return Recipe.model_validate(
            settings | {"stages": [stage | {"name": key} for key, stage in stages.items()]}
        )
    except ValidationError as cause:
        # Name the key as the file does: stages by name, and without the kind that pydantic puts in the path.
        problem = re.sub(
            r"^stages\.(\d+)", lambda match: f"stages.{list(stages)[int(match[1])]}", explain(cause)
        )
        problem = re.sub(r"^(network|stages\.[^.]+\.objective)\.[a-z-]+(?=[.:])", r"\1", problem)
        raise RecipeError(f"{source}: {problem}") from cause


def to_table(recipe: Recipe) -> Table:
    settings = recipe.model_dump(mode="json", exclude_none=True)
    return settings | {"stages": {stage.pop("name"): stage for stage in settings["stages"]}}


def _read_with_bases(name: str | Path, folder: Path, chain: tuple[Path, ...]) -> Table:
    built_in = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    path = built_in.get(str(name), folder / name)
    if not path.is_file():
        raise RecipeError(
            f"{name}: is not a file or one of {', '.join(built_in)}{suggestion(str(name), built_in)}"
        )
    if path.resolve() in chain:
        raise RecipeError(f"{path}: extends itself")
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as cause:
        raise RecipeError(f"{path}: is not UTF-8 text; save it again as UTF-8") from cause
    except tomllib.TOMLDecodeError as cause:
        raise RecipeError(f"{path}: is not valid TOML: {cause}") from cause
    if base := settings.pop("extends", None):
        changes, settings = (
            settings,
            _merged(_read_with_bases(str(base), path.parent, (*chain, path.resolve())), settings),
        )
        _stop_adapting(settings, changes)
    return settings


def _merged(base: Table, changes: Table) -> Table:
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }


def _stop_adapting(settings: Table, changes: Table) -> None:
    """What the user has set is no longer chosen from the data."""

    def last_keys(table: Table) -> Iterator[str]:
        for key, value in table.items():
            # A fusion's window is not the network's.
            if "fusion" not in key:
                yield from last_keys(value) if isinstance(value, dict) else [key.rpartition(".")[2]]

    if isinstance(settings.get("adapt"), list) and "adapt" not in changes:
        given = set(last_keys(changes))
        settings["adapt"] = [name for name in settings["adapt"] if str(name) not in given]
