"""The spectrogram and the sound of a stretch around a candidate."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from harken.audio import Samples, read_excerpt
from harken.detection.options import AudioOptions
from harken.errors import AudioError
from harken.events import Event
from harken.reporting.page import base64_text, data_url
from harken.reporting.sound import audible, slowing_for
from harken.reporting.spectrogram import (
    Levels,
    Spectrogram,
    jpeg,
    sharpened,
    without_empty_top,
)

# The most that is shown at once. A longer candidate is looked at piece by piece.
LONGEST_SECONDS = 30

_COLUMNS = 1000
_ROWS = 320
# A spectrum covers about this share of the stretch, which suits its pixels in time and frequency.
_FFT_SHARE = 1 / 120
_FFT_SIZES = (128, 4096)
# Every browser plays these.
_PLAYING_RATES = (8_000, 48_000)


def render_excerpt(
    path: Path, start: float, end: float, event: Event, slowed: int | None, options: AudioOptions
) -> dict[str, Any]:
    """What the page needs to show and play a stretch.

    It plays `slowed` times slower than life, or with None as slowly as `event` needs to be heard.
    """
    end = min(end, start + LONGEST_SECONDS)
    excerpt = read_excerpt(path, start, end, options.salvage)
    rate = excerpt.rate
    if len(excerpt.samples) == 0:
        raise AudioError(f"{path}: ends before {start:.3f} s")
    samples = np.concatenate(list(excerpt.mono(options.channel).at(rate)))

    levels, column_seconds = _spectrogram(samples, rate)
    levels, highest_frequency = without_empty_top(levels, rate / 2)
    slowed = slowed or slowing_for(event, samples, rate, start)
    playing_rate = int(np.clip(rate // slowed, *_PLAYING_RATES))
    sound = audible(samples, rate, playing_rate, slowed) * np.iinfo(np.int16).max
    return {
        "start": start,
        "end": start + len(samples) / rate,
        "image": data_url("image/jpeg", jpeg(sharpened(levels), quality=85)),
        "columnSeconds": column_seconds,
        "highestFrequency": highest_frequency,
        "sound": base64_text(sound.astype("<i2").tobytes()),
        "playingRate": playing_rate,
        "slowed": slowed,
    }


def _spectrogram(samples: Samples, rate: int) -> tuple[Levels, float]:
    """The levels, and the seconds in a column."""
    fft_size = int(np.clip(2 ** round(math.log2(len(samples) * _FFT_SHARE)), *_FFT_SIZES))
    hop = int(np.clip(len(samples) // _COLUMNS, 1, fft_size // 2))
    # The cuts at both ends would show as clicks.
    fade = np.hanning(2 * fft_size)[: min(fft_size, len(samples))]
    faded = samples - samples.mean()
    faded[: len(fade)] *= fade
    faded[-len(fade) :] *= fade[::-1]
    spectrogram = Spectrogram(fft_size, hop, _ROWS, most_columns=2 * _COLUMNS)
    spectrogram.feed(faded)
    levels = spectrogram.finish()
    return levels, spectrogram.column_samples / rate
