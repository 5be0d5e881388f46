"""What each frame holds above the background, and its mean over any stretch of time."""

import numpy as np

from harken.compiling import compiled
from harken.events import Floats
from harken.search.spectra import BANDS, Chunk

# Neighbouring bands form groups. The texture is measured for each group, in four directions.
GROUP_BANDS = 4
GROUPS = BANDS // GROUP_BANDS
DIRECTIONS = 4

# Levels are natural logarithms of power over the background. Noise alone reaches about this one.
NOISE_LEVEL = 0.15
# A level below this has no texture, which would be that of the noise.
_TEXTURE_LEVEL = 0.5

# The background is this quantile of each band's power, raised to lie above most of the noise.
_BACKGROUND_QUANTILE = 0.3
_BACKGROUND_GAIN = 1.5
_BACKGROUND_FRAMES = 1_500
# Whatever lies 60 dB below the loud frames is background, so that a codec's residue is no sound.
_DYNAMIC_RANGE = 1e-6
# Below the rounding noise of 24-bit samples.
_SILENCE = 1e-16


class Frames:
    """A chunk's features. Positions are in frames from its start."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self.count = len(chunk.powers)
        smooth = _smoothed(chunk.powers)
        block = max(_BACKGROUND_FRAMES, chunk.front_end.margin // 2)
        ratios = (smooth + chunk.powers) / (2 * _background(smooth, block))
        levels = np.log(np.maximum(ratios, 1))  # (frames, bands)
        self._level_sums, self._texture_sums = _running_sums(levels)
        self._pair_sums = (self._level_sums[:, ::2] + self._level_sums[:, 1::2]) / 2
        self._grids: dict[float, Floats] = {}

    def to_seconds(self, positions: Floats) -> Floats:
        return self.chunk.start + positions * self.chunk.front_end.frame_seconds

    def to_positions(self, seconds: Floats) -> Floats:
        return (seconds - self.chunk.start) / self.chunk.front_end.frame_seconds

    def levels(self, spans: Floats, groups: range) -> Floats:
        """Map (spans, 2) positions to (spans, bands) of mean levels."""
        return self._means(self._level_sums, spans, groups)[:, 0]

    def cells(self, edges: Floats, groups: range) -> Floats:
        """Map (spans, cells + 1) positions to (spans, cells, pairs of bands) of mean levels."""
        return self._means(self._pair_sums, edges, groups)

    def textures(self, spans: Floats, groups: range) -> Floats:
        """Map (spans, 2) positions to (spans, groups, directions) of the level's mean change."""
        means = self._means(self._texture_sums, spans, groups)
        return means.reshape(len(spans), len(groups), DIRECTIONS)

    def grid(self, cell: float) -> Floats:
        """(pairs of bands, cells) of what exceeds the noise, from two cells before the start."""
        if cell not in self._grids:
            edges = np.arange(-2 * cell, self.count + 3 * cell, cell)
            levels = self.cells(edges[None], range(GROUPS))[0]
            self._grids[cell] = np.ascontiguousarray(above_noise(levels).T)
        return self._grids[cell]

    @staticmethod
    def _means(sums: Floats, edges: Floats, groups: range) -> Floats:
        width = sums.shape[1] // GROUPS
        first = groups.start * width
        return _cell_means(sums, np.ascontiguousarray(edges), first, first + len(groups) * width)


def above_noise(levels: Floats) -> Floats:
    return np.maximum(levels - NOISE_LEVEL, 0)


def unit(vectors: Floats, softness: float = 1e-9) -> Floats:
    """Scale along the last axis to length one. A vector as faint as `softness` stays shorter."""
    return vectors / np.sqrt(np.vecdot(vectors, vectors) + softness)[..., None]


def _smoothed(powers: Floats) -> Floats:
    padded = np.concatenate([powers[:1], powers, powers[-1:]])
    return (padded[:-2] + padded[1:-1] + padded[2:]) / 3


def _background(powers: Floats, block: int) -> Floats:
    """Each band's steady power: measured in blocks of frames, and interpolated between them."""
    parts = np.array_split(powers, max(1, round(len(powers) / block)))
    steady = np.array([_steady_power(part) for part in parts])  # (blocks, bands)
    if len(parts) == 1:
        return steady
    places = (np.arange(len(powers)) + 0.5) * len(parts) / len(powers) - 0.5
    places = np.clip(places, 0, len(parts) - 1)
    before = np.minimum(places.astype(int), len(parts) - 2)
    share = (places - before).astype(np.float32)[:, None]
    return steady[before] * (1 - share) + steady[before + 1] * share


def _steady_power(powers: Floats) -> Floats:
    ranked = np.sort(powers[::2].T, axis=1)  # (bands, frames)
    steady = ranked[:, int(_BACKGROUND_QUANTILE * ranked.shape[1])] * _BACKGROUND_GAIN
    # A single click says little about the range, unless it is the only sound.
    loud = max(ranked[:, int(0.99 * ranked.shape[1])].max(), ranked[:, -1].max() / 100)
    return np.maximum(steady, max(loud * _DYNAMIC_RANGE, _SILENCE))


@compiled
def _running_sums(levels: Floats) -> tuple[Floats, Floats]:
    """The sums up to each frame of the levels, and of their change in each group and direction."""
    frames = len(levels)
    level_sums = np.zeros((frames + 1, BANDS))
    texture_sums = np.zeros((frames + 1, GROUPS * DIRECTIONS))
    clear = np.maximum(levels - np.float32(_TEXTURE_LEVEL), np.float32(0))
    for frame in range(frames):
        earlier = max(frame - 1, 0)
        later = min(frame + 1, frames - 1)
        for column in range(GROUPS * DIRECTIONS):
            texture_sums[frame + 1, column] = texture_sums[frame, column]
        for band in range(BANDS):
            level_sums[frame + 1, band] = level_sums[frame, band] + levels[frame, band]
            in_time = clear[later, band] - clear[earlier, band]
            in_frequency = clear[frame, min(band + 1, BANDS - 1)] - clear[frame, max(band - 1, 0)]
            column = band // GROUP_BANDS * DIRECTIONS
            scale = 0.5 / GROUP_BANDS  # A difference spans two steps.
            diagonal = scale / np.sqrt(2)
            texture_sums[frame + 1, column] += scale * abs(in_time)
            texture_sums[frame + 1, column + 1] += scale * abs(in_frequency)
            texture_sums[frame + 1, column + 2] += diagonal * abs(in_time + in_frequency)
            texture_sums[frame + 1, column + 3] += diagonal * abs(in_time - in_frequency)
    return level_sums, texture_sums


@compiled
def _cell_means(sums: Floats, edges: Floats, first: int, stop: int) -> Floats:
    """A cell has at least one frame. One that lies outside the chunk is zero."""
    frames = len(sums) - 1
    means = np.zeros((len(edges), edges.shape[1] - 1, stop - first), np.float32)
    for span in range(len(edges)):
        for cell in range(edges.shape[1] - 1):
            begin = round(edges[span, cell])
            end = min(max(round(edges[span, cell + 1]), begin + 1), frames)
            begin = max(begin, 0)
            if end <= begin:
                continue
            scale = 1 / (end - begin)
            upper = sums[end, first:stop]
            lower = sums[begin, first:stop]
            mean = means[span, cell]
            for column in range(len(mean)):
                mean[column] = (upper[column] - lower[column]) * scale
    return means
