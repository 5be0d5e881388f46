"""One class's events at each step of the threshold slider.

They are cut and matched here, by the code that `detect` and `evaluate` use. The page only chooses
among them, so it cannot disagree with those commands.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from harken.detection.detector import Detector
from harken.events import Event, Scores

if TYPE_CHECKING:
    from harken.metrics.matching import Matching

# Step 0 of the slider is each class's own threshold, and step `n` is `n` hundredths.
OWN_STEP = 0
SLIDER_THRESHOLDS = tuple(step / 100 for step in range(1, 100))

# A miss is a reference event, and the others are detections. "unscored" has nothing to compare to.
Outcome = Literal["unscored", "hit", "false alarm", "miss"]
# Compares one class's detections with its labels.
Matcher = Callable[[Sequence[Event]], "Matching"]


class Span(NamedTuple):
    """An event that is there, with one outcome, from one step of the slider to another."""

    event: Event
    first_step: int
    last_step: int
    outcome: Outcome = "unscored"


def sweep(detector: Detector, scores: Scores, thresholds: Sequence[float]) -> list[Span]:
    """One class's events at its own threshold, and at each of the rising `thresholds`."""
    rules = detector.postprocessing.for_classes(scores.classes)
    detector = replace(detector, classes=scores.classes, postprocessing=rules)
    own = [Span(event, OWN_STEP, OWN_STEP) for event in detector.cut([scores])]
    return own + _raise_threshold(detector, scores, thresholds)


def _raise_threshold(detector: Detector, scores: Scores, thresholds: Sequence[float]) -> list[Span]:
    """Cut an event again only when one of its frames falls under the threshold.

    A higher threshold can shorten, split or drop an event, but never reaches outside it.
    """
    values = scores.values[:, 0].astype(np.float64)
    spans: list[Span] = []
    no_span = -1
    owners = np.full(len(values), no_span)  # The index of the span that each frame is in.
    active = np.ones(len(values), bool)
    for step, threshold in enumerate(thresholds, start=1):
        fallen = active & (values <= threshold)
        active &= ~fallen
        if step == 1:
            to_cut = active
        else:
            ended = np.unique(owners[fallen & (owners != no_span)])
            if len(ended) == 0:
                continue
            for index in ended.tolist():
                spans[index] = spans[index]._replace(last_step=step - 1)
            to_cut = np.isin(owners, ended)
            owners[to_cut] = no_span
        remaining = replace(scores, values=scores.values * to_cut[:, None])
        for event in detector.using(threshold=threshold).cut([remaining]):
            first, stop = scores.times.searchsorted((event.onset, event.offset))
            owners[first:stop] = len(spans)
            spans.append(Span(event, step, len(thresholds)))
    return spans


def judge(spans: Sequence[Span], last_step: int, match: Matcher) -> list[Span]:
    """Split the spans where their outcome changes, and add the misses."""
    changes = {span.first_step for span in spans} | {span.last_step + 1 for span in spans}
    steps = sorted(step for step in changes | {OWN_STEP} if step <= last_step)
    judged: list[Span] = []
    first_steps: dict[tuple[Event, Outcome], int] = {}

    def close(step: int) -> None:
        for (event, outcome), first_step in first_steps.items():
            judged.append(Span(event, first_step, step, outcome))

    for step in steps:
        events = [span.event for span in spans if span.first_step <= step <= span.last_step]
        present = {key: first_steps.pop(key, step) for key in _outcomes(events, match(events))}
        close(step - 1)
        first_steps = present
    close(last_step)
    return judged


def _outcomes(events: Iterable[Event], matching: "Matching") -> list[tuple[Event, Outcome]]:
    by_onset: dict[float, Outcome] = {event.onset: "hit" for _, event in matching.hits}
    by_onset |= {event.onset: "false alarm" for event in matching.false_alarms}
    detections = [(event, by_onset.get(event.onset, "unscored")) for event in events]
    return [*detections, *((event, "miss") for event in matching.misses)]
