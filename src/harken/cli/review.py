from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harken.api import reviewing
from harken.api.reviewing import ReviewOptions
from harken.cli.options import FLAGS, recover_paths
from harken.model.registry import DEFAULT_MODEL


def review(
    *paths: str,
    output: Annotated[Path, Parameter(alias="-o")],
    model: str | None = None,
    options: Annotated[ReviewOptions | None, FLAGS] = None,
) -> None:
    """Check candidates one by one in a browser, and save the decisions as labels.

    Parameters
    ----------
    paths
        Recordings, or folders of them.
    output
        The folder for the decisions. The same command goes on where it stopped.
    model
        A named model or a model folder, whose events are the candidates.
    """
    inputs, options = recover_paths(paths, options or ReviewOptions(), model or DEFAULT_MODEL)
    reviewing.review(inputs, output, model=model, **options.keywords())
