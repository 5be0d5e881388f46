"""Random microphones, rooms, codecs and noises for mixed scenes."""

import io

import av
import numpy as np

from harken.audio import Samples


def _fft_size(length: int) -> int:
    """A size with only small factors, which the transform is fast on."""
    unit = max(1, (1 << length.bit_length()) // 16)
    return next(size for factor in (9, 10, 12, 15, 16) if (size := factor * unit) >= length)


def equalise(samples: Samples, rate: int, decibels: float, rng: np.random.Generator) -> Samples:
    """Apply a smooth random frequency response with this standard deviation, sometimes band-limited."""
    if decibels == 0:
        return samples
    size = _fft_size(len(samples))
    corners = np.geomspace(60, rate / 2, 8)
    gains = rng.normal(0, decibels, len(corners))
    gains -= gains.mean()
    if rng.random() < 0.15:
        gains[:2] -= 30, 12  # A small microphone.
    if rng.random() < 0.1:
        gains[-1] -= 40  # A telephone, or a low bit rate.
    response = np.interp(np.fft.rfftfreq(size, 1 / rate), corners, 10 ** (gains / 20)).astype(
        np.float32
    )
    return np.fft.irfft(np.fft.rfft(samples, size) * response, size)[: len(samples)].astype(
        np.float32
    )


def band_limit(samples: Samples, rng: np.random.Generator) -> Samples:
    """Remove the highest frequencies, as a lower sample rate would."""
    size = _fft_size(len(samples))
    spectrum = np.fft.rfft(samples, size)
    spectrum[int(len(spectrum) * rng.uniform(0.42, 0.95)) :] = 0
    return np.fft.irfft(spectrum, size)[: len(samples)].astype(np.float32)


def compress(samples: Samples, rng: np.random.Generator) -> Samples:
    """ForwardOptions through MP3 or AAC at a low bit rate. The containers record the codecs' delays, so nothing moves."""
    codec, container = (("libmp3lame", "mp3"), ("aac", "mp4"))[rng.integers(2)]
    stored, peak = io.BytesIO(), np.float32(1.25 * np.abs(samples).max() + 1e-9)
    frame = av.AudioFrame.from_ndarray(samples[None] / peak, format="fltp", layout="mono")
    frame.sample_rate, frame.pts = 16_000, 0  # Whatever it is: the codecs take few rates.
    with av.open(stored, "w", container) as output:
        track = output.add_stream(codec, frame.sample_rate, {"aac_coder": "fast"}, layout="mono")
        assert isinstance(track, av.AudioStream)
        track.bit_rate = int(frame.sample_rate * rng.choice([1, 1.5, 2, 3]))
        output.mux([*track.encode(frame), *track.encode(None)])
    stored.seek(0)
    with av.open(stored, "r", container) as source:
        decoded = np.concatenate([each.to_ndarray()[0] for each in source.decode(audio=0)])
    return peak * np.resize(decoded, len(samples)).astype(np.float32)


def reverberate(samples: Samples, rate: int, rng: np.random.Generator) -> Samples:
    """Add a tail of decaying noise, as a room would."""
    taps = int(rate * rng.uniform(0.1, 0.7))
    response = rng.standard_normal(taps, np.float32) * np.geomspace(1, 1e-3, taps, dtype=np.float32)
    response *= 10 ** (rng.uniform(-15, 0) / 20) / np.linalg.norm(response)
    response[0] = 1
    size = _fft_size(len(samples) + taps)
    wet = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size), size)
    return wet[: len(samples)].astype(np.float32)


def fade(samples: Samples, rate: int) -> Samples:
    """Soften both ends, so that a cut does not click."""
    ramp = np.linspace(0, 1, min(rate // 200, len(samples) // 2), dtype=np.float32)
    faded = samples.copy()
    faded[: len(ramp)] *= ramp
    faded[len(faded) - len(ramp) :] *= ramp[::-1]
    return faded


def noise(length: int, rate: int, rng: np.random.Generator) -> Samples:
    """Steady noise, anywhere from white to brown, sometimes under mains hum."""
    frequencies = np.fft.rfftfreq(length, 1 / rate).astype(np.float32)
    slope = np.float32(np.clip(rng.uniform(-0.15, 1.15), 0, 1))
    spectrum = rng.standard_normal(2 * len(frequencies), np.float32).view(np.complex64)
    spectrum *= np.maximum(frequencies, np.float32(2 ** rng.uniform(0, 7))) ** -slope
    if rng.random() < 0.2:
        harmonics = np.arange(1, rng.integers(2, 30))
        bins = np.minimum(
            np.round(harmonics * rng.choice([50, 60]) * length / rate).astype(int),
            len(spectrum) - 1,
        )
        strengths = rng.uniform(0.2, 1, len(bins)) / harmonics ** rng.uniform(0.5, 2)
        spectrum[bins] += np.linalg.norm(spectrum) * 10 ** rng.uniform(-0.5, 4) * strengths
    samples = np.fft.irfft(spectrum, length).astype(np.float32)
    return equalise(samples, rate, 3, rng) if rng.random() < 0.5 else samples


def idle_input(length: int, rate: int, rng: np.random.Generator) -> Samples:
    """What equipment records of nothing, at any level: noise that may drift or sit off centre, hum, and rounding."""
    frequencies = np.maximum(np.fft.rfftfreq(length, 1 / rate), 2 ** rng.uniform(-3, 6))
    slope = rng.choice([0, 0.5, 1, 1, rng.uniform(0, 1.2)])
    samples = np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) * frequencies**-slope, length)
    samples /= samples.std()
    if rng.random() < 0.45:
        samples = _hum(length, rate, rng) + samples * 10 ** rng.uniform(-4, -0.3) * (
            rng.random() < 0.5
        )
    elif rng.random() < 0.5:
        samples += rng.normal(0, 10)
    samples *= 10 ** (rng.uniform(-85, 0) / 20) / np.abs(samples).max()
    return (np.round(samples * 32768) / 32768 if rng.random() < 0.7 else samples).astype(np.float32)


def _hum(length: int, rate: int, rng: np.random.Generator) -> Samples:
    harmonics = np.arange(1, round(2 ** rng.uniform(0, 5.5)) + 1, rng.choice([1, 1, 2]))
    strengths = rng.uniform(rng.choice([0, 1]), 1, len(harmonics)) / harmonics ** rng.uniform(
        0.3, 2
    )
    phases = rng.uniform(0, 2 * np.pi, len(harmonics)) * rng.integers(2)
    # One second holds whole periods, so it can be repeated.
    angles = 2 * np.pi * rng.choice([50, 50, 60, 60, 100, 120]) * np.arange(rate) / rate
    second = strengths @ np.sin(harmonics[:, None] * angles + phases[:, None])
    return np.resize(np.roll(second / second.std(), rng.integers(rate)), length)
