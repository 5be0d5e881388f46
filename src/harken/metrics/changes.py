"""Counts as a function of the threshold, held as the changes that they go through while it falls."""

import itertools
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from harken.events import Floats, Integers

HITS, FALSE_ALARMS = 0, 1
_SORTED_AT_ONCE = 1 << 15


class Curve(NamedTuple):
    """Counts with every frame active whose score is at least `scores[i]`. Scores fall, from infinity."""

    scores: Floats
    hits: Floats
    false_alarms: Floats
    cross_triggers: Floats


class Changes(NamedTuple):
    """Each row says: once the threshold is below this score, this clip's counts are so much higher."""

    scores: Floats
    amounts: Floats  # (changes, 3): hits, false alarms, cross-triggers
    clips: Integers

    def only(self, clips: NDArray[np.bool_]) -> "Changes":
        if clips.all():
            return self
        kept = np.flatnonzero(clips[self.clips])
        return Changes(self.scores[kept], self.amounts.take(kept, axis=0), self.clips[kept])

    def at(self, threshold: float) -> Floats:
        return self.amounts[self.scores > threshold].sum(axis=0)

    def curve(self, most_false_alarms: float = np.inf) -> Curve:
        """Equal scores switch on together, across clips too. Points with more false alarms may be left out."""
        scores, amounts, bounds = self.scores, self.amounts, np.array([0, len(self.scores)])
        if len(scores) > 2 * _SORTED_AT_ONCE:
            # One sort of it all would wait on memory. Dealt into ranges first, each sort stays in the cache.
            ranges = int(np.clip(len(scores) // _SORTED_AT_ONCE, 64, 512))
            sample = np.sort(scores[:: len(scores) // (16 * ranges)])
            scores, amounts = np.empty_like(scores), np.empty_like(amounts)
            bounds = _deal(
                self.scores,
                self.amounts,
                np.unique(sample[16::16]),
                most_false_alarms,
                scores,
                amounts,
            )
        rows = np.empty((4, bounds[-1] + 1))
        rows[:, 0], count = (np.inf, 0, 0, 0), 1
        for start, stop in reversed(list(itertools.pairwise(bounds))):
            count = _accumulate(
                scores[start:stop], amounts[start:stop], np.argsort(scores[start:stop]), rows, count
            )
        return Curve(*rows[:, :count])

    def by_clip(self, levels: Floats, clips: int) -> Floats:
        """(clips, levels, 3): each clip's counts with scores of at least each of the falling levels active."""
        active = np.flatnonzero(self.scores >= levels[-1])
        cells = self.clips[active] * len(levels) + np.searchsorted(-levels, -self.scores[active])
        sums = [
            np.bincount(cells, amounts, clips * len(levels))
            for amounts in self.amounts.take(active, axis=0).T
        ]
        return (
            np.stack(sums, axis=-1, dtype=np.float32).reshape(clips, len(levels), 3).cumsum(axis=1)
        )


@njit(cache=True, nogil=True, inline="always")
def first_above(values: Floats | Integers, low: int, high: int, limit: float) -> int:
    """The first index in [low, high) whose sorted value is above the limit, or `high`."""
    size = high - low
    while size > 1:  # Written so that it compiles without branches.
        half = size >> 1
        low += half * (values[low + half - 1] <= limit)
        size -= half
    return low + (size > 0 and values[low] <= limit)


@njit(cache=True, nogil=True)
def _deal(
    scores: Floats,
    amounts: Floats,
    splitters: Floats,
    most_false: float,
    dealt_scores: Floats,
    dealt_amounts: Floats,
) -> Integers:
    """Copy the rows, grouped by the range between splitters that they fall in, and return the groups' bounds.

    A range in which the false alarms cannot come down to `most_false` is summed into one row.
    """
    homes, sizes = np.empty(len(scores), np.int16), np.zeros(len(splitters) + 1, np.int64)
    net, falls = np.zeros(len(sizes)), np.zeros(len(sizes))
    for row, score in enumerate(scores):
        homes[row] = home = first_above(splitters, 0, len(splitters), score)
        sizes[home] += 1
        net[home] += amounts[row, FALSE_ALARMS]
        falls[home] += min(0.0, amounts[row, FALSE_ALARMS])
    summed = (net.sum() - net.cumsum() + falls > most_false) & (sizes > 0)
    bounds = np.zeros(len(sizes) + 1, np.int64)
    bounds[1:] = np.where(summed, 1, sizes).cumsum()
    dealt_amounts[: bounds[-1]] = 0
    free = bounds.copy()
    for row in range(len(homes)):
        home = homes[row]
        dealt_scores[free[home]] = scores[row]
        for kind in range(3):
            dealt_amounts[free[home], kind] += amounts[row, kind]
        free[home] += not summed[home]
    return bounds


@njit(cache=True, nogil=True)
def _accumulate(scores: Floats, amounts: Floats, rising: Integers, rows: Floats, count: int) -> int:
    """Extend the curve in the first `count` columns of `rows` by lower scores, and return its new length."""
    for row in rising[::-1]:
        if scores[row] == -np.inf:
            break
        before = count - 1
        count += scores[row] < rows[0, before]
        rows[0, count - 1] = scores[row]
        for kind in range(3):
            rows[kind + 1, count - 1] = rows[kind + 1, before] + amounts[row, kind]
    return count
