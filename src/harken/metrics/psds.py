"""The polyphonic sound detection score."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from harken.events import Floats, Integers
from harken.metrics.intersection import Criteria

MOST_FALSE_PER_HOUR = 100.0


class Scenario(NamedTuple):
    criteria: Criteria
    cross_trigger_cost: float


SCENARIOS = {
    "psds1": Scenario(Criteria(0.7, 0.7), 0.0),
    "psds2": Scenario(Criteria(0.1, 0.1, 0.3), 0.5),
}
_OPERATING_POINTS = np.arange(1, 100, 2) / 100
_SAMPLED_RATES = 100


class Roc(NamedTuple):
    """A staircase: `heights[i]` holds from `rates[i]`, in false positives an hour, to the next rate."""

    rates: Floats
    heights: Floats

    def area(self) -> float:
        return (
            float(np.diff(self.rates, append=MOST_FALSE_PER_HOUR) @ self.heights)
            / MOST_FALSE_PER_HOUR
        )


def false_per_hour(
    false_alarms: Floats, cross_triggers: Floats, seconds: Floats, cross_trigger_cost: float
) -> Floats:
    rates = false_alarms / seconds
    if cross_trigger_cost:
        rates += cross_trigger_cost * np.maximum(
            cross_triggers, 0
        )  # Its sum can be left a hair below zero.
    return 3600 * rates


def corners(rates: Floats, hits: Floats, most: float) -> Integers:
    """The points that find more than any with a lower rate. Neither is monotonic, because detections merge."""
    allowed = np.flatnonzero(rates <= most)
    order = allowed[np.argsort(rates[allowed], kind="stable")]
    return order[np.diff(np.maximum.accumulate(hits[order]), prepend=-1) > 0]


def class_roc(rates: Floats, found: Floats) -> Roc:
    """The best share of a class's events that is found within each rate of false positives."""
    steps = corners(rates, found, MOST_FALSE_PER_HOUR)
    return Roc(rates[steps], found[steps])


def sampled_rocs(rates: Floats, hits: Floats) -> Floats:
    """Many staircases, one to a row, read at the middles of even steps up to the limit."""
    steps = (
        np.nan_to_num(rates * _SAMPLED_RATES / MOST_FALSE_PER_HOUR + 0.5, nan=0)
        .clip(0, _SAMPLED_RATES)
        .astype(int)
    )
    best = np.zeros((len(rates), _SAMPLED_RATES + 1), np.float32)
    np.maximum.at(best, (np.arange(len(rates))[:, None], steps), hits)
    return np.maximum.accumulate(best, axis=1)[:, :-1]


def operating_point_levels(scores: Floats) -> Floats:
    """Scores reduced to how many of the 50 fixed thresholds they exceed, so that a sweep meets only those."""
    # A guess from arithmetic, set right by one comparison: far quicker than a search.
    nearest = (scores * 50).clip(0, 49).astype(np.intp)
    levels = nearest + (scores > _OPERATING_POINTS[nearest])
    return np.where(levels > 0, levels, -np.inf)


def overall_roc(classes: Sequence[Roc]) -> Roc:
    """The mean over classes, less their standard deviation."""
    rates = np.unique(np.concatenate([roc.rates for roc in classes]))

    def heights() -> Iterable[Floats]:
        return (roc.heights[np.searchsorted(roc.rates, rates, side="right") - 1] for roc in classes)

    mean = sum(heights()) / len(classes)
    deviation = np.sqrt(sum((height - mean) ** 2 for height in heights()) / len(classes))
    return Roc(rates, np.maximum(0, mean - deviation))
