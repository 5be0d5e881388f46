"""Sound for a page to play."""

import io
import math

import av
import numpy as np

from harken.audio import Samples, from_blocks
from harken.events import Event

# The rates at which MP3 has a bit rate of two bits a sample.
MP3_RATES = (8_000, 16_000, 24_000, 32_000, 48_000)
_BITS_PER_SAMPLE = 2

_PLAYING_PEAK = 0.7
_MOST_GAIN = 100  # 40 dB.
# Many adults hear nothing above this.
_HIGHEST_HEARD_HERTZ = 14_000
# A higher sound is slowed until it is no higher than this.
_EASILY_HEARD_HERTZ = 6_000
# A sound is beyond hearing if it stands out by this much more there than anywhere lower.
_MARGIN_DECIBELS = 6
# Fainter than the loudest frequency by this much is a codec's noise, or leakage.
_RANGE_DECIBELS = 70
_FFT_SIZE = 256


class Mp3Encoder:
    """Encodes at a constant bit rate, in which every browser seeks exactly."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._file = io.BytesIO()
        self._container = av.open(self._file, "w", format="mp3")
        faster = {"compression_level": "7"}  # LAME's scale runs from 0 (slowest) to 9.
        stored_rate = min(each for each in MP3_RATES if each >= rate)  # PyAV resamples to it.
        self._track = self._container.add_stream(
            "mp3", rate=stored_rate, layout="mono", options=faster
        )
        self._track.codec_context.bit_rate = _BITS_PER_SAMPLE * stored_rate

    def feed(self, block: Samples) -> None:
        frame = av.AudioFrame.from_ndarray(block.clip(-1, 1)[None], format="fltp", layout="mono")
        frame.sample_rate = self.rate
        self._container.mux(self._track.encode(frame))

    def finish(self) -> bytes:
        self._container.mux(self._track.encode(None))
        self._container.close()
        return self._file.getvalue()


def mp3(samples: Samples, rate: int) -> bytes:
    """Mono samples as an MP3 file. `rate` is at most the highest of `MP3_RATES`."""
    encoder = Mp3Encoder(rate)
    encoder.feed(samples)
    return encoder.finish()


def audible(samples: Samples, rate: int, playing_rate: int, slowed: int = 1) -> Samples:
    """A short excerpt at an even loudness, `slowed` times slower when played at `playing_rate`."""
    new_rate = playing_rate * slowed
    # The resampler gives nothing for fewer samples than its filter is long.
    padding = np.zeros(rate // 10, np.float32)
    blocks = from_blocks([samples - samples.mean(), padding], rate).at(new_rate)
    resampled = np.concatenate(list(blocks))[: math.ceil(len(samples) * new_rate / rate)]
    peak = max(float(np.abs(resampled).max()), _PLAYING_PEAK / _MOST_GAIN)
    return resampled * np.float32(_PLAYING_PEAK / peak)


def slowing_for(event: Event, samples: Samples, rate: int, start: float) -> int:
    """How many times an event must be slowed to be heard. Its excerpt begins at `start` seconds."""
    pitch = event.band.low if event.band else _pitch_beyond_hearing(event, samples, rate, start)
    return math.ceil(pitch / _EASILY_HEARD_HERTZ) if pitch > _HIGHEST_HEARD_HERTZ else 1


def _pitch_beyond_hearing(event: Event, samples: Samples, rate: int, start: float) -> float:
    """The event's strongest frequency if it lies mostly beyond hearing, and otherwise 0."""
    frequencies = np.fft.rfftfreq(_FFT_SIZE, 1 / rate)
    is_beyond = frequencies > _HIGHEST_HEARD_HERTZ
    frames = samples[: len(samples) // _FFT_SIZE * _FFT_SIZE].reshape(-1, _FFT_SIZE)
    first = max(0, math.floor((event.onset - start) * rate / _FFT_SIZE))
    stop = min(len(frames), math.ceil((event.offset - start) * rate / _FFT_SIZE))
    if not is_beyond.any() or first >= stop or not frames.any():
        return 0.0
    power = np.abs(np.fft.rfft(frames * np.hanning(_FFT_SIZE))) ** 2  # (frames, frequencies)
    floor = power.max() * 10 ** (-_RANGE_DECIBELS / 10)
    within = 10 * np.log10(power[first:stop].mean(axis=0) + floor)
    background = 10 * np.log10(np.median(power, axis=0) + floor)
    # A call rises from a background that may be louder. A steady sound is only loud.
    for strengths in (within - background, within):
        margin = strengths[is_beyond].max() - strengths[~is_beyond].max()
        if abs(margin) > _MARGIN_DECIBELS:
            return float(frequencies[strengths.argmax()]) if margin > 0 else 0.0
    return 0.0
