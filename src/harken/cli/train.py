import tomllib
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from harken.api.training import TrainOptions, run_training
from harken.cli.options import FLAGS
from harken.errors import UsageError


def train(
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    options: Annotated[TrainOptions | None, FLAGS] = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
) -> None:
    """Train a detector. The same command resumes a run that was stopped.

    Parameters
    ----------
    output
        The model folder to write.
    settings
        Replace a recipe setting, as in stages.detection.steps=200. May be repeated.
    """
    run_training(output, options or TrainOptions(), dict(map(_parse_setting, settings or ())))


def _parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = map(str.strip, text.partition("="))
    if not equals:
        raise UsageError(f"--set takes KEY=VALUE, not {text!r}")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value  # A word whose quotes the shell has taken.
