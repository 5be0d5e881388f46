"""Checks on what callers pass."""

import os
from typing import Literal, get_args

from pydantic import ValidationError

from harken.errors import UsageError
from harken.labels.contents import LabelOptions
from harken.settings import explain

Location = str | os.PathLike[str]
EngineName = Literal["onnx", "torch"]
Device = Literal["cpu", "cuda"]


def check_choice(name: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise UsageError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")


def check_threads(threads: int | None) -> None:
    if threads is not None and threads < 1:
        raise UsageError("threads must be at least 1")


def label_options(
    label_column: str | None, point_width: float | None, annotator: str | None
) -> LabelOptions:
    try:
        return LabelOptions(label_column=label_column, point_width=point_width, annotator=annotator)
    except ValidationError as cause:
        raise UsageError(explain(cause)) from cause
