"""Spectrograms for people to look at."""

import io

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from harken.audio import Samples
from harken.reporting.palette import SPECTROGRAM_COLOURS

# Values from 0 to 255.
Levels = NDArray[np.uint8]

_RANGE_DECIBELS = 70
_LEVELS_PER_DECIBEL = 255 / _RANGE_DECIBELS
# A recording that never gets this loud is drawn dark, and not as magnified noise.
_QUIETEST_PEAK_DECIBELS = -40
_SILENCE = 1e-7
# The share of a spectrogram that is taken for background, and drawn darkest.
_BACKGROUND_SHARE = 0.25
_LEAST_RANGE_DECIBELS = 35
# However little a recording holds, this share of its band is shown.
_LEAST_BAND_SHARE = 1 / 8


class Spectrogram:
    """Takes blocks of samples, and gives (rows, columns) levels, from low to high frequencies.

    Frequency rises with the square of the row, which leaves room for low sounds. A column holds the
    loudest of what it covers, so that a click stays visible however long the recording is.
    """

    def __init__(self, fft_size: int, hop: int, rows: int, most_columns: int) -> None:
        self._hop = hop
        self._most_columns = most_columns
        self._window = np.hanning(fft_size).astype(np.float32)
        heights = np.linspace(0, 1, rows, endpoint=False)
        self._first_bins = np.round(heights**2 * fft_size / 2).astype(int)
        self._spectra_per_column = 1
        # The padding puts each window's centre in the middle of its hop.
        self._waiting = np.zeros(max(0, fft_size - hop) // 2, np.float32)
        # Each is (columns, rows), in levels that are not yet shifted to lie from 0 to 255.
        self._blocks: list[NDArray[np.int16]] = []
        self._columns = 0

    @property
    def column_samples(self) -> int:
        return self._hop * self._spectra_per_column

    def feed(self, block: Samples) -> None:
        self._waiting = np.concatenate([self._waiting, block])
        columns = (len(self._waiting) - len(self._window)) // self.column_samples
        if columns > 0:
            self._add(columns)
        if self._columns > self._most_columns and self._columns % 2 == 0:
            self._halve()

    def finish(self) -> Levels:
        self.feed(np.zeros(len(self._window) + 2 * self.column_samples, np.float32))
        levels = np.concatenate(self._blocks).T
        peak = max(int(levels.max()), round(_QUIETEST_PEAK_DECIBELS * _LEVELS_PER_DECIBEL))
        return (levels + (255 - peak)).clip(0, 255).astype(np.uint8, order="C")

    def _add(self, columns: int) -> None:
        used = columns * self.column_samples
        frames = sliding_window_view(self._waiting, len(self._window))[: used : self._hop]
        spectra = np.abs(np.fft.rfft(frames * self._window))  # (frames, bins)
        by_column = spectra.reshape(columns, self._spectra_per_column, -1).max(axis=1)
        by_row = np.maximum.reduceat(by_column, self._first_bins, axis=1)  # (columns, rows)
        decibels = 20 * np.log10(by_row + _SILENCE)
        self._blocks.append(np.round(decibels * _LEVELS_PER_DECIBEL).astype(np.int16))
        self._waiting = self._waiting[used:]
        self._columns += columns

    def _halve(self) -> None:
        pairs = np.concatenate(self._blocks).reshape(-1, 2, len(self._first_bins))
        self._blocks = [pairs.max(axis=1)]
        self._spectra_per_column *= 2
        self._columns //= 2


def sharpened(levels: Levels) -> Levels:
    """Spend the colours on what stands out from the background.

    Each frequency loses half of its usual level, or a rumble would outshine every bird.
    """
    usual = np.median(levels, axis=1, keepdims=True)
    levels = levels - np.minimum(levels, (usual / 2).astype(np.uint8))
    counts = np.bincount(levels[::4, ::4].ravel(), minlength=256)
    background = int(counts.cumsum().searchsorted(_BACKGROUND_SHARE * counts.sum()))
    spread = max(int(levels.max()) - background, _LEAST_RANGE_DECIBELS * _LEVELS_PER_DECIBEL)
    new_levels = np.interp(np.arange(256), (background, background + spread), (0, 255))
    return new_levels.astype(np.uint8)[levels]


def without_empty_top(levels: Levels, highest_frequency: float) -> tuple[Levels, float]:
    """Drop the octaves that hold nothing, as those of a file that was resampled upwards do."""
    rows = len(levels)
    filled = np.flatnonzero(levels.any(axis=1))
    used_share = (filled[-1] / rows) ** 2 if len(filled) else 1.0
    share = 1.0
    while share / 2 >= max(used_share, _LEAST_BAND_SHARE):
        share /= 2
    kept = round(rows * share**0.5)
    return levels[:kept], highest_frequency * (kept / rows) ** 2


def jpeg(levels: Levels, quality: int = 75) -> bytes:
    """A spectrogram in colour, with its highest frequency at the top."""
    image = Image.fromarray(levels[::-1])
    image.putpalette(SPECTROGRAM_COLOURS.tobytes())
    file = io.BytesIO()
    image.convert("RGB").save(file, "JPEG", quality=quality)
    return file.getvalue()


def thinned(levels: Levels, columns: int) -> tuple[Levels, int]:
    """Leave under twice `columns` along the last axis, each the highest of a group.

    Also returns the size of a group.
    """
    length = levels.shape[-1]
    size = max(1, length // columns)
    return np.maximum.reduceat(levels, np.arange(0, length, size), axis=-1), size
