"""Importing published checkpoints."""

from pathlib import Path
from typing import Any, get_args

from harken.convert.options import ImportOptions
from harken.errors import UsageError
from harken.files import Location
from harken.model.registry import CheckpointKind


def import_checkpoint(
    kind: CheckpointKind, checkpoint: Location, output: Location, **options: Any
) -> None:
    """Convert a published checkpoint to a model folder, or for `passt` to an encoder's.

    The options are `encoder`, `student`, `precision`, `classes` and `overwrite`, as `harken import`
    has them.
    """
    kinds = get_args(CheckpointKind)
    if kind not in kinds:
        raise UsageError(f"the kind must be one of {', '.join(kinds)}, not {kind!r}")
    chosen = ImportOptions.of(options)
    from harken.convert import importing  # It loads onnx, which `--help` has no use for.

    importing.import_checkpoint(kind, Path(checkpoint), Path(output), chosen)
