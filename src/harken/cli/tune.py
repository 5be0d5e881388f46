from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harken.api import evaluation
from harken.cli.options import LabelFlags, Names
from harken.postprocess.settings import METHODS, Method
from harken.reporting.tables import print_tuning


def tune(
    *,
    model: str,
    reference: Annotated[Path, Parameter(alias="--validation")],
    output: Path | None = None,
    audio: Path | None = None,
    classes: Names = None,
    collar: float | None = None,
    methods: Annotated[list[Method] | None, Parameter(consume_multiple=True)] = None,
    threads: int | None = None,
    labels: LabelFlags | None = None,
) -> None:
    """Choose each class's filter or boxes and its threshold on labelled audio, and store them in the model.

    Parameters
    ----------
    model
        A model folder, or a named model if --output is given.
    reference
        A label file, or a folder with a label file beside each recording. Not what the model was trained on.
    output
        Write a tuned copy here, and leave the model as it is.
    audio
        The folder of the reference's recordings, if they are not beside it.
    classes
        Tune only these classes.
    collar
        Seconds by which an onset or offset may miss. 0.2 if left out, or less for short events.
    methods
        Try only these.
    threads
        The number of processor threads.
    """
    result = evaluation.tune(
        model,
        reference,
        output=output,
        audio=audio,
        classes=classes,
        collar=collar,
        methods=methods or METHODS,
        threads=threads,
        **vars(labels or LabelFlags()),
    )
    print_tuning(result)
