"""Reading and writing recipes as TOML."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harken.errors import RecipeError, suggestion
from harken.labels.text import read_text
from harken.settings import explain
from harken.training.recipe.objectives import OBJECTIVES
from harken.training.recipe.settings import FORMAT, Recipe
from harken.training.recipe.stages import as_steps, scale_schedule

RECIPES = Path(__file__).parent / "builtin"

Table = dict[str, Any]

# The recipe in `[beside]` takes these from the one that it is in.
_SHARED = ("format", "seed", "encoder", "start_from", "data", "teacher", "scenes", "tuning")
# What these names meant up to format 2, which is what a file of that format changes.
_FORMER_BASES = {"quick": "frozen-encoder", "accurate": "frozen-encoder-deep"}


def read_recipe(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A built-in recipe or a file.

    `overrides` replaces settings by dotted key, as in `stages.heads.steps`.
    """
    settings = _read_with_bases(name, Path(), extending=())
    changes: Table = {}
    for key, value in (overrides or {}).items():
        _set(changes, key, value, name)
    _fit_to_changes(settings, changes)
    for key, value in (overrides or {}).items():
        _set(settings, key, value, name)
    return from_table(settings, name)


def from_table(settings: Table, source: str | Path) -> Recipe:
    """Check a recipe's tables. Errors start with `source`."""
    stages = settings.get("stages")
    if not isinstance(stages, dict) or len(_tables_in(stages)) < len(stages):
        raise RecipeError(f"{source}: needs a [stages.NAME] table for each stage")
    settings = settings | {"stages": [stage | {"name": name} for name, stage in stages.items()]}
    network = settings.get("network", {})
    if isinstance(network, dict):
        settings["network"] = {"system": "mat-sed"} | network
    beside = settings.pop("beside", None)
    if beside is not None and _tables_in(settings).get("encoder", {}).get("weights") != "none":
        if not isinstance(beside, dict):
            raise RecipeError(f"{source}: beside: must be a table")
        if misplaced := [key for key in beside if key in _SHARED]:
            raise RecipeError(f"{source}: beside.{misplaced[0]}: is shared, so set it outside")
        shared = {key: settings[key] for key in _SHARED if key in settings}
        # Checked first without it, so that a fault in a shared table is not blamed on it.
        from_table(settings | {"encoder": {"weights": "none"}, "stages": stages}, source)
        settings["beside"] = from_table(beside | shared, f"{source}, [beside]")
    try:
        return Recipe.model_validate(settings)
    except ValidationError as cause:
        raise RecipeError(f"{source}: {_as_in_file(explain(cause), list(stages))}") from cause


def to_table(recipe: Recipe) -> Table:
    """Every setting, as a file would hold it."""
    settings = recipe.model_dump(mode="json", exclude_none=True)
    stages = {stage.pop("name"): stage for stage in settings["stages"]}
    if recipe.beside:
        settings["beside"] = _unshared(to_table(recipe.beside))
    return settings | {"format": FORMAT, "stages": stages}


def without_paths(recipe: Recipe) -> Table:
    """The recipe as a model records it. Models get shared, and a path tells of its owner."""
    settings = to_table(recipe)
    del settings["data"]
    settings["encoder"]["weights"] = Path(recipe.encoder.weights).name
    if recipe.start_from:
        settings["start_from"] = recipe.start_from.name
    if recipe.teacher.model:
        settings["teacher"]["model"] = Path(recipe.teacher.model).name
    return settings


def _unshared(beside: Table) -> Table:
    return {key: value for key, value in beside.items() if key not in _SHARED}


def _as_in_file(problem: str, stages: list[str]) -> str:
    """Name a stage by its name, and drop the system or kind that pydantic puts into a key."""
    problem = re.sub(r"^stages\.(\d+)", lambda match: f"stages.{stages[int(match[1])]}", problem)
    return re.sub(r"^(network|stages\.[^.]+\.objective)\.[a-z-]+(?=[.:])", r"\1", problem)


