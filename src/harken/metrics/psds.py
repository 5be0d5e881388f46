"""The polyphonic sound detection score (PSDS): the area under a curve of hits by false alarms."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from harken.events import Floats, Integers
from harken.metrics.intersection import Criteria

SECONDS_PER_HOUR = 3600
MOST_FALSE_PER_HOUR = 100.0


class Scenario(NamedTuple):
    criteria: Criteria
    cross_trigger_cost: float


# As DCASE's task 4 has defined them since 2021.
SCENARIOS = {
    "psds1": Scenario(Criteria(0.7, 0.7), cross_trigger_cost=0.0),
    "psds2": Scenario(Criteria(0.1, 0.1, 0.3), cross_trigger_cost=0.5),
}
# The thresholds that the challenge used up to 2022: 0.01, 0.03, ..., 0.99.
_OPERATING_POINTS = np.arange(1, 100, 2) / 100
_SAMPLED_RATES = 100


class Roc(NamedTuple):
    """A staircase. `heights[i]` holds from `rates[i]`, in false alarms an hour, to the next."""

    rates: Floats
    heights: Floats

    def area(self) -> float:
        widths = np.diff(self.rates, append=MOST_FALSE_PER_HOUR)
        return float(widths @ self.heights) / MOST_FALSE_PER_HOUR

    def at(self, rates: Floats) -> Floats:
        return self.heights[np.searchsorted(self.rates, rates, side="right") - 1]


def false_per_hour(
    false_alarms: Floats, cross_triggers: Floats, seconds: Floats, cross_trigger_cost: float
) -> Floats:
    """The effective rate of false alarms, in which cross-triggers count extra."""
    rates = false_alarms / seconds
    if cross_trigger_cost:
        # A running sum of fractions can end a hair below zero.
        rates += cross_trigger_cost * np.maximum(cross_triggers, 0)
    return SECONDS_PER_HOUR * rates


def corners(rates: Floats, hits: Floats, highest_rate: float) -> Integers:
    """The points that have more hits than any with a lower rate.

    Neither hits nor rates rise steadily as the threshold falls, because detections merge.
    """
    allowed = np.flatnonzero(rates <= highest_rate)
    by_rate = allowed[np.argsort(rates[allowed], kind="stable")]
    best_so_far = np.maximum.accumulate(hits[by_rate])
    return by_rate[np.diff(best_so_far, prepend=-1) > 0]


def class_roc(rates: Floats, recalls: Floats) -> Roc:
    """The best share of a class's events that is found within each rate of false alarms."""
    steps = corners(rates, recalls, MOST_FALSE_PER_HOUR)
    return Roc(rates[steps], recalls[steps])


def sampled_rocs(rates: Floats, hits: Floats) -> Floats:
    """Many staircases, one to a row, each read at the middles of even steps up to the limit."""
    positions = np.nan_to_num(rates * _SAMPLED_RATES / MOST_FALSE_PER_HOUR + 0.5, nan=0)
    steps = positions.clip(0, _SAMPLED_RATES).astype(int)  # The last is for all past the limit.
    best = np.zeros((len(rates), _SAMPLED_RATES + 1), np.float32)
    rows = np.arange(len(rates))[:, None]
    np.maximum.at(best, (rows, steps), hits)
    return np.maximum.accumulate(best, axis=1)[:, :-1]


def operating_point_levels(scores: Floats) -> Floats:
    """How many of the fixed thresholds each score exceeds, so that a sweep meets only those."""
    # A guess from arithmetic, set right by one comparison, is far quicker than a search.
    count = len(_OPERATING_POINTS)
    nearest = (scores * count).clip(0, count - 1).astype(np.intp)
    levels = nearest + (scores > _OPERATING_POINTS[nearest])
    return np.where(levels > 0, levels, -np.inf)


def overall_roc(classes: Sequence[Roc]) -> Roc:
    """The mean over classes, less their standard deviation."""
    rates = np.unique(np.concatenate([roc.rates for roc in classes]))

    def heights() -> Iterator[Floats]:
        # One at a time, as hundreds of classes would fill the memory.
        return (roc.at(rates) for roc in classes)

    mean = sum(heights()) / len(classes)
    variance = sum((height - mean) ** 2 for height in heights()) / len(classes)
    return Roc(rates, np.maximum(0, mean - np.sqrt(variance)))
