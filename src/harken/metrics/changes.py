"""Counts at every threshold, held as the changes that they go through while the threshold falls."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harken.compiling import compiled_in_place
from harken.events import Floats, Integers

Flags = NDArray[np.bool_]

# The columns of `Changes.amounts`.
HITS = 0
FALSE_ALARMS = 1
CROSS_TRIGGERS = 2
COUNTS = 3

# So many rows, of 32 bytes each, fit in a processor's second-level cache.
_ROWS_PER_BUCKET = 1 << 15
_FEWEST_BUCKETS = 64
_MOST_BUCKETS = 128
_SAMPLES_PER_BUCKET = 16


class Curve(NamedTuple):
    """Point `i` has the counts with every frame active whose score is at least `scores[i]`.

    The scores fall, from infinity.
    """

    scores: Floats
    hits: Floats
    false_alarms: Floats
    cross_triggers: Floats


class Changes(NamedTuple):
    """Each row says: once the threshold is below this score, this clip's counts rise by so much."""

    scores: Floats  # (changes,)
    amounts: Floats  # (changes, COUNTS)
    clips: Integers  # (changes,)

    @staticmethod
    def join(parts: Sequence["Changes"]) -> "Changes":
        return Changes(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def only(self, clips: Flags) -> "Changes":
        """The changes in the flagged clips."""
        return self if clips.all() else self.take(np.flatnonzero(clips[self.clips]))

    def take(self, rows: Integers) -> "Changes":
        return Changes(self.scores[rows], self.amounts.take(rows, axis=0), self.clips[rows])

    def at(self, threshold: float) -> Floats:
        """The counts at one threshold."""
        return self.amounts[self.scores > threshold].sum(axis=0)

    def curve(self) -> Curve:
        """The counts at each distinct score."""
        return curve_of([self])

    def by_clip(self, levels: Floats, clips: int) -> Floats:
        """(clips, levels, COUNTS): the counts where scores of at least each level are active.

        The levels must fall.
        """
        active = np.flatnonzero(self.scores >= levels[-1])
        first_level = np.searchsorted(-levels, -self.scores[active])
        cells = self.clips[active] * len(levels) + first_level
        sums = [
            np.bincount(cells, amounts, clips * len(levels))
            for amounts in self.amounts.take(active, axis=0).T
        ]
        steps = np.stack(sums, axis=-1, dtype=np.float32).reshape(clips, len(levels), COUNTS)
        return steps.cumsum(axis=1)


def curve_of(parts: Sequence[Changes], most_false_alarms: float = np.inf) -> Curve:
    """The counts of all parts together. Points with more false alarms may be left out."""
    scores, amounts, bounds = _in_buckets(parts, most_false_alarms)
    points = np.empty((1 + COUNTS, len(scores) + 1))
    points[:, 0] = (np.inf, 0, 0, 0)
    length = 1
    for start, stop in reversed(list(itertools.pairwise(bounds))):
        rising = np.argsort(scores[start:stop])
        length = _extend_curve(points, length, scores[start:stop], amounts[start:stop], rising)
    return Curve(*points[:, :length])


def changes_from(parts: Sequence[Changes], score: float) -> Changes:
    """The changes at this score and above, which are mostly few."""
    return Changes.join([part.take(np.flatnonzero(part.scores >= score)) for part in parts])


def _in_buckets(
    parts: Sequence[Changes], most_false_alarms: float
) -> tuple[Floats, Floats, Integers]:
    """The scores and amounts, grouped into rising ranges of scores, and the groups' bounds.

    One sort of all rows would wait on memory, while each bucket's sort stays in the cache. A
    bucket in which the false alarms cannot come down to the limit is summed into one row.
    """
    rows = sum(len(part.scores) for part in parts)
    if rows <= 2 * _ROWS_PER_BUCKET:
        joined = Changes.join(parts)
        return joined.scores, joined.amounts, np.array([0, rows])
    count = np.clip(rows // _ROWS_PER_BUCKET, _FEWEST_BUCKETS, _MOST_BUCKETS)
    step = rows // (_SAMPLES_PER_BUCKET * count)
    sample = np.sort(np.concatenate([part.scores[::step] for part in parts]))
    spacing = len(sample) // count
    splitters = np.unique(sample[spacing::spacing])

    buckets = [np.empty(len(part.scores), np.int16) for part in parts]
    totals = np.zeros((3, len(splitters) + 1))
    for part, own in zip(parts, buckets, strict=True):
        _assign_buckets(part.scores, part.amounts, splitters, own, totals)
    sizes, net_change, all_falls = totals
    false_alarms_before = net_change.sum() - net_change.cumsum()
    summed = (false_alarms_before + all_falls > most_false_alarms) & (sizes > 0)
    bounds = np.append(0, np.where(summed, 1, sizes).cumsum()).astype(np.int64)

    scores = np.empty(bounds[-1])
    amounts = np.zeros((bounds[-1], COUNTS))
    next_free = bounds.copy()
    for part, own in zip(parts, buckets, strict=True):
        _fill_buckets(part.scores, part.amounts, own, summed, next_free, scores, amounts)
    return scores, amounts, bounds


@compiled_in_place
def first_above(values: Floats, low: Any, high: int, limit: float) -> int:
    """The first index in [low, high) whose sorted value is above the limit, or else `high`."""
    size = high - low
    while size > 1:  # A binary search that compiles without branches.
        half = size >> 1
        low += half * (values[low + half - 1] <= limit)
        size -= half
    if size > 0:
        low += values[low] <= limit
    return int(low)


@compiled_in_place
def _assign_buckets(
    scores: Floats, amounts: Floats, splitters: Floats, buckets: Integers, totals: Floats
) -> None:
    """Note each row's bucket. Total each bucket's rows, false alarms, and falls in false alarms."""
    for row in range(len(scores)):
        score = scores[row]
        bucket = 0
        for index in range(len(splitters)):  # In vector instructions, this beats a binary search.
            bucket += splitters[index] <= score
        buckets[row] = bucket
        totals[0, bucket] += 1
        totals[1, bucket] += amounts[row, FALSE_ALARMS]
        totals[2, bucket] += min(0.0, amounts[row, FALSE_ALARMS])


@compiled_in_place
def _fill_buckets(
    scores: Floats,
    amounts: Floats,
    buckets: Integers,
    summed: Flags,
    next_free: Integers,
    new_scores: Floats,
    new_amounts: Floats,
) -> None:
    for row in range(len(scores)):
        bucket = buckets[row]
        new_row = next_free[bucket]
        new_scores[new_row] = scores[row]
        for count in range(COUNTS):
            new_amounts[new_row, count] += amounts[row, count]
        if not summed[bucket]:
            next_free[bucket] += 1


@compiled_in_place
def _extend_curve(
    points: Floats, length: int, scores: Floats, amounts: Floats, rising: Integers
) -> int:
    """Add lower scores to the curve in the first `length` columns, and return its new length."""
    for position in range(len(rising) - 1, -1, -1):
        row = rising[position]
        if scores[row] == -np.inf:  # Such a frame is never active.
            break
        previous = length - 1
        # Equal scores switch on together, so they share a point.
        length += scores[row] < points[0, previous]
        points[0, length - 1] = scores[row]
        for count in range(COUNTS):
            points[1 + count, length - 1] = points[1 + count, previous] + amounts[row, count]
    return length
