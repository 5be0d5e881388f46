import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harken.api.finding import FindOptions, run_finding
from harken.archive.destination import STANDARD_STREAM
from harken.cli.options import FLAGS
from harken.files import as_paths

log = logging.getLogger(__name__)


def find(
    *paths: str,
    like: Path,
    output: Annotated[str, Parameter(alias="-o", show_default=False)] = STANDARD_STREAM,
    options: Annotated[FindOptions | None, FLAGS] = None,
) -> int:
    """List the sounds that are like a few marked ones.

    Parameters
    ----------
    paths
        The recordings to search, or folders of them.
    like
        A label file or folder that marks at least one sound of each class.
    output
        A file, or a folder for one result per recording. Standard output if left out.
    """
    summary = run_finding(
        as_paths(paths), output, like, options or FindOptions(), keep_events=False
    )
    if output != STANDARD_STREAM and summary.done + summary.skipped + len(summary.failed) > 1:
        log.info("%s", summary)
    return 1 if summary.failed else 0
