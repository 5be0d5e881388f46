"""Moving a span's onset and offset to where the sound looks as it does at the marks' edges."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harken.events import Floats
from harken.search.frames import Frames, above_noise, unit
from harken.search.patterns import Pattern
from harken.search.spans import lengths

# An edge is seen through this many cells on each side, and moves by at most so many.
_SIDE = 6
_MOST_STEPS = 8
_CELLS_PER_LENGTH = 24
# What the longest move costs in correlation, so that an edge that is not plain stays.
_MOVE_COST = 0.1


@dataclass(frozen=True, eq=False)
class EdgeTemplates:
    onset: Floats  # (cells * pairs of bands,)
    offset: Floats

    @classmethod
    def fit(cls, patches: Sequence[Floats]) -> Self:
        """From the `edge_patches` of marks."""
        onset, offset = np.concatenate(patches).mean(axis=0)
        return cls(unit(onset), unit(offset))

    def refine(self, frames: Frames, spans: Floats, pattern: Pattern) -> Floats:
        cell = _cell(spans, pattern)
        steps = np.arange(-_MOST_STEPS, _MOST_STEPS + 1)
        costs = _MOVE_COST * (steps / _MOST_STEPS) ** 2
        moved = spans.copy()
        for side, template in enumerate((self.onset, self.offset)):
            patches = _patches(frames, spans[:, side], cell, pattern, _MOST_STEPS)
            moved[:, side] += steps[np.argmax(patches @ template - costs, axis=1)] * cell
        return moved


def edge_patches(frames: Frames, spans: Floats, pattern: Pattern) -> Floats:
    """(spans, 2, cells * pairs of bands): the sound around each onset and offset."""
    cell = _cell(spans, pattern)
    sides = [_patches(frames, spans[:, side], cell, pattern, 0) for side in range(2)]
    return np.concatenate(sides, axis=1)


def _cell(spans: Floats, pattern: Pattern) -> Floats:
    return lengths(spans) / _CELLS_PER_LENGTH


def _patches(frames: Frames, places: Floats, cell: Floats, pattern: Pattern, steps: int) -> Floats:
    """(places, moves, cells * pairs of bands), for each move of up to `steps` cells."""
    reach = _SIDE + steps
    edges = places[:, None] + cell[:, None] * np.arange(-reach, reach + 1)
    sound = above_noise(frames.levels(edges, pattern.groups, merged=2))
    patches = sliding_window_view(sound, 2 * _SIDE, axis=1)  # (places, moves, pairs, cells)
    changes = patches - patches.mean(axis=3, keepdims=True)
    return unit(changes.reshape(*changes.shape[:2], sound.shape[2] * 2 * _SIDE), 0.5)
