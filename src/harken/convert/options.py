"""The options of `harken import`."""

from pathlib import Path

from pydantic import field_validator

from harken.model.description import Precision
from harken.settings import Names, Options


class ImportOptions(Options):
    """How a published checkpoint is converted."""

    encoder: Path | None = None
    """For dcase2024, the BEATs checkpoint that it was trained with."""

    student: bool = False
    """For dcase2024, take the student and not the teacher."""

    precision: Precision = "auto"
    """Of the ONNX graph. auto keeps int8 only as far as the scores stay the same."""

    classes: Names | None = None
    """The class names in output order, if they are not the published ones."""

    overwrite: bool = False
    """Replace a model in the output folder."""

    @field_validator("classes")
    @classmethod
    def _are_distinct(cls, classes: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if classes and len(set(classes)) < len(classes):
            raise ValueError("a class is named twice")
        return classes
