"""Whole sounds from a network's onset and offset scores, over a stream of frames.

Each likely onset is paired with the likely offsets after it. The best pairs that do not overlap
become sounds, and all of a sound's frames get its one confidence. So sounds that touch stay apart,
and a threshold keeps or drops a sound without moving its ends.

Frames are settled in fixed blocks, each seen with a margin on both sides. The result is therefore
the same however the stream arrives.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harken.events import Floats, Integers

NO_EDGE_SCORES = "the method `edges` needs a model that scores onsets and offsets"

# No sound is looked for where its mean frame score would be below this.
_FAINTEST_SOUND = 0.01
# An onset is paired with the next few offsets above each of these scores. The lowest is also the
# faintest edge that counts.
_EDGE_LEVELS = (0.01, 0.05, 0.2)
_OFFSETS_PER_LEVEL = 3
# An edge is the highest score within this many frames.
_EDGE_FRAMES = 3
# A sound that fades in and out may have no edge scores, so its frame score stands in for them.
_CROSSED_LEVELS = (0.1, 0.5)
_CROSSING_SCORE = 0.015
# A sound that is cut off by the start or the end has an edge there, of this share of its score.
_CUT_OFF_SHARE = 0.5
# Neighbours' edges are a little uncertain, so this share of a sound may lie on better ones.
_MOST_OVERLAP = 0.15
_BLOCK_IN_MARGINS = 2


class EdgePairing:
    """Gives each frame the confidence of the sound that it is in, or zero."""

    def __init__(self, margin: int) -> None:
        """A sound of up to `margin` frames is always seen whole."""
        self._margin = margin
        self._block = _BLOCK_IN_MARGINS * margin
        # (classes, 3, frames), from one margin before the first frame that is not settled.
        self._held: Floats | None = None

    def feed(self, frames: Floats, last: bool) -> Floats:
        """Take the next (frames, 3, classes), and return the (frames, classes) that are settled."""
        margin = self._margin
        block = self._block
        classes = frames.shape[-1]
        if self._held is None:
            self._held = np.zeros((classes, 3, margin), np.float32)
        parts = [self._held, frames.T]
        waiting = self._held.shape[-1] - margin + len(frames)
        settled = max(0, waiting - margin) // block * block
        if last:
            settled = waiting
            parts.append(np.zeros((classes, 3, -waiting % block + margin), np.float32))
        held = np.concatenate(parts, axis=-1, dtype=np.float32)
        self._held = held[..., settled:]
        if settled == 0:
            return np.empty((0, classes), np.float32)

        # (classes, 3, blocks, frames of a block and its margins)
        views = sliding_window_view(held, block + 2 * margin, axis=-1)[:, :, ::block]
        peaks = views[:, 0, :, margin:-margin].max(axis=-1)
        busy_classes, busy_blocks = np.nonzero(peaks > _FAINTEST_SOUND)
        painted = np.zeros((*peaks.shape, block), np.float32)
        if len(busy_classes):
            rows = _paint(views[busy_classes, :, busy_blocks])
            painted[busy_classes, busy_blocks] = rows[:, margin:-margin]
        return painted.reshape(classes, -1)[:, :settled].T


class _Edges(NamedTuple):
    """Onsets or offsets. Places lie between frames, and count on through all rows."""

    places: Integers
    scores: Floats
    # For each place: the summed log of the chance that its row's edges up to there are all false.
    doubts: Floats


def _paint(rows: Floats) -> Floats:
    """Map (rows, 3, frames) to (rows, frames), with each row on its own."""
    count, _, frames = rows.shape
    width = frames + 1
    activity = np.pad(rows[:, 0], ((0, 0), (1, 1)))
    before = activity[:, :-1]
    after = activity[:, 1:]
    onsets = _find_edges(rows[:, 1], before, after)
    offsets = _find_edges(rows[:, 2], after, before)

    first, second = _pairs(onsets, offsets, width)
    starts = onsets.places[first]
    stops = offsets.places[second]
    sums = before.cumsum(axis=1, dtype=np.float64).ravel()
    means = (sums[stops] - sums[starts]) / (stops - starts)
    # The chance that these two edges are true, and that none between them is. An edge of the
    # other kind that is close to one of them belongs to a neighbour.
    inner_starts = np.minimum(starts + _EDGE_FRAMES, stops - 1)
    inner_stops = np.maximum(stops - _EDGE_FRAMES - 1, starts)
    doubts = onsets.doubts[inner_stops] - onsets.doubts[starts]
    doubts += offsets.doubts[stops - 1] - offsets.doubts[inner_starts]
    fits = np.sqrt(onsets.scores[first] * offsets.scores[second] * np.exp(doubts))

    likely = np.flatnonzero(means > _FAINTEST_SOUND)
    ranked = likely[np.argsort(-(means * fits)[likely], kind="stable")]
    painted = _fill(starts[ranked], stops[ranked], fits[ranked], sums)
    return painted.reshape(count, width)[:, :frames]


def _find_edges(scores: Floats, outside: Floats, inside: Floats) -> _Edges:
    """The peaks of (rows, frames) scores. The frame scores are those on either side of a place."""
    padded = np.pad(scores, ((0, 0), (1, 1)))
    between = (padded[:, :-1] + padded[:, 1:]) / 2  # (rows, frames + 1)
    between = np.maximum(between, _CUT_OFF_SHARE * inside * (outside == 0))
    for level in _CROSSED_LEVELS:
        crosses = (outside <= level) & (inside > level)
        between[crosses] = np.maximum(between[crosses], _CROSSING_SCORE)

    is_peak = between > _EDGE_LEVELS[0]
    for shift in range(1, _EDGE_FRAMES + 1):
        is_peak[:, shift:] &= between[:, shift:] >= between[:, :-shift]
        is_peak[:, :-shift] &= between[:, :-shift] > between[:, shift:]
    places = np.flatnonzero(is_peak)
    peaks = between.ravel()[places].clip(max=1 - 1e-4)
    doubts = np.zeros(between.shape, np.float32)
    doubts.ravel()[places] = np.log1p(-peaks)
    return _Edges(places, peaks, doubts.cumsum(axis=1).ravel())


def _pairs(onsets: _Edges, offsets: _Edges, width: int) -> tuple[Integers, Integers]:
    """The indices of onsets, and of offsets in the same row that could go with them."""
    pairs = []
    for level in _EDGE_LEVELS:
        strong = np.flatnonzero(offsets.scores > level)
        following = np.searchsorted(offsets.places[strong], onsets.places, side="right")
        ranks = following[:, None] + np.arange(_OFFSETS_PER_LEVEL)
        exists = ranks < len(strong)
        first = np.nonzero(exists)[0]
        second = strong[ranks[exists]]
        same_row = onsets.places[first] // width == offsets.places[second] // width
        pairs.append((first * len(offsets.places) + second)[same_row])
    return np.divmod(np.unique(np.concatenate(pairs)), max(1, len(offsets.places)))


def _fill(starts: Integers, stops: Integers, fits: Floats, sums: Floats) -> Floats:
    """Paint spans in order of merit. Each gives way to better ones, or is dropped.

    `sums` has the total of a row's frame scores up to each place.
    """
    painted = np.zeros(len(sums), np.float32)
    taken = bytearray(len(sums))
    for start, stop, fit in zip(starts.tolist(), stops.tolist(), fits.tolist(), strict=True):
        first = taken.find(0, start, stop)
        if first < 0:
            continue
        end = taken.find(1, first, stop)
        end = stop if end < 0 else end
        if end - first + 1 < (1 - _MOST_OVERLAP) * (stop - start):
            continue
        # Of what is left, or the pause between two sounds would borrow their scores.
        mean = (sums[end] - sums[first]) / (end - first)
        if mean <= _FAINTEST_SOUND:
            continue
        painted[first:end] = math.sqrt(mean * fit)
        # With a frame on either side, which stays empty and so keeps two sounds apart.
        before = max(0, first - 1)
        taken[before : end + 1] = b"\1" * (end + 1 - before)
    return painted
