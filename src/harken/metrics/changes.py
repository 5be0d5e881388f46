"""Counts as a function of the threshold, held as the changes that they go through while it falls."""

import itertools
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from harken.events import Floats, Integers

HITS, FALSE_ALARMS, CROSS_TRIGGERS = range(3)
_SORTED_AT_ONCE = 1 << 15


class Curve(NamedTuple):
    """Counts with every frame active whose score is at least `scores[i]`. Scores fall, from infinity."""

    scores: Floats
    hits: Floats
    false_alarms: Floats
    cross_triggers: Floats

    def at(self, thresholds: Floats) -> "Curve":
        """The counts for scores strictly above each threshold."""
        points = np.searchsorted(-self.scores, -thresholds) - 1
        return Curve(*(column[points] for column in self))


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

    def curve(self) -> Curve:
        """Equal scores switch on together, across clips too."""
        scores, amounts, bounds = self.scores, self.amounts, np.array([0, len(self.scores)])
        if len(scores) > 2 * _SORTED_AT_ONCE:
            # One sort of it all would wait on memory. Dealt into ranges first, each sort stays in the cache.
            ranges = min(len(scores) // _SORTED_AT_ONCE, 512)
            sample = np.sort(scores[:: len(scores) // (16 * ranges)])
            scores, amounts = np.empty_like(scores), np.empty_like(amounts)
            bounds = _deal(self.scores, self.amounts, np.unique(sample[16::16]), scores, amounts)
        rows = np.empty((4, len(scores) + 1))
        rows[:, 0], count = (np.inf, 0, 0, 0), 1
        for start, stop in reversed(list(itertools.pairwise(bounds))):
            count = _accumulate(scores[start:stop], amounts[start:stop], np.argsort(scores[start:stop]), rows, count)
        return Curve(*rows[:, :count])

    def by_clip(self, levels: Floats, clips: int) -> Floats:
        """(clips, levels, 3): each clip's counts with scores of at least each of the falling levels active."""
        active = np.flatnonzero(self.scores >= levels[-1])
        cells = self.clips[active] * len(levels) + np.searchsorted(-levels, -self.scores[active])
        sums = [np.bincount(cells, amounts, clips * len(levels)) for amounts in self.amounts.take(active, axis=0).T]
        return np.stack(sums, axis=-1, dtype=np.float32).reshape(clips, len(levels), 3).cumsum(axis=1)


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
def _deal(scores: Floats, amounts: Floats, splitters: Floats, dealt_scores: Floats, dealt_amounts: Floats) -> Integers:
    """Copy the rows, grouped by the range between splitters that they fall in, and return the groups' bounds."""
    homes, bounds = np.empty(len(scores), np.int16), np.zeros(len(splitters) + 2, np.int64)
    for row, score in enumerate(scores):
        homes[row] = first_above(splitters, 0, len(splitters), score)
        bounds[homes[row] + 1] += 1
    bounds = bounds.cumsum()
    free = bounds.copy()
    for row, home in enumerate(homes):
        dealt_scores[free[home]] = scores[row]
        for kind in range(3):
            dealt_amounts[free[home], kind] = amounts[row, kind]
        free[home] += 1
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
