from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harken.api.importing import import_checkpoint
from harken.cli.options import FLAGS
from harken.convert.options import ImportOptions
from harken.model.registry import CheckpointKind


def import_(
    kind: CheckpointKind,
    checkpoint: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    options: Annotated[ImportOptions | None, FLAGS] = None,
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
    """
    import_checkpoint(kind, checkpoint, output, **(options or ImportOptions()).keywords())
