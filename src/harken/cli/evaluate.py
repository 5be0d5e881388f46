import json
import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harken.api import evaluation
from harken.api.evaluation.options import EvaluateOptions
from harken.cli.options import FLAGS
from harken.reporting.tables import print_evaluation

log = logging.getLogger(__name__)


def evaluate(
    *,
    reference: Path | None = None,
    clips: Path | None = None,
    model: str | None = None,
    scores: Path | None = None,
    events: Path | None = None,
    durations: Path | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    options: Annotated[EvaluateOptions | None, FLAGS] = None,
) -> None:
    """Score a model, score files or detections against labels.

    Parameters
    ----------
    reference
        A label file, a folder with a label file beside each recording, or a reviewed set.
    clips
        In place of a reference: a folder with a subfolder of clips for each class.
    model
        A named model or a model folder, to run on the labelled audio.
    scores
        A folder of DCASE score files.
    events
        A file or folder of detections.
    durations
        A table of filename and duration. With it, scores and events need no audio.
    as_json
        Print every figure as JSON.
    """
    options = options or EvaluateOptions()
    result = evaluation.evaluate(
        reference,
        clips=clips,
        model=model,
        scores=scores,
        events=events,
        durations=durations,
        **options.keywords(),
    )
    for note in result.notes:
        log.warning("%s: %s", reference or clips, note)
    if as_json:
        print(json.dumps(result.as_dict(), indent=2, allow_nan=False))
    else:
        print_evaluation(result)
