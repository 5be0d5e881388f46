"""Importing published checkpoints."""

from collections.abc import Sequence
from pathlib import Path

from harken.api.arguments import Location, check_choice
from harken.errors import UsageError, needs_train_extra
from harken.model.description import Precision
from harken.model.folder import check_vacant
from harken.model.registry import CheckpointKind


def import_checkpoint(
    kind: CheckpointKind,
    checkpoint: Location,
    output: Location,
    *,
    encoder: Location | None = None,
    student: bool = False,
    precision: Precision = "auto",
    classes: Sequence[str] | None = None,
    overwrite: bool = False,
) -> None:
    """Convert a published checkpoint to a model folder, or for `passt` to an encoder to train from.

    `dcase2024` also needs its BEATs file as `encoder`, and takes the teacher unless `student` is set.
    """
    check_choice("kind", kind, CheckpointKind)
    check_choice("precision", precision, Precision)
    if (kind == "dcase2024") != bool(encoder) or (student and not encoder):
        raise UsageError(
            "dcase2024 needs its BEATs checkpoint as --encoder; no other kind takes that or --student"
        )
    source, folder = Path(checkpoint), Path(output)
    check_vacant(folder, overwrite)
    with needs_train_extra("Importing a checkpoint"):
        from harken.convert import importing
    if kind == "passt":
        importing.import_passt(source, folder)
    elif kind == "mat-sed":
        importing.import_mat_sed(source, folder, precision, classes)
    elif encoder:
        importing.import_dcase2024(source, Path(encoder), folder, precision, classes, student)
    else:
        importing.import_audioset(kind, source, folder, precision, classes)
