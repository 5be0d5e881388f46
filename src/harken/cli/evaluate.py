import json
import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harken.api import evaluation
from harken.api.arguments import Device, EngineName
from harken.api.detectors import load
from harken.cli.options import LabelFlags, Names
from harken.errors import UsageError
from harken.metrics.evaluation import ALL_METRICS, Protocol
from harken.metrics.tally import Metric
from harken.postprocess.settings import Method
from harken.reporting.tables import print_evaluation

log = logging.getLogger(__name__)


def evaluate(
    *,
    reference: Path,
    model: str | None = None,
    scores: Path | None = None,
    events: Path | None = None,
    durations: Path | None = None,
    audio: Path | None = None,
    classes: Names = None,
    threshold: float | None = None,
    collar: float = 0.2,
    protocol: Protocol = "standard",
    metrics: Annotated[list[Metric] | None, Parameter(consume_multiple=True)] = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    plot: Path | None = None,
    postprocess: Method | None = None,
    engine: EngineName | None = None,
    device: Device = "cpu",
    threads: int | None = None,
    labels: LabelFlags | None = None,
) -> None:
    """Score a model, score files or detections against reference labels.

    Parameters
    ----------
    reference
        A label file, or a folder with a label file beside each recording.
    model
        A named model or a model folder, to run on the reference's audio.
    scores
        A folder of DCASE score files.
    events
        A file or folder of detections.
    durations
        A table of filename and duration. With it, scores and events need no audio.
    audio
        The folder of the reference's recordings, if they are not beside it.
    classes
        Score only these classes.
    threshold
        For the F1 values. The model's own, or 0.5 for score files, if left out.
    collar
        Seconds by which an onset or offset may miss in event F1.
    protocol
        challenge drops clips without events, and keeps 11 of MAESTRO's classes, as the DCASE recipes do.
    metrics
        Compute only these.
    as_json
        Print every figure as JSON.
    plot
        Draw the PSD-ROC into this .png, .svg or .pdf file.
    postprocess
        One method for all classes, in place of the model's own.
    engine
        What runs the model.
    device
        Where the model runs.
    threads
        The number of processor threads.
    """
    if postprocess and model is None:
        raise UsageError("--postprocess is for --model; scores and events are taken as they are")
    if plot and (
        events
        or plot.suffix.lower() not in (".png", ".svg", ".pdf")
        or not {"psds1", "psds2"} & set(metrics or ALL_METRICS)
    ):
        raise UsageError(
            "--plot takes a .png, .svg or .pdf file, and needs a PSDS from --model or --scores"
        )
    detector = None if model is None else load(model, engine=engine, device=device, threads=threads)
    result = evaluation.evaluate(
        reference,
        model=detector and detector.using(postprocess=postprocess),
        scores=scores,
        events=events,
        durations=durations,
        audio=audio,
        classes=classes,
        threshold=threshold,
        collar=collar,
        protocol=protocol,
        metrics=metrics or ALL_METRICS,
        threads=threads,
        **vars(labels or LabelFlags()),
    )
    for note in result.notes:
        log.warning("%s: %s", reference, note)
    if as_json:
        print(json.dumps(result.as_dict(), indent=2, allow_nan=False))
    else:
        print_evaluation(result)
    if plot:
        from harken.reporting.plots import plot_rocs

        plot_rocs(result, plot)
