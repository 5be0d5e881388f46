"""The polyphonic sound detection score."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from harken.events import Event, Floats, Scores
from harken.metrics.curves import Curve
from harken.metrics.intersection import Criteria, intersection_curve
from harken.metrics.reference import Reference, merge_events, pack
from harken.metrics.runs import Frames

MOST_FALSE_PER_HOUR = 100.0


class Scenario(NamedTuple):
    criteria: Criteria
    cross_trigger_cost: float


PSDS1 = Scenario(Criteria(0.7, 0.7), 0.0)
PSDS2 = Scenario(Criteria(0.1, 0.1, 0.3), 0.5)


class Roc(NamedTuple):
    """A staircase: `heights[i]` holds from `rates[i]`, in false positives an hour, to the next rate."""

    rates: Floats
    heights: Floats

    def area(self) -> float:
        return float(np.diff(self.rates, append=MOST_FALSE_PER_HOUR) @ self.heights) / MOST_FALSE_PER_HOUR


def class_roc(curve: Curve, reference: Reference, column: int, scenario: Scenario) -> Roc:
    """The best share of a class's events that is found within each rate of false positives."""
    others = max(1, np.count_nonzero(reference.class_counts) - 1)
    crossing = scenario.cross_trigger_cost * np.maximum(curve.cross_triggers, 0) / others
    rates = 3600 * (curve.false_alarms / reference.durations.sum() + crossing)
    allowed = np.flatnonzero(rates <= MOST_FALSE_PER_HOUR)
    order = allowed[np.argsort(rates[allowed], kind="stable")]
    best = np.maximum.accumulate(curve.hits[order])
    steps = np.flatnonzero(np.diff(best, prepend=-1))
    return Roc(rates[order][steps], best[steps] / reference.class_counts[column])


def overall_roc(classes: Sequence[Roc]) -> Roc:
    """The mean over classes, less their standard deviation."""
    rates = np.unique(np.concatenate([roc.rates for roc in classes]))

    def heights() -> Iterable[Floats]:
        return (roc.heights[np.searchsorted(roc.rates, rates, side="right") - 1] for roc in classes)

    mean = sum(heights()) / len(classes)
    deviation = np.sqrt(sum((height - mean) ** 2 for height in heights()) / len(classes))
    return Roc(rates, np.maximum(0, mean - deviation))


def psds1(scores: Sequence[Scores], events: Sequence[Iterable[Event]]) -> float:
    """Threshold-independent PSDS1 of clips whose scores cover them whole."""
    durations = [float(clip.times[-1]) for clip in scores]
    reference = pack([merge_events(clip) for clip in events], durations, scores[0].classes)
    frames = Frames(scores)
    rocs = [
        class_roc(intersection_curve(frames.runs(column), reference, column, PSDS1.criteria), reference, column, PSDS1)
        for column in np.flatnonzero(reference.class_counts).tolist()
    ]
    return overall_roc(rocs).area()
