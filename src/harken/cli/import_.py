from pathlib import Path

from harken.api.importing import import_checkpoint
from harken.cli.options import Names
from harken.model.description import Precision
from harken.model.registry import CheckpointKind


def import_(
    kind: CheckpointKind,
    checkpoint: Path,
    /,
    *,
    output: Path,
    encoder: Path | None = None,
    student: bool = False,
    precision: Precision = "auto",
    classes: Names = None,
    overwrite: bool = False,
) -> None:
    """Convert a published checkpoint.

    Parameters
    ----------
    kind
        passt gives an encoder to train from, and the others a detector.
    checkpoint
        The file that the authors' code wrote.
    output
        The folder to write.
    encoder
        For dcase2024, the BEATs checkpoint that it was trained with.
    student
        For dcase2024, take the student and not the teacher.
    precision
        Of the ONNX graph. auto keeps int8 only as far as the scores stay the same.
    classes
        The class names in output order, if they are not the published ones.
    overwrite
        Replace a model in the output folder.
    """
    import_checkpoint(
        kind,
        checkpoint,
        output,
        encoder=encoder,
        student=student,
        precision=precision,
        classes=classes,
        overwrite=overwrite,
    )
