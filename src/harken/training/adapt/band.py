"""Finding the frequencies at which the labelled sounds stand out from what is around them."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harken.detection.options import AudioOptions
from harken.errors import AudioError
from harken.events import Band, Event, Floats
from harken.labels.sets import Recording
from harken.search.examples import spread
from harken.search.front_ends import surroundings

_SOUNDS_MEASURED = 200
_MOST_SOUNDS_PER_CLASS = 40
_FEWEST_SOUNDS_PER_CLASS = 4
# Of a clip without times, this share of the spectra is taken for the sound: the loudest.
_LOUDEST_SHARE = 0.1

# Frequencies are compared on one grid, of twelve steps to an octave, whatever the sample rate.
_GRID = np.geomspace(8, 8 * 2**16, 16 * 12 + 1)
# A class stands out where its sounds rise above the background by more than this on average.
_LEAST_DECIBELS = 2.5
# The band holds all but this share of a class's rise at each end, and reaches further by a factor.
_LEFT_OUT_SHARE = 0.02
_MARGINS = (0.7, 1.4)
# Faint overtones help to name a sound. Up to 8 kHz they cost no time, so the band takes in more.
_OVERTONE_MARGIN = 2.5
_FREE_HERTZ = 8000
# A band that starts below this share of its top starts at 0 Hz.
_NEAR_ZERO = 1 / 40


class _Sound(NamedTuple):
    path: Path
    # None for a clip that has only tags.
    event: Event | None


def own_band(recordings: Sequence[Recording], nyquist: float, options: AudioOptions) -> Band:
    """The band that holds every class. It is all that was recorded if too few stand out."""
    sounds = defaultdict(list)
    for recording in recordings:
        for event in recording.events or ():
            sounds[event.label].append(_Sound(recording.path, event))
        for label in recording.tags or ():
            sounds[label].append(_Sound(recording.path, None))
    count = _SOUNDS_MEASURED // max(1, len(sounds))
    count = min(max(count, _FEWEST_SOUNDS_PER_CLASS), _MOST_SOUNDS_PER_CLASS)

    found = (
        _stated_band(own, nyquist) or _measured_band(spread(own, count), options)
        for own in sounds.values()
    )
    bands = [band for band in found if band]
    if 2 * len(bands) <= len(sounds):
        return Band(0, nyquist)
    top = max(band.high for band in bands)
    high = min(nyquist, max(_MARGINS[1] * top, min(_OVERTONE_MARGIN * top, _FREE_HERTZ)))
    low = _MARGINS[0] * min(high, *(band.low for band in bands))
    return Band(_two_digits(low) if low > _NEAR_ZERO * high else 0, min(nyquist, _two_digits(high)))


def _stated_band(sounds: Sequence[_Sound], nyquist: float) -> Band | None:
    """From the labels' frequency bounds, if most have some."""
    bands = [sound.event.band for sound in sounds if sound.event and sound.event.band]
    # A box that was drawn over the whole spectrum says nothing about the sound.
    bands = [band for band in bands if 0 < band.high - band.low < 0.95 * nyquist]
    if 2 * len(bands) <= len(sounds):
        return None
    lows, highs = np.array(bands).T
    return Band(float(np.quantile(lows, 0.05)), float(np.quantile(highs, 0.95)))


def _measured_band(sounds: Sequence[_Sound], options: AudioOptions) -> Band | None:
    rises = []
    for sound in sounds:
        with contextlib.suppress(AudioError):  # It is reported when it is decoded.
            rises.append(_rise(sound, options))
    if not rises:
        return None
    # Weighted by hertz too, as a rumble is many steps of the grid wide.
    excess = np.maximum(np.mean(rises, axis=0) - _LEAST_DECIBELS, 0) ** 2 * np.sqrt(_GRID)
    if not excess.any():
        return None
    shares = np.cumsum(excess) / excess.sum()
    low, high = np.searchsorted(shares, [_LEFT_OUT_SHARE, 1 - _LEFT_OUT_SHARE])
    return Band(float(_GRID[low]), float(_GRID[high]))


def _rise(sound: _Sound, options: AudioOptions) -> Floats:
    """The decibels by which a sound exceeds its surroundings, at each frequency of the grid."""
    span = (sound.event.onset, sound.event.offset) if sound.event else (0.0, math.inf)
    around = surroundings(sound.path, *span, options)
    if around is None:
        return np.zeros(len(_GRID))
    sounding = around.powers[around.own]
    if sound.event is None:
        loudest = math.ceil(_LOUDEST_SHARE * len(sounding))
        sounding = sounding[sounding.sum(axis=1).argsort()[-loudest:]]
    own = sounding.mean(axis=0)

    # Above a codec's cut-off, or in digital silence, anything at all would stand out.
    floor = max(np.median(own) / 4, own.max() * 1e-7, 1e-30)
    decibels = 10 * np.log10(np.maximum(own / np.maximum(around.background, floor), 1))
    # The lowest bin would stand for all that lies below it, and is the noisiest.
    return np.interp(_GRID, around.hertz[1:], decibels[1:], left=0, right=0)


def _two_digits(hertz: float) -> float:
    return float(f"{hertz:.2g}")
