"""Moving a span's onset and offset to where the sound looks as it does at the marks' edges."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harken.events import Floats
from harken.search.frames import Frames, above_noise, unit
from harken.search.spans import lengths

_CELLS_PER_LENGTH = 24
# An edge is seen through this many cells on each side, and moves by up to so many.
_SIDE = 6
_FURTHEST = 8
_MOVES = np.arange(-_FURTHEST, _FURTHEST + 1)
# What the longest move costs in correlation, where the marks' edges agree.
_MOVE_COST = 0.1


@dataclass(frozen=True, eq=False)
class EdgeTemplates:
    templates: Floats  # (onset and offset, features)
    costs: Floats  # (onset and offset, moves)

    @classmethod
    def fit(cls, patches: Floats) -> Self:
        """From the marks' `edge_patches`."""
        marked = patches[:, :, _FURTHEST]  # (marks, onset and offset, features)
        total = marked.sum(axis=0)
        # If the other marks would move a mark's edge far, the class has no plain edge to go by.
        variances = np.zeros(2)
        if len(marked) > 1:
            fits = np.einsum("semf,sef->sem", patches, total - marked)
            variances = np.mean(_MOVES[fits.argmax(axis=2)] ** 2, axis=0)
        costs = _MOVE_COST * np.outer(1 + variances, (_MOVES / _FURTHEST) ** 2)
        return cls(unit(total), costs)

    def refine(self, frames: Frames, spans: Floats, groups: range) -> Floats:
        fits = np.einsum("semf,ef->sem", edge_patches(frames, spans, groups), self.templates)
        moves = _MOVES[np.argmax(fits - self.costs, axis=2)]
        return spans + moves * lengths(spans)[:, None] / _CELLS_PER_LENGTH


def edge_patches(frames: Frames, spans: Floats, groups: range) -> Floats:
    """(spans, onset and offset, moves, features): how the sound changes around each moved edge."""
    cells = np.repeat(lengths(spans) / _CELLS_PER_LENGTH, 2)[:, None]
    reach = _SIDE + _FURTHEST
    edges = spans.reshape(-1, 1) + cells * np.arange(-reach, reach + 1)
    sound = above_noise(frames.cells(edges, groups))
    windows = sliding_window_view(sound, 2 * _SIDE, axis=1)  # (edges, moves, pairs of bands, cells)
    changes = np.ascontiguousarray(windows.swapaxes(2, 3))
    changes -= changes.mean(axis=2, keepdims=True)
    return unit(changes.reshape(len(spans), 2, len(_MOVES), -1), 0.5)
