"""Arithmetic on spans of time, which are arrays of shape (spans, 2)."""

from collections.abc import Iterable

import numpy as np

from harken.compiling import compiled
from harken.events import Event, Floats, Integers

# Of two spans of one class, the weaker goes if more than this share of it lies in the stronger.
_MOST_SHARED = 0.3


def spans_of(events: Iterable[Event]) -> Floats:
    return np.array([(event.onset, event.offset) for event in events], float).reshape(-1, 2)


def lengths(spans: Floats) -> Floats:
    return spans[:, 1] - spans[:, 0]


def centres(spans: Floats) -> Floats:
    return (spans[:, 0] + spans[:, 1]) / 2


def cell_edges(spans: Floats, fractions: Floats) -> Floats:
    """(spans, fractions): the positions at these fractions of each span."""
    return spans[:, :1] + lengths(spans)[:, None] * fractions


def intersections(spans: Floats, others: Floats) -> Floats:
    """(spans, others): the length that each pair shares."""
    shared = np.minimum(spans[:, 1:], others[:, 1]) - np.maximum(spans[:, :1], others[:, 0])
    return np.maximum(shared, 0)


def overlaps(spans: Floats, others: Floats) -> Floats:
    """(spans, others): each pair's intersection as a share of its union."""
    shared = intersections(spans, others)
    return shared / (lengths(spans)[:, None] + lengths(others) - shared)


def best_overlap(spans: Floats, others: Floats) -> Floats:
    return overlaps(spans, others).max(axis=1, initial=0)


def strongest_apart(spans: Floats, scores: Floats, frames: int) -> Integers:
    """The indices, in time order, that non-maximum suppression keeps. Spans are in frames."""
    kept = np.flatnonzero(_suppress(spans, np.argsort(-scores, kind="stable"), frames))
    return kept[np.argsort(centres(spans[kept]), kind="stable")]


@compiled
def _suppress(spans: Floats, order: Integers, frames: int) -> Integers:
    taken = np.zeros(frames + 1, np.int8)
    kept = np.zeros(len(spans), np.int8)
    for index in order:
        first = min(max(round(spans[index, 0]), 0), frames)
        stop = min(max(round(spans[index, 1]), first + 1), frames + 1)
        shared = 0
        for frame in range(first, stop):
            shared += taken[frame]
        if shared <= _MOST_SHARED * (stop - first):
            kept[index] = 1
            for frame in range(first, stop):
                taken[frame] = 1
    return kept
