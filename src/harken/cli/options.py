"""Options that several commands share."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]


@Parameter(name="*", group="Reading labels")
@dataclass
class LabelFlags:
    label_column: str | None = None
    "The column that holds the class, where several could."

    point_width: float | None = None
    "Seconds to give a label that has no length."

    annotator: str | None = None
    "Whose annotation to take, where a Label Studio task has several."
