import logging
from typing import Annotated

from cyclopts import Parameter

from harken.api import viewing
from harken.api.viewing import ViewOptions
from harken.cli.options import FLAGS, recover_paths
from harken.errors import UsageError
from harken.model.registry import DEFAULT_MODEL, EXAMPLE

log = logging.getLogger(__name__)


def view(
    audio: str | None = None,
    /,
    *,
    example: bool = False,
    model: str = DEFAULT_MODEL,
    output: Annotated[str | None, Parameter(alias="-o")] = None,
    options: Annotated[ViewOptions | None, FLAGS] = None,
) -> None:
    """Write a recording's timeline, as one self-contained page or as a picture.

    Parameters
    ----------
    audio
        The recording.
    example
        Use the recording that comes with harken.
    model
        A named model or a model folder.
    output
        An .html or .png file, or a folder. If left out, the recording's name with .html.
    """
    paths, options = recover_paths([audio] if audio else [], options or ViewOptions(), model)
    if example:
        paths.append(str(EXAMPLE))
    if len(paths) != 1:
        raise UsageError("name one recording, or try --example")
    written = viewing.view(paths[0], output, model=model, **options.keywords())
    log.info("Wrote %s", written)
