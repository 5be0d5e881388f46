"""Choosing spectrograms that suit the marks, from heartbeats to bats."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harken.audio.samples import LOWEST_RATE
from harken.detection.options import AudioOptions
from harken.errors import LabelError
from harken.events import Band, Floats
from harken.search.examples import Mark, read_stretch, spread
from harken.search.frames import GROUP_BANDS, GROUPS
from harken.search.spectra import FrontEnd

# Sounds of a class come in bouts that reach this many of their lengths to each side.
BOUT_LENGTHS = 25

_FRAMES_PER_LENGTH = 20
_MOST_FRAMES_PER_LENGTH = 200
_SHORTEST_FRAME = 0.0004
_LONGEST_FRAME = 0.02
_HOPS_PER_WINDOW = 2.5
_SHORTEST_WINDOW = 64

# Classes share a spectrogram if their lengths and their top frequencies lie within these factors.
_LENGTH_SPREAD = 24
_FREQUENCY_SPREAD = 6
# Without bounds, the band reaches this far above the marks' sound, and this share of it down.
_HEADROOM = 2
_LOWEST_SHARE = 1 / 200
# Bounds are widened by this share of their width on each side.
_BOUNDS_PADDING = 0.15
_MARKS_MEASURED = 5


@dataclass(frozen=True)
class Extent:
    """How long a class's sounds last, and where in frequency they lie."""

    label: str
    seconds: float
    # What the marks state, and what is listened to.
    bounds: Band | None
    band: Band


