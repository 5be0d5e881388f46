"""What gets evaluated: a model, frame scores, or a list of detected events."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self, TypeVar

import numpy as np

from harken.api.detectors import open_for_jobs
from harken.api.evaluation.references import EventsByName, by_reference_name
from harken.archive.jobs import Job
from harken.detection.detector import Detector
from harken.detection.options import AudioOptions, DetectorOptions
from harken.errors import LabelError, some_of
from harken.events import Event, Floats, Scores
from harken.files import Location
from harken.labels.contents import DetectionOptions, LabelOptions
from harken.labels.reading import check_label_column, read_labels
from harken.labels.score_files import read_score_folder
from harken.labels.sets import Recording
from harken.metrics.corpus import check_scores
from harken.metrics.evaluation import DEFAULT_THRESHOLD
from harken.metrics.tagging import TaggedClip
from harken.parallel import in_order
from harken.postprocess.cutting import cut_events
from harken.terminal import tracked

Result = TypeVar("Result")


@dataclass(frozen=True)
class TimedOutput:
    """Either scores with their thresholds, or events. Each is by the reference's names."""

    scores: Mapping[str, Scores] | None = None
    thresholds: Mapping[str, float] | None = None
    events: EventsByName | None = None
    # Those that the system knows, having heard the audio.
    durations: Mapping[str, float] = field(default_factory=dict)


class System(Protocol):
    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def lacking(self) -> str | None:
        """How to say that it lacks a class, or None if it then only misses that class's events."""

    def timed(self, recordings: Sequence[Recording], classes: Sequence[str]) -> TimedOutput: ...

    def tagged(self, clips: Sequence[Recording], classes: Sequence[str]) -> list[TaggedClip]: ...


@dataclass(frozen=True)
class ModelSystem:
    detector: Detector
    audio: AudioOptions
    # How many recordings it is given at once.
    at_once: int = 1
    lacking = "the model has no class"

    @classmethod
    def open(
        cls, model: Location | Detector, options: DetectorOptions, recordings: Sequence[Recording]
    ) -> Self:
        jobs = [Job(each.path, each.name, each.name) for each in recordings]
        detector, at_once = open_for_jobs(model, options, jobs)
        return cls(detector, options, at_once)

    @property
    def classes(self) -> Sequence[str]:
        return self.detector.classes

    def scores(self, recordings: Sequence[Recording], classes: Sequence[str]) -> dict[str, Scores]:
        scored = self._each(recordings, classes, lambda _, scores: scores)
        return {each.name: scores for each, scores in zip(recordings, scored, strict=True)}

    def timed(self, recordings: Sequence[Recording], classes: Sequence[str]) -> TimedOutput:
        scores = self.scores(recordings, classes)
        durations = {name: float(clip.times[-1]) for name, clip in scores.items()}
        detector = self.detector.using(classes=classes)
        if detector.merge_gap or detector.min_duration:
            # These act on events, so the scores do not show them.
            events = {name: detector.cut([clip]) for name, clip in scores.items()}
            return TimedOutput(events=events, durations=durations)
        return TimedOutput(scores, detector.thresholds, durations=durations)

    def tagged(self, clips: Sequence[Recording], classes: Sequence[str]) -> list[TaggedClip]:
        detector = self.detector.using(classes=classes)

        def summarise(clip: Recording, scores: Scores) -> TaggedClip:
            detected = _surest(detector.cut([scores]), classes)
            return _tagged_clip(clip, detected, scores.values.max(axis=0))

        return self._each(clips, classes, summarise)

    def _each(
        self,
        recordings: Sequence[Recording],
        classes: Sequence[str],
        keep: Callable[[Recording, Scores], Result],
    ) -> list[Result]:
        detector = self.detector.using(classes=classes)
        audio = self.audio.keywords(AudioOptions)

        def score(recording: Recording) -> Result:
            return keep(recording, detector.score(recording.path, **audio))

        with closing(in_order(score, recordings, self.at_once, 2 * self.at_once)) as results:
            return list(tracked(results, "Detecting", len(recordings)))


class ScoreSystem:
    lacking = "there are no scores for the class"

    def __init__(
        self,
        scores: Location | Mapping[str, Scores],
        threshold: float | None,
        recordings: Sequence[Recording],
    ) -> None:
        if not isinstance(scores, Mapping):
            scores = read_score_folder(Path(scores))
        self._scores = by_reference_name(scores, recordings)
        missing = [each.name for each in recordings if each.name not in self._scores]
        if missing:
            raise LabelError(f"there are no scores for {some_of(missing)}")
        self._threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        self.classes = self._scores[recordings[0].name].classes

    def timed(self, recordings: Sequence[Recording], classes: Sequence[str]) -> TimedOutput:
        scores = {each.name: self._scores[each.name] for each in recordings}
        return TimedOutput(scores, dict.fromkeys(classes, self._threshold))

    def tagged(self, clips: Sequence[Recording], classes: Sequence[str]) -> list[TaggedClip]:
        columns = [self.classes.index(label) for label in classes]
        thresholds = [self._threshold] * len(self.classes)
        tagged = []
        for clip in clips:
            scores = self._scores[clip.name]
            check_scores(clip.name, scores, self.classes)
            detected = _surest(cut_events([scores], thresholds), classes)
            tagged.append(_tagged_clip(clip, detected, scores.values.max(axis=0)[columns]))
        return tagged


class EventSystem:
    lacking = None

    def __init__(
        self, events: EventsByName, threshold: float | None, recordings: Sequence[Recording]
    ) -> None:
        self._events = by_reference_name(events, recordings)
        self._threshold = -np.inf if threshold is None else threshold
        self.classes = sorted({event.label for found in self._events.values() for event in found})

    def timed(self, recordings: Sequence[Recording], classes: Sequence[str]) -> TimedOutput:
        return TimedOutput(events={each.name: self._kept(each) for each in recordings})

    def tagged(self, clips: Sequence[Recording], classes: Sequence[str]) -> list[TaggedClip]:
        tagged = []
        for clip in clips:
            peaks = _surest(self._events.get(clip.name, ()), classes)
            tagged.append(_tagged_clip(clip, _surest(self._kept(clip), classes), peaks))
        return tagged

    def _kept(self, recording: Recording) -> list[Event]:
        found = self._events.get(recording.name, ())
        return [event for event in found if event.confidence > self._threshold]


def read_detections(
    source: Path, recordings: Sequence[Recording], options: LabelOptions, needs_column: bool
) -> EventsByName:
    """With `needs_column`, it is an error if they lack the column that the options name."""
    labels = read_labels(source, DetectionOptions(**options.keywords(LabelOptions)))
    if needs_column:
        check_label_column(source, labels, options)
    if labels.tags:
        raise LabelError(f"{source}: has weak labels, and detections need onsets and offsets")
    if not labels.names_recordings and len(recordings) == 1:
        # A file such as Audacity's is about the one recording that it is given with.
        return {recordings[0].name: next(iter(labels.events.values()), [])}
    return labels.events


def _surest(events: Iterable[Event], classes: Sequence[str]) -> Floats:
    """(classes,): the highest confidence of each class's events, or minus infinity."""
    highest: dict[str, float] = {}
    for event in events:
        highest[event.label] = max(event.confidence, highest.get(event.label, -np.inf))
    return np.array([highest.get(label, -np.inf) for label in classes])


def _tagged_clip(clip: Recording, detected: Floats, peaks: Floats) -> TaggedClip:
    return TaggedClip(clip.name, clip.tags or (), clip.annotated, detected, peaks)
