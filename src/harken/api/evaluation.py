"""Evaluating and tuning on labelled audio."""

import math
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from harken import audio as audio_files
from harken.api.arguments import Location, check_choice, check_threads, label_options
from harken.api.detectors import load
from harken.api.models import model_folder
from harken.detection.detector import Detector
from harken.errors import LabelError, UsageError, suggestion
from harken.events import Event, Scores
from harken.labels.contents import DetectionOptions, LabelOptions, Labels
from harken.labels.formats.dcase import read_durations
from harken.labels.reading import read_labels
from harken.labels.score_files import read_score_folder
from harken.labels.sets import Recording, locate_audio, read_set
from harken.metrics.corpus import build_corpus
from harken.metrics.evaluation import ALL_METRICS, Protocol, challenge_classes, evaluate_corpus
from harken.metrics.result import Evaluation
from harken.metrics.tally import Metric
from harken.model.folder import DESCRIPTION_FILE, check_vacant, copy_model
from harken.model.registry import NAMED_MODELS, named_folder
from harken.parallel import usable_cores
from harken.postprocess import tuning
from harken.postprocess.settings import METHODS, Method
from harken.terminal import tracked

Events = Mapping[str, Sequence[Event]]
# Each thread holds one class's runs, so more of them cost memory.
_MOST_THREADS = 4


def evaluate(
    reference: Location | Events,
    *,
    model: Location | Detector | None = None,
    scores: Location | Mapping[str, Scores] | None = None,
    events: Location | Events | None = None,
    durations: Location | Mapping[str, float] | None = None,
    audio: Location | None = None,
    classes: Sequence[str] | None = None,
    threshold: float | None = None,
    collar: float = 0.2,
    protocol: Protocol = "standard",
    metrics: Collection[Metric] = ALL_METRICS,
    intervals: bool = True,
    threads: int | None = None,
    label_column: str | None = None,
    point_width: float | None = None,
    annotator: str | None = None,
) -> Evaluation:
    """Score one of a model, frame scores or detected events against the reference.

    Each mapping is by file name. `audio` is the folder of the reference's recordings, if they are not beside it.
    """
    if sum(given is not None for given in (model, scores, events)) != 1:
        raise UsageError("give exactly one of --model, --scores and --events")
    check_choice("protocol", protocol, Protocol)
    for metric in metrics:
        check_choice("metrics", metric, Metric)
    check_numbers(collar, threshold, threads)
    options, folder = (
        label_options(label_column, point_width, annotator),
        Path(audio) if audio else None,
    )
    seconds = (
        durations
        if durations is None or isinstance(durations, Mapping)
        else read_durations(Path(durations))
    )
    thresholds: Mapping[str, float] | float = 0.5 if threshold is None else threshold

    if model is not None:
        if isinstance(reference, Mapping):
            raise UsageError("a model needs audio, so the reference must be a label file or folder")
        detector = (model if isinstance(model, Detector) else load(model, threads=threads)).using(
            threshold=threshold
        )
        recordings = strongly_labelled(Path(reference), folder, options)
        truth: Events = {recording.name: recording.events or () for recording in recordings}
        classes = _classes(truth, classes, protocol)
        scores, thresholds = score_recordings(detector, recordings, classes), detector.thresholds
        seconds = seconds or {name: float(clip.times[-1]) for name, clip in scores.items()}
    elif isinstance(reference, Mapping):
        truth = reference
    else:
        truth, seconds = _read_reference(Path(reference), folder, options, seconds)
    if scores is not None and not isinstance(scores, Mapping):
        scores = read_score_folder(Path(scores))
    if events is not None and not isinstance(events, Mapping):
        events = _timed(read_labels(Path(events), DetectionOptions(**options.model_dump())), events)
    if events is not None and threshold is not None:
        events = {
            name: [event for event in found if event.confidence > threshold]
            for name, found in events.items()
        }
        thresholds = 0.5

    corpus = build_corpus(
        truth,
        scores=scores,
        events=events,
        durations=seconds,
        classes=_classes(truth, classes, protocol),
    )
    return evaluate_corpus(
        corpus,
        thresholds=thresholds,
        collar=collar,
        protocol=protocol,
        metrics=metrics,
        intervals=intervals,
        threads=threads or min(usable_cores(), _MOST_THREADS),
    )