def _read_with_bases(name: str | Path, folder: Path, extending: tuple[Path, ...]) -> Table:
    """A recipe's tables, merged into those of the recipes that it extends."""
    built_in = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    path = built_in.get(str(name), folder / name)
    if not path.is_file():
        hint = suggestion(str(name), built_in)
        raise RecipeError(f"{name}: is not a file or one of {', '.join(built_in)}{hint}")
    if path.resolve() in extending:
        raise RecipeError(f"{path}: extends itself")
    try:
        own = tomllib.loads(read_text(path, RecipeError))
    except tomllib.TOMLDecodeError as cause:
        raise RecipeError(f"{path}: is not valid TOML: {cause}") from cause
    version = own.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise RecipeError(f"{path}: has format {version}, which needs a newer harken")
    if isinstance(version, int) and version < 3 and str(own.get("extends")) in _FORMER_BASES:
        own["extends"] = _FORMER_BASES[own["extends"]]
    return _with_base(own, path.parent, (*extending, path.resolve()))


def _with_base(own: Table, folder: Path, extending: tuple[Path, ...]) -> Table:
    """A table, merged into the recipe that it extends. `[beside]` may extend one of its own."""
    base: Table = {}
    if "extends" in own:
        base = _read_with_bases(str(own.pop("extends")), folder, extending)
    if "extends" in _tables_in(own).get("beside", {}):
        given = {key: value for key, value in own["beside"].items() if key in _SHARED}
        # The shared tables of its base give way. Those of its own are left to be reported.
        own["beside"] = _unshared(_with_base(own["beside"], folder, extending)) | given
        base.pop("beside", None)
    _fit_to_changes(base, own)
    return _merged(base, own)


def _set(settings: Table, key: str, value: Any, source: str | Path) -> None:
    *path, last = key.split(".")
    table = settings
    for part in path:
        table = table.setdefault(part, {})
        if not isinstance(table, dict):
            raise RecipeError(f"{source}: cannot set {key}, as {part} is not a table")
    # A copy, or a later key would change the caller's table.
    table[last] = _merged({}, value) if isinstance(value, dict) else value


def _merged(base: Table, changes: Table) -> Table:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict):
            value = _merged(_tables_in(base).get(key, {}), value)
        merged[key] = value
    return merged


def _tables_in(table: object) -> dict[str, Table]:
    """The entries that are tables. Anything misshapen is left for `from_table` to report."""
    if not isinstance(table, dict):
        return {}
    return {key: value for key, value in table.items() if isinstance(value, dict)}


def _fit_to_changes(base: Table, changes: Table) -> None:
    """Adjust inherited settings that depend on the ones about to be changed."""
    if isinstance(base.get("adapt"), list):
        # What the user has set is no longer chosen from the data.
        given = set(_last_keys(changes))
        base["adapt"] = [name for name in base["adapt"] if str(name) not in given]
    stages = _tables_in(base.get("stages"))
    for name, changed in _tables_in(changes.get("stages")).items():
        if name in stages:
            _fit_schedule(stages[name], changed)
            _fit_objective(stages[name], changed)
    if "beside" in _tables_in(base) and "beside" in _tables_in(changes):
        _fit_to_changes(base["beside"], changes["beside"])


def _last_keys(table: Table) -> Iterator[str]:
    for key, value in table.items():
        if key in ("fusion", "beside"):
            continue  # Their windows are not this network's.
        if isinstance(value, dict):
            yield from _last_keys(value)
        else:
            yield key


def _fit_schedule(stage: Table, changed: Table) -> None:
    """With another number of steps, the warm-up, the decay and the ramp keep their shares."""
    before = as_steps(stage.get("steps"))
    after = as_steps(changed.get("steps"))
    if before and after:
        scale_schedule(stage, after / before)


def _fit_objective(stage: Table, changed: Table) -> None:
    """With another kind of objective, the settings that it does not have are dropped."""
    kind = str(_tables_in(changed).get("objective", {}).get("kind"))
    inherited = _tables_in(stage).get("objective")
    if inherited and kind in OBJECTIVES:
        known = OBJECTIVES[kind].model_fields
        stage["objective"] = {key: value for key, value in inherited.items() if key in known}
