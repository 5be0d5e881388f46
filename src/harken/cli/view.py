import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harken.api import viewing
from harken.api.detectors import load
from harken.cli.options import LabelFlags, Names
from harken.errors import UsageError
from harken.model.registry import DEFAULT_MODEL, EXAMPLE
from harken.postprocess.settings import Method

log = logging.getLogger(__name__)


def view(
    audio: Path | None = None,
    /,
    *,
    example: bool = False,
    model: str = DEFAULT_MODEL,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    reference: Path | None = None,
    classes: Names = None,
    threshold: float | None = None,
    postprocess: Method | None = None,
    channel: int | None = None,
    salvage: bool = False,
    overwrite: bool = False,
    labels: LabelFlags | None = None,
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
        An .html or .png file. The recording's name with .html, in this folder, if left out.
    reference
        Labels to show alongside.
    classes
        Show these classes, and not those that score highest.
    threshold
        One threshold for all classes, in place of the model's own.
    postprocess
        One method for all classes, in place of the model's own.
    channel
        Use this channel, counted from 1, and not the mean of all.
    salvage
        Use what is left of a damaged or truncated file, with a warning.
    overwrite
        Replace a file that harken did not write.
    """
    if (audio is None) != example:
        raise UsageError("name one recording, or try --example")
    detector = load(model).using(classes=classes, threshold=threshold, postprocess=postprocess)
    options = vars(labels or LabelFlags())
    written = viewing.view(
        audio or EXAMPLE,
        output,
        model=detector,
        reference=reference,
        channel=channel,
        salvage=salvage,
        overwrite=overwrite,
        **options,
    )
    log.info("Wrote %s", written)
