"""Scoring a model, frame scores or detected events against a reference."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harken.api.evaluation import references
from harken.api.evaluation.options import EvaluateOptions
from harken.api.evaluation.references import NO_AUDIO, EventsByName, known_classes
from harken.api.evaluation.systems import (
    EventSystem,
    ModelSystem,
    ScoreSystem,
    System,
    read_detections,
)
from harken.audio import duration
from harken.detection.detector import Detector
from harken.errors import LabelError, UsageError
from harken.events import Scores
from harken.files import Location
from harken.labels.contents import NoSuchColumn
from harken.labels.formats.dcase import read_durations
from harken.labels.naming import match_names
from harken.labels.sets import Recording, read_clips
from harken.metrics.corpus import build_corpus
from harken.metrics.evaluation import challenge_classes, evaluate_corpus
from harken.metrics.result import Evaluation
from harken.metrics.tagging import evaluate_tags
from harken.outputs import Output
from harken.parallel import usable_cores
from harken.reporting import FIGURE_SUFFIXES
from harken.terminal import tracked

Durations = Location | Mapping[str, float]

# Each thread holds one class's runs, so more of them cost memory.
_MOST_THREADS = 4
_FOR_A_MODEL_ONLY = ("postprocess", "merge_gap", "min_duration", "overlap", "fast", "channel")


def evaluate(
    reference: Location | EventsByName | None = None,
    *,
    clips: Location | None = None,
    model: Location | Detector | None = None,
    scores: Location | Mapping[str, Scores] | None = None,
    events: Location | EventsByName | None = None,
    durations: Durations | None = None,
    intervals: bool = True,
    **options: Any,
) -> Evaluation:
    """Score a model, frame scores or detected events. The options are those of `harken evaluate`.

    The labels are a `reference`, or `clips`: a folder with a subfolder for each class. Each mapping
    is by file name.
    """
    chosen = EvaluateOptions.of(options)
    plot = _plot_output(chosen)
    result = _score(reference, clips, model, scores, events, durations, intervals, chosen)
    if plot:
        from harken.reporting.plots import plot_evaluation  # Matplotlib is slow to load.

        plot_evaluation(result, plot)
    return result


def _plot_output(chosen: EvaluateOptions) -> Output | None:
    if chosen.plot is None:
        return None
    if chosen.plot.suffix.lower() not in FIGURE_SUFFIXES:
        raise UsageError("`plot=` takes a .png, .svg or .pdf file")
    output = Output(chosen.plot, chosen.overwrite)
    output.check()
    return output


def _score(
    reference: Location | EventsByName | None,
    clips: Location | None,
    model: Location | Detector | None,
    scores: Location | Mapping[str, Scores] | None,
    events: Location | EventsByName | None,
    durations: Durations | None,
    intervals: bool,
    chosen: EvaluateOptions,
) -> Evaluation:
    if sum(given is not None for given in (model, scores, events)) != 1:
        raise UsageError("give exactly one of `model=`, `scores=` and `events=`")
    for name in _FOR_A_MODEL_ONLY:
        if model is None and getattr(chosen, name) != EvaluateOptions.model_fields[name].default:
            raise UsageError(f"`{name}=` is for `model=`; scores and events are taken as they are")
    read = functools.partial(_read, reference, clips, model is not None, durations is not None)
    reference_has_column = isinstance(reference, str | os.PathLike)
    try:
        recordings = read(chosen)
    except NoSuchColumn:
        if events is None or isinstance(events, Mapping):
            raise
        # The column may be meant for the detections alone.
        recordings = read(chosen.model_copy(update={"label_column": None}))
        reference_has_column = False

    system: System
    if model is not None:
        every_class = chosen.model_copy(update={"classes": None, "exclude": None})
        system = ModelSystem.open(model, every_class, recordings)
    elif scores is not None:
        system = ScoreSystem(scores, chosen.threshold, recordings)
    else:
        assert events is not None
        if not isinstance(events, Mapping):
            events = read_detections(Path(events), recordings, chosen, not reference_has_column)
        system = EventSystem(events, chosen.threshold, recordings)
    recordings = references.respelt(recordings, system.classes)
    classes = _classes(system, recordings, chosen)

    timed = [each for each in recordings if each.events is not None]
    tagged = [each for each in recordings if each.events is None]
    if not tagged:
        return _evaluate_timed(system, timed, classes, durations, intervals, chosen)
    # A clip is one sound, so any other class is wrong there. Weak labels speak only of their own.
    competing = classes
    if clips is None and not chosen.classes:
        labelled = references.classes_of(recordings)
        competing = [label for label in classes if label in labelled] or classes
    by_clip = evaluate_tags(system.tagged(tagged, competing), competing)
    if not set(references.classes_of(timed)) & set(classes):
        return by_clip
    by_event = _evaluate_timed(system, timed, classes, durations, intervals, chosen)
    return by_event.with_clips(by_clip)


def _read(
    reference: Location | EventsByName | None,
    clips: Location | None,
    needs_audio: bool,
    has_durations: bool,
    options: EvaluateOptions,
) -> list[Recording]:
    if clips is not None and reference is None:
        return read_clips(Path(clips))
    if clips is not None or reference is None:
        raise UsageError("give exactly one of `reference=` and `clips=`")
    if isinstance(reference, Mapping):
        if needs_audio:
            raise UsageError("a model needs audio, so the reference must be a label file or folder")
        if not reference:
            raise UsageError("the reference lists no recordings")
        return references.from_events(reference, options)
    if needs_audio:
        return references.read_with_audio(Path(reference), options.audio, options)
    return references.read_all(Path(reference), options.audio, options, not has_durations)


def _classes(
    system: System, recordings: Sequence[Recording], options: EvaluateOptions
) -> list[str]:
    """The classes that count: all of both sides, unless the options say otherwise."""
    everything = list(dict.fromkeys([*system.classes, *references.classes_of(recordings)]))
    wanted: Sequence[str] | None = options.classes
    if not wanted and options.protocol == "challenge":
        wanted = challenge_classes(references.events_of(recordings))
        if wanted and not system.lacking:
            wanted = [label for label in wanted if label in everything]
    excluded = known_classes(options.exclude or (), everything, "there is no class")
    wanted = [label for label in wanted or everything if label not in excluded]
    if excluded and not wanted:
        raise UsageError("`exclude=` leaves no class to score")
    if system.lacking:
        return known_classes(wanted, system.classes, system.lacking)
    return known_classes(wanted, everything, "there is no class")


def _evaluate_timed(
    system: System,
    recordings: Sequence[Recording],
    classes: Sequence[str],
    durations: Durations | None,
    intervals: bool,
    options: EvaluateOptions,
) -> Evaluation:
    # A model may have hundreds of classes, and hours of their scores would fill the memory.
    labelled = set(references.classes_of(recordings))
    scored = [label for label in classes if label in labelled]
    if not scored:
        raise LabelError("the reference has no events to score against")
    output = system.timed(recordings, scored)
    if durations is not None:
        seconds = {**output.durations, **_stated_durations(durations, recordings)}
    else:
        seconds = dict(output.durations) or _measured_durations(recordings, options.salvage)
    corpus = build_corpus(
        references.events_of(recordings),
        scores=output.scores,
        events=output.events,
        durations=seconds if seconds or durations is not None else None,
        classes=scored,
        checked=references.checked_of(recordings),
    )
    unreferenced = tuple(label for label in classes if label not in corpus.classes)
    return evaluate_corpus(
        replace(corpus, unreferenced=unreferenced),
        thresholds=output.thresholds,
        collar=options.collar,
        protocol=options.protocol,
        metrics=options.metrics,
        intervals=intervals,
        threads=min(options.threads or usable_cores(), _MOST_THREADS),
    )


def _stated_durations(durations: Durations, recordings: Sequence[Recording]) -> dict[str, float]:
    """By the reference's names. The others stay, as chunks need their whole recording's."""
    if not isinstance(durations, Mapping):
        durations = read_durations(Path(durations))
    names = match_names([recording.name for recording in recordings], durations)
    return {**durations, **{name: durations[own] for name, own in names.items()}}


def _measured_durations(recordings: Sequence[Recording], salvage: bool) -> dict[str, float]:
    at_hand = [recording for recording in recordings if recording.path != NO_AUDIO]
    measured = tracked(at_hand, "Measuring audio", len(at_hand))
    return {recording.name: duration(recording.path, salvage) for recording in measured}
