"""A class's mean shape, which proposes the spans that are worth a closer look."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from harken.compiling import compiled
from harken.events import Band, Floats
from harken.search.description import describe
from harken.search.frames import GROUP_BANDS, Frames, above_noise, unit
from harken.search.spans import cell_edges, centres

# A template has four cells across a sound, and one on each side.
_CELLS = 4
_CELL_EDGES = np.arange(-1, _CELLS + 2) / _CELLS
# Any sound between two quieter stretches.
_BUMP = np.array([-1, 0.8, 1, 1, 0.8, -1])
_PAIRS_PER_GROUP = GROUP_BANDS // 2

# Lengths are tried in steps of half an octave, from this much below the shortest mark to this much
# above the longest, but never further than the last factor from the usual length.
_SHORTER = 2
_LONGER = 2.5
_FURTHEST = 5
_SHORTEST_FRAMES = 4

_LEAST_CORRELATION = 0.25
# The proposals in the time of one sound: for all classes together, and the bounds for each. The
# more classes there are, the less of the audio each can fill.
_PROPOSALS_IN_ALL = 16
_PROPOSALS_PER_CLASS = (1, 3)


@dataclass(frozen=True, eq=False)
class Pattern:
    label: str
    # Its marks' frequency bounds, if they have any.
    band: Band | None
    # The groups of bands that are listened to.
    groups: range
    # In frames: the marks' median length, and the lengths that are tried.
    usual_length: float
    tried_lengths: tuple[float, ...]
    template: Floats  # (cells, pairs of bands)
    proposals_per_length: float

    @classmethod
    def fit(
        cls,
        label: str,
        band: Band | None,
        groups: range,
        lengths: Floats,
        shapes: Sequence[Floats],
        classes: int,
    ) -> Self:
        """From the lengths of the marks in frames, and the `coarse_shapes` of some of them."""
        usual = float(np.median(lengths))
        shortest = max(lengths.min() / _SHORTER, usual / _FURTHEST, _SHORTEST_FRAMES)
        longest = max(min(lengths.max() * _LONGER, usual * _FURTHEST), shortest)
        # All classes take their lengths from one series, so that they can share the cells.
        steps = range(round(2 * math.log2(shortest)), round(2 * math.log2(longest)) + 1)
        tried = tuple(2 ** (step / 2) for step in steps)
        template = _template(np.concatenate(shapes))
        proposals = float(np.clip(_PROPOSALS_IN_ALL / classes, *_PROPOSALS_PER_CLASS))
        return cls(label, band, groups, usual, tried, template, proposals)

    def propose(self, frames: Frames) -> tuple[Floats, Floats]:
        """The spans at which the template fits best, and its correlation with each."""
        first_pair = self.groups.start * _PAIRS_PER_GROUP
        found = []
        for length in self.tried_lengths:
            grid = frames.grid(length / _CELLS)
            found.append(
                _correlation_peaks(grid, self.template, first_pair, length, _LEAST_CORRELATION)
            )
        table = np.concatenate(found)
        middles = centres(table)
        table = table[(middles > 0) & (middles < frames.count)]
        most = math.ceil(self.proposals_per_length * (frames.count / self.usual_length + 2))
        table = table[np.argsort(-table[:, 2], kind="stable")[:most]]
        return np.ascontiguousarray(table[:, :2]), table[:, 2]

    def describe(self, frames: Frames, spans: Floats) -> Floats:
        return describe(frames, spans, self.groups, self.usual_length)

    def shares_band_with(self, other: "Pattern") -> bool:
        """Whether one sound could be taken for either class."""
        if self.band is None or other.band is None:
            return True
        return self.band.low < other.band.high and other.band.low < self.band.high


def coarse_shapes(frames: Frames, spans: Floats, groups: range) -> Floats:
    """(spans, cells, pairs of bands), as a template has them."""
    return above_noise(frames.cells(cell_edges(spans, _CELL_EDGES), groups))


def _template(shapes: Floats) -> Floats:
    # Less most of its mean over time, so that the template prefers a sound that starts and ends.
    shapes = shapes - 0.6 * shapes.mean(axis=1, keepdims=True)
    mean = unit(unit(shapes.reshape(len(shapes), -1)).mean(axis=0)).reshape(shapes.shape[1:])
    # A blurred bump is added for sounds of the class that have another tune.
    spectrum = np.maximum(mean[1:-1].mean(axis=0), 0)
    blurred = np.convolve(np.pad(spectrum, 2, "edge"), [1, 2, 3, 2, 1], "valid")
    bump = unit(np.outer(_BUMP, blurred).ravel())
    return unit(mean.ravel() + 0.5 * bump).reshape(mean.shape).astype(np.float32)


@compiled
def _correlation_peaks(
    grid: Floats, template: Floats, first_pair: int, length: float, least: float
) -> Floats:
    """(peaks, 3): the onset, the offset and the correlation, wherever that exceeds `least`."""
    cells, pairs = template.shape
    places = grid.shape[1] - cells + 1
    # The energy starts at that of noise, which would otherwise fit as well as any sound.
    energies = np.full(places, 0.5, np.float32)
    products = np.zeros(places, np.float32)
    for pair in range(pairs):
        for cell in range(cells):
            levels = grid[first_pair + pair, cell:]
            weight = template[cell, pair]
            for place in range(places):
                products[place] += levels[place] * weight
                energies[place] += levels[place] * levels[place]
    correlations = products / np.sqrt(energies)

    peaks = np.empty((places, 3))
    count = 0
    for place in range(1, places - 1):
        before, here, after = correlations[place - 1], correlations[place], correlations[place + 1]
        if here > before and here >= after and here > least:
            # The top of the parabola through the three.
            top = place + 0.5 * (before - after) / ((before - here) + (after - here))
            # The grid starts two cells early, and the sound one cell into the template.
            peaks[count, 0] = (top - 1) * length / _CELLS
            peaks[count, 1] = peaks[count, 0] + length
            peaks[count, 2] = here
            count += 1
    return peaks[:count]
