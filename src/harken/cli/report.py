import logging
from typing import Annotated

from cyclopts import Parameter

from harken.api.reports import ReportOptions, run_report
from harken.archive.destination import STANDARD_STREAM
from harken.cli.options import FLAGS, recover_paths
from harken.model.registry import DEFAULT_MODEL

log = logging.getLogger(__name__)


def report(
    *paths: str,
    output: Annotated[str, Parameter(alias="-o", show_default=False)] = STANDARD_STREAM,
    model: str | None = None,
    options: Annotated[ReportOptions | None, FLAGS] = None,
) -> int:
    """Count the events of each class by the clock, as a table, a picture or a page.

    Parameters
    ----------
    paths
        Recordings, or folders of them.
    output
        A .csv table, a .png picture or an .html page. The table is printed if left out.
    model
        A named model or a model folder. The default model, if left out.
    """
    inputs, options = recover_paths(paths, options or ReportOptions(), model or DEFAULT_MODEL)
    result = run_report(inputs, output, model, options)
    if output != STANDARD_STREAM:
        log.info("Wrote %s", output)
    return 1 if result.failed else 0