def choose_front_ends(
    marks: Mapping[str, Sequence[Mark]], options: AudioOptions
) -> dict[FrontEnd, list[Extent]]:
    """As few front ends as will do, all at one sample rate, each with its classes."""
    measured = [_measure(label, own, options) for label, own in marks.items()]
    extents = [extent for extent, _ in measured]
    native_rate = max(rate for _, rate in measured)
    top = max(extent.band.high for extent in extents)
    # Resampling costs more than it saves, unless it at least halves the rate.
    rate = max(LOWEST_RATE, native_rate // max(1, int(native_rate / (2.2 * top))))

    groups: list[list[Extent]] = []
    for extent in sorted(extents, key=lambda extent: extent.seconds):
        fitting = next((group for group in groups if _belong_together([*group, extent])), None)
        if fitting is None:
            groups.append([extent])
        else:
            fitting.append(extent)
    return {_front_end(group, rate): group for group in groups}


def band_groups(front_end: FrontEnd, extent: Extent) -> range:
    """The groups of bands that a class listens to: all, unless its marks have bounds."""
    if extent.bounds is None:
        return range(GROUPS)
    middles = front_end.edges[1:-1].reshape(GROUPS, GROUP_BANDS).mean(axis=1)
    first, stop = np.searchsorted(middles, extent.band)
    if stop - first < 2:
        first = np.clip(np.searchsorted(middles, sum(extent.band) / 2) - 1, 0, GROUPS - 2)
        stop = first + 2
    return range(first, stop)


def _belong_together(extents: Sequence[Extent]) -> bool:
    seconds = [extent.seconds for extent in extents]
    tops = [extent.band.high for extent in extents]
    near_in_length = max(seconds) <= _LENGTH_SPREAD * min(seconds)
    return near_in_length and max(tops) <= _FREQUENCY_SPREAD * min(tops)


def _front_end(extents: Sequence[Extent], rate: int) -> FrontEnd:
    seconds = np.array([extent.seconds for extent in extents])
    usual = math.exp(np.log(seconds).mean())
    frame = min(usual / _FRAMES_PER_LENGTH, _LONGEST_FRAME)
    frame = max(frame, _SHORTEST_FRAME, seconds.max() / _MOST_FRAMES_PER_LENGTH)
    hop = max(1, round(frame * rate))
    window = max(_SHORTEST_WINDOW, 2 ** round(math.log2(_HOPS_PER_WINDOW * hop)))
    low = min(extent.band.low for extent in extents)
    high = max(extent.band.high for extent in extents)
    margin = math.ceil(BOUT_LENGTHS * max(1, seconds.max() * rate / hop))
    return FrontEnd(rate, hop, window, Band(low, high), margin)


def _measure(label: str, marks: Sequence[Mark], options: AudioOptions) -> tuple[Extent, int]:
    """A class's extent, and the highest sample rate among its recordings."""
    seconds = float(np.median([mark.event.offset - mark.event.onset for mark in marks]))
    attempts = [_top_frequency(mark, options) for mark in spread(marks, _MARKS_MEASURED)]
    measured = [attempt for attempt in attempts if attempt]
    if not measured:
        recording, event = marks[0]
        raise LabelError(
            f"{recording.path}: the mark of {label!r} at {event.onset:g} s lies past the "
            "recording's end; are the times in seconds?"
        )
    rate = max(rate for _, rate in measured)
    stated = [mark.event.band for mark in marks if mark.event.band]
    # A box that spans the whole spectrogram bounds nothing.
    stated = [band for band in stated if band.high - band.low < 0.95 * rate / 2]
    stated = [band for band in stated if band.low < rate / 2]
    if not stated:
        top = min(_HEADROOM * float(np.median([top for top, _ in measured])), rate / 2)
        return Extent(label, seconds, None, Band(top * _LOWEST_SHARE, top)), rate

    # Among many marks, a stray box does not widen the band.
    low = float(np.quantile([band.low for band in stated], 0.1, method="lower"))
    high = float(np.quantile([band.high for band in stated], 0.9, method="higher"))
    padding = _BOUNDS_PADDING * (high - low)
    band = Band(max(low - padding, high * _LOWEST_SHARE), min(high + padding, rate / 2))
    return Extent(label, seconds, Band(low, min(high, rate / 2)), band), rate


class Surroundings(NamedTuple):
    """The power spectra of a sound and of the audio around it."""

    rate: int
    hertz: Floats  # (bins,)
    powers: Floats  # (spectra, bins)
    # The sound's own spectra.
    own: slice

    @property
    def background(self) -> Floats:
        # For noise, the mean is 2.8 times this quantile.
        return 2.8 * np.quantile(self.powers, 0.3, axis=0)


def surroundings(
    path: Path, onset: float, offset: float, options: AudioOptions
) -> Surroundings | None:
    """Of a sound's first seconds. None if the recording ends before it."""
    length = min(offset - onset, 10)
    reach = min(6 * length, 10)
    start = max(0, onset - reach)
    pieces = list(read_stretch(path, start, onset + length + reach, options).pieces)
    rate = pieces[0][0] if pieces else 1
    samples = np.concatenate([np.zeros(0, np.float32), *(piece for _, piece in pieces)])
    if len(samples) <= (onset - start) * rate:
        return None

    window = 2 ** round(math.log2(max(_SHORTEST_WINDOW, rate * min(length / 4, 0.05))))
    hop = window // 2
    padded = np.pad(samples - samples.mean(), (hop, window), "symmetric")
    windows = sliding_window_view(padded, window)[::hop] * np.hanning(window).astype(np.float32)
    powers = np.abs(np.fft.rfft(windows)) ** 2
    first = int((onset - start) * rate / hop)
    own = slice(first, first + math.ceil(length * rate / hop) + 1)
    return Surroundings(rate, np.fft.rfftfreq(window, 1 / rate), powers, own)


def _top_frequency(mark: Mark, options: AudioOptions) -> tuple[float, int] | None:
    """The frequency below which a mark stands out, and the sample rate. None if it has no audio."""
    around = surroundings(mark.recording.path, mark.event.onset, mark.event.offset, options)
    if around is None:
        return None
    rate = around.rate
    own = around.powers[around.own].mean(axis=0)
    # Sound counts down to 50 dB below the peak.
    background = np.maximum(around.background, own.max() * 1e-5 + 1e-20)
    rise = np.log(np.maximum(own / (2 * background), 1)) ** 2
    if not rise.any():
        return rate / 2, rate
    top_bin = int(np.searchsorted(np.cumsum(rise), 0.95 * rise.sum()))
    return (top_bin + 2) * float(around.hertz[1]), rate
