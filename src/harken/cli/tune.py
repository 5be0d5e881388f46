from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harken.api import evaluation
from harken.api.evaluation.options import TuneOptions
from harken.cli.options import FLAGS
from harken.reporting.tables import print_tuning


def tune(
    *,
    model: str,
    reference: Annotated[Path, Parameter(alias="--validation")],
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    options: Annotated[TuneOptions | None, FLAGS] = None,
) -> None:
    """Choose each class's post-processing and threshold on labelled audio, and store them.

    Parameters
    ----------
    model
        A model folder, or a named model if --output is given.
    reference
        Labels for audio that the model was not trained on: a file, a folder or a review.
    output
        Write a tuned copy into this folder, and leave the model as it is.
    """
    options = options or TuneOptions()
    print_tuning(evaluation.tune(model, reference, output=output, **options.keywords()))
