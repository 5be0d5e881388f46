from pathlib import Path

from harken.api.models import CheckpointKind, import_checkpoint
from harken.cli.options import Names
from harken.detection.model import Precision


def import_(
    kind: CheckpointKind,
    checkpoint: Path,
    /,
    *,
    output: Path,
    precision: Precision = "auto",
    classes: Names = None,
    overwrite: bool = False,
) -> None:
    """Convert a published checkpoint.

    Parameters
    ----------
    kind
        mat-sed gives a detector, and passt an encoder to train from.
    checkpoint
        The file that the authors' code wrote.
    output
        The folder to write.
    precision
        Of the ONNX graph. auto keeps int8 only as far as the scores stay the same.
    classes
        The class names in output order, if they are not DESED's ten.
    overwrite
        Replace a model in the output folder.
    """
    import_checkpoint(kind, checkpoint, output, precision=precision, classes=classes, overwrite=overwrite)
