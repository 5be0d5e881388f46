"""A lane for each class: its scores, its events and its labels."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from harken.detection.detector import Detector
from harken.events import Checked, Event, Floats, Scores, in_time_order
from harken.reporting.spectrogram import Levels
from harken.reporting.timeline.sweep import OWN_STEP, Matcher, Span, judge, sweep

# A class that reaches this share of its threshold is shown even while it has no events.
_NEAR_THRESHOLD = 0.5
# A model with no more classes than this has all of them shown.
_FEW_CLASSES = 12


@dataclass(frozen=True)
class Reference:
    """One recording's labels, and how to compare detections with them."""

    events: Sequence[Event]
    # The classes that are scored. The detections of others are neither right nor wrong.
    classes: frozenset[str]
    checked: Sequence[Checked] | None
    collar: float

    def of_class(self, label: str) -> list[Event]:
        return in_time_order(event for event in self.events if event.label == label)

    def matcher(self, label: str) -> Matcher:
        from harken.metrics.matching import match_events  # It loads Numba.

        return functools.partial(
            match_events, self.of_class(label), collar=self.collar, checked=self.checked
        )


@dataclass(frozen=True)
class Lane:
    label: str
    # None for a labelled class that the model lacks.
    threshold: float | None
    # The score is `levels[i]` from `times[i]` until the next time, where 255 stands for 1.
    levels: Levels
    times: Floats
    spans: list[Span]  # In order of onset.
    reference: list[Event]
    # Otherwise it is shown only at the steps where it has events.
    always_shown: bool

    def own_spans(self) -> list[Span]:
        """Those at the model's own threshold."""
        return [span for span in self.spans if span.first_step == OWN_STEP]


def build_lanes(
    detector: Detector,
    class_scores: Iterable[Scores],
    reference: Reference | None,
    thresholds: Sequence[float],
) -> list[Lane]:
    """The lanes in order of their first event. `thresholds` are those of the slider's steps."""
    lanes = [_scored_lane(detector, scores, reference, thresholds) for scores in class_scores]
    if reference:
        labelled = {event.label for event in reference.events}
        unknown = sorted(labelled - set(detector.classes))
        lanes += [_labels_only(label, reference) for label in unknown]
    return sorted((lane for lane in lanes if lane.spans or lane.always_shown), key=_first_onset)


def _scored_lane(
    detector: Detector, scores: Scores, reference: Reference | None, thresholds: Sequence[float]
) -> Lane:
    (label,) = scores.classes
    spans = sweep(detector, scores, thresholds)
    labels = reference.of_class(label) if reference else []
    if reference and label in reference.classes:
        spans = judge(spans, len(thresholds), reference.matcher(label))
    spans.sort(key=lambda span: (span.event.onset, span.event.offset))

    threshold = detector.postprocessing.rule(label).threshold
    is_near = scores.values.max() > _NEAR_THRESHOLD * threshold
    always_shown = bool(is_near or labels or len(detector.classes) <= _FEW_CLASSES)
    levels = np.round(scores.values[:, 0].clip(0, 1) * 255).astype(np.uint8)
    changes = np.append(True, levels[1:] != levels[:-1])
    times = scores.times[:-1][changes]
    return Lane(label, threshold, levels[changes], times, spans, labels, always_shown)


def _labels_only(label: str, reference: Reference) -> Lane:
    silence = np.zeros(1, np.uint8)
    return Lane(label, None, silence, np.zeros(1), [], reference.of_class(label), always_shown=True)


def _first_onset(lane: Lane) -> float:
    events = [span.event for span in lane.own_spans()] + lane.reference
    return min((event.onset for event in events), default=math.inf)
