"""From several channels to one."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from harken.audio.problems import Problems
from harken.audio.samples import Pieces, Samples

# Polarity is judged in cells of about this length, counted from the start, so that the result
# does not depend on the pieces that the audio arrives in.
_CELL_SECONDS = 0.1
# A mix cancels if it has less than this share of the power that unrelated channels would give it.
_CANCELLING = 0.25
# Microphones that stand apart also oppose each other, but only at some frequencies. A channel is
# inverted if it opposes in several octaves, from about 80 Hz up, and agrees in none.
_LOWEST_BIN = 8
_OPPOSING_CORRELATION = -0.8
_AGREEING_CORRELATION = 0.5
_FEWEST_OCTAVES = 3
# A pure tone fills one octave only, so it must oppose all but exactly.
_EXACT_CORRELATION = -0.999


def mix(pieces: Pieces, channel: int | None, problems: Problems) -> Pieces:
    """One channel, counted from 1, or the mean of all. Each piece is (samples,)."""
    runs = itertools.groupby(pieces, lambda piece: (piece[0], piece[1].shape[1]))
    for (rate, channels), run in runs:
        blocks = (samples for _, samples in run)
        if channel is not None and not 1 <= channel <= channels:
            raise problems.error(
                f"has no channel {channel}; its channels are numbered 1 to {channels}"
            )
        if channel is None and channels > 1:
            mixed = _mean_in_phase(blocks, rate, channels, problems)
        else:
            mixed = (np.ascontiguousarray(block[:, (channel or 1) - 1]) for block in blocks)
        for mono in mixed:
            if not np.isfinite(mono).all():
                raise problems.error("holds samples that are NaN or infinite")
            yield rate, mono


def _mean_in_phase(
    blocks: Iterable[Samples], rate: int, channels: int, problems: Problems
) -> Iterator[Samples]:
    """The mean of the channels, with any that is inverted, as by a miswired cable, put right."""
    cell = 2 ** round(math.log2(_CELL_SECONDS * rate))
    inverted = np.zeros(channels, bool)
    for cells in _in_cells(blocks, cell):  # (cells, samples, channels)
        mono = _mean(cells, inverted)
        suspects = _cancelling(cells, mono)
        while suspects:
            index = suspects.pop(0)
            opposed = _opposed(np.where(inverted, -cells[index], cells[index]))
            if opposed.any():
                problems.warn("its channels cancel each other; mixing them with one inverted")
                inverted ^= opposed
                inverted ^= inverted[0]  # The first channel keeps its sign.
                mono[index:] = _mean(cells[index:], inverted)
                suspects = [later for later in _cancelling(cells, mono) if later > index]
        yield mono.reshape(-1)


def _in_cells(blocks: Iterable[Samples], cell: int) -> Iterator[Samples]:
    rest = None
    for block in blocks:
        if rest is not None:
            block = np.concatenate([rest, block])
        whole = len(block) // cell * cell
        if whole:
            yield block[:whole].reshape(whole // cell, cell, -1)
        rest = block[whole:].copy() if whole < len(block) else None
    if rest is not None:
        yield rest[None]


def _mean(cells: Samples, inverted: np.ndarray) -> Samples:
    # Not FFmpeg's downmix, which scales stereo by the square root of two.
    total = cells[..., 0]
    with np.errstate(invalid="ignore", over="ignore"):
        for channel in range(1, len(inverted)):
            total = (np.subtract if inverted[channel] else np.add)(total, cells[..., channel])
    total /= np.float32(len(inverted))
    return total


def _cancelling(cells: Samples, mono: Samples) -> list[int]:
    flat = cells.reshape(len(cells), -1)
    with np.errstate(invalid="ignore", over="ignore"):
        unrelated = np.vecdot(flat, flat) / cells.shape[2] ** 2
        return np.flatnonzero(np.vecdot(mono, mono) < _CANCELLING * unrelated).tolist()


def _opposed(cell: Samples) -> np.ndarray:
    """Which channels of (samples, channels) are the inverse of the loudest."""
    spectra = np.fft.rfft(cell * np.hanning(len(cell))[:, None], axis=0)  # (bins, channels)
    octaves = _LOWEST_BIN << np.arange(max(0, (len(spectra) // _LOWEST_BIN).bit_length() - 1))
    if len(octaves) < _FEWEST_OCTAVES:
        return np.zeros(cell.shape[1], bool)
    power = np.add.reduceat(np.abs(spectra) ** 2, octaves)  # (octaves, channels)
    loudest = power.sum(axis=0).argmax()
    shared = np.add.reduceat((spectra * spectra[:, [loudest]].conj()).real, octaves)
    most = np.sqrt(power * power[:, [loudest]])
    # The lowest octave has so few bins that it would oppose by chance.
    opposing = (shared < _OPPOSING_CORRELATION * most)[1:].sum(axis=0)
    # An octave has as many bins as its first one's number. Chance stays within three deviations.
    beyond_chance = np.clip(3 / np.sqrt(octaves), _AGREEING_CORRELATION, 0.9)
    agrees = (shared > beyond_chance[:, None] * most).any(axis=0)
    total = power.sum(axis=0)
    is_exact = shared.sum(axis=0) < _EXACT_CORRELATION * np.sqrt(total * total[loudest])
    return ((opposing >= _FEWEST_OCTAVES) | is_exact) & ~agrees