def tune(
    model: Location,
    reference: Location,
    *,
    output: Location | None = None,
    audio: Location | None = None,
    classes: Sequence[str] | None = None,
    collar: float | None = None,
    methods: Collection[Method] = METHODS,
    threads: int | None = None,
    label_column: str | None = None,
    point_width: float | None = None,
    annotator: str | None = None,
) -> tuning.Tuning:
    """Choose each class's filter or boxes and threshold, and store them in the model, or in a copy at `output`."""
    check_numbers(0.2 if collar is None else collar, None, threads)
    if not methods:
        raise UsageError("there must be at least one method to try")
    for method in methods:
        check_choice("methods", method, Method)
    source = model_folder(model)
    target = Path(output) if output else source
    if target.resolve() != source.resolve():
        check_vacant(target, overwrite=False)
    elif source in map(named_folder, NAMED_MODELS):
        raise UsageError(f"{model} is a named model; tune a copy of it with --output DIR")
    options = label_options(label_column, point_width, annotator)
    recordings = strongly_labelled(Path(reference), Path(audio) if audio else None, options)
    detector = load(source, threads=threads)
    truth = {
        each.name: [event for event in each.events or () if not classes or event.label in classes]
        for each in recordings
    }
    result = tuning.tune(
        truth, score_recordings(detector.unfiltered(), recordings, classes), collar, methods
    )
    if target.resolve() == source.resolve():
        detector.description.tuned(result).write(target / DESCRIPTION_FILE)
    else:
        copy_model(source, target, detector.description.tuned(result))
    return result


def check_numbers(collar: float, threshold: float | None, threads: int | None) -> None:
    if not 0 < collar < math.inf:
        raise UsageError("the collar must be a number of seconds above 0")
    if threshold is not None and not math.isfinite(threshold):
        raise UsageError("the threshold must be a finite number")
    check_threads(threads)


def _timed(labels: Labels, source: Location) -> Events:
    if labels.tags:
        raise LabelError(f"{source}: has weak labels, and scoring needs onsets and offsets")
    return labels.events


def strongly_labelled(source: Path, audio: Path | None, options: LabelOptions) -> list[Recording]:
    recordings = [
        recording for recording in read_set(source, audio, options) if recording.events is not None
    ]
    if not recordings:
        raise LabelError(f"{source}: has weak labels, and scoring needs onsets and offsets")
    return recordings


def _read_reference(
    source: Path, audio: Path | None, options: LabelOptions, durations: Mapping[str, float] | None
) -> tuple[Events, Mapping[str, float] | None]:
    """The events, and the durations if they are given or there is audio to take them from."""
    labels = read_labels(source, options)
    events = _timed(labels, source)
    if durations is None and (paths := locate_audio(labels, source, audio)):
        # Label Studio and AudioSet have their own names for a recording, and detections have the file's.
        stems = {name: audio_files.recording_id(PurePosixPath(name).name) for name in paths}
        names = {
            name: path.name
            for name, path in paths.items()
            if stems[name] != unicodedata.normalize("NFC", path.stem)
        }
        events = {names.get(name, name): clip for name, clip in events.items()}
        measured = tracked(paths.items(), "Measuring audio", len(paths))
        durations = {names.get(name, name): audio_files.duration(path) for name, path in measured}
    return events, durations


def _classes(
    reference: Events, classes: Sequence[str] | None, protocol: Protocol
) -> Sequence[str] | None:
    if isinstance(classes, str):
        return [classes]
    return classes or (challenge_classes(reference) if protocol == "challenge" else None)


def score_recordings(
    detector: Detector, recordings: Iterable[Recording], classes: Sequence[str] | None
) -> dict[str, Scores]:
    listed = list(recordings)
    for label in classes or sorted({label for recording in listed for label in recording.classes}):
        if label not in detector.classes:
            raise LabelError(
                f"the model has no class {label!r}{suggestion(label, detector.classes) or '.'} "
                "To use only some classes, name them with --classes"
            )
    return {
        recording.name: detector.score(recording.path)
        for recording in tracked(listed, "Detecting", len(listed))
    }
