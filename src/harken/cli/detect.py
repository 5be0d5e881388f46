import logging
from typing import Annotated

from cyclopts import Parameter

from harken.api.detection import DetectOptions, run_detection
from harken.archive.destination import STANDARD_STREAM
from harken.cli.options import FLAGS, recover_paths
from harken.errors import UsageError
from harken.files import as_paths
from harken.model.registry import DEFAULT_MODEL, EXAMPLE

log = logging.getLogger(__name__)


def detect(
    *paths: str,
    example: bool = False,
    model: str = DEFAULT_MODEL,
    output: Annotated[str, Parameter(alias="-o", show_default=False)] = STANDARD_STREAM,
    options: Annotated[DetectOptions | None, FLAGS] = None,
) -> int:
    """List the sound events in recordings.

    Parameters
    ----------
    paths
        Recordings, folders of them, or - for a pipe.
    example
        Use the recording that comes with harken.
    model
        A named model or a model folder.
    output
        A file, or a folder for one result per recording. Standard output if left out.
    """
    inputs, options = recover_paths(paths, options or DetectOptions(), model)
    if example:
        inputs.append(str(EXAMPLE))
    if not inputs:
        raise UsageError("name a recording or a folder, or try --example")
    summary = run_detection(as_paths(inputs), output, model, options, keep_events=False)
    if output != STANDARD_STREAM and summary.done + summary.skipped + len(summary.failed) > 1:
        log.info("%s", summary)
    if summary.interrupted:
        raise KeyboardInterrupt
    return 1 if summary.failed else 0
