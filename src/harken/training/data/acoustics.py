"""Random microphones, rooms, codecs and noises for mixed scenes.

The ranges were chosen to span ordinary recordings, and come from no measurement.
"""

import io

import av
import numpy as np

from harken.audio import Samples

_FULL_SCALE = 32768
_FADE_SECONDS = 0.005
# The codecs take few rates, so samples pass for this one whatever theirs is.
_CODEC_RATE = 16_000
_CODECS: tuple[tuple[str, dict[str, str]], ...] = (
    ("libmp3lame", {}),
    ("aac", {"aac_coder": "fast"}),
)
_BITS_PER_SAMPLE = (1, 1.5, 2, 3)
_CODEC_HEADROOM = 1.25


def equalise(samples: Samples, rate: int, decibels: float, rng: np.random.Generator) -> Samples:
    """Apply a smooth random frequency response with this standard deviation."""
    if decibels == 0:
        return samples
    corners = np.geomspace(60, rate / 2, 8)
    gains = rng.normal(0, decibels, len(corners))
    gains -= gains.mean()
    if rng.random() < 0.15:
        gains[:2] -= 30, 12  # A small microphone.
    if rng.random() < 0.1:
        gains[-1] -= 40  # A telephone, or a low bit rate.
    size = _fft_size(len(samples))
    response = np.interp(np.fft.rfftfreq(size, 1 / rate), corners, 10 ** (gains / 20))
    return _filtered(samples, response.astype(np.float32), size)


def band_limit(samples: Samples, rng: np.random.Generator) -> Samples:
    """Remove the highest frequencies, as a lower sample rate would."""
    size = _fft_size(len(samples))
    response = np.ones(size // 2 + 1, np.float32)
    response[int(len(response) * rng.uniform(0.42, 0.95)) :] = 0
    return _filtered(samples, response, size)


def compress(samples: Samples, rng: np.random.Generator) -> Samples:
    """Pass through MP3 or AAC at a low bit rate.

    An MP4 container records the codec's delay, so nothing moves in time.
    """
    codec, options = _CODECS[rng.integers(2)]
    peak = np.float32(_CODEC_HEADROOM * np.abs(samples).max() + 1e-9)
    frame = av.AudioFrame.from_ndarray(samples[None] / peak, format="fltp", layout="mono")
    frame.sample_rate = _CODEC_RATE
    frame.pts = 0
    stored = io.BytesIO()
    with av.open(stored, "w", "mp4") as output:
        track = output.add_stream(codec, _CODEC_RATE, options, layout="mono")
        assert isinstance(track, av.AudioStream)
        track.codec_context.bit_rate = int(_CODEC_RATE * rng.choice(_BITS_PER_SAMPLE))
        output.mux([*track.encode(frame), *track.encode(None)])
    stored.seek(0)
    with av.open(stored, "r", "mp4") as source:
        decoded = np.concatenate([each.to_ndarray()[0] for each in source.decode(audio=0)])
    return peak * np.resize(decoded, len(samples)).astype(np.float32)


def reverberate(samples: Samples, rate: int, rng: np.random.Generator) -> Samples:
    """Add a room's echoes, up to as loud as the direct sound."""
    response = _room_response(int(rate * rng.uniform(0.1, 0.7)), (-15, 0), rng)
    size = _fft_size(len(samples) + len(response))
    return _filtered(samples, np.fft.rfft(response, size), size)


def from_afar(samples: Samples, rate: int, rng: np.random.Generator) -> Samples:
    """As heard across a room or through a wall, mostly as echoes and muffled, at the same power."""
    response = _room_response(int(rate * rng.uniform(0.2, 1.0)), (-3, 12), rng)
    size = _fft_size(len(samples) + len(response))
    frequencies = np.fft.rfftfreq(size, 1 / rate).astype(np.float32)
    cutoff = 400 * 2 ** rng.uniform(0, 4)
    order = rng.uniform(1, 3)
    low_pass = 1 / np.sqrt(1 + (frequencies / cutoff) ** (2 * order))  # Butterworth's magnitude.
    muffled = _filtered(samples, np.fft.rfft(response, size) * low_pass, size)
    return muffled * np.float32(np.linalg.norm(samples) / (np.linalg.norm(muffled) + 1e-12))


def fade(samples: Samples, rate: int) -> Samples:
    """Soften both ends, so that a cut does not click."""
    length = min(int(rate * _FADE_SECONDS), len(samples) // 2)
    ramp = np.linspace(0, 1, length, dtype=np.float32)
    faded = samples.copy()
    faded[:length] *= ramp
    faded[len(faded) - length :] *= ramp[::-1]
    return faded


def round_to_16_bits(samples: Samples) -> Samples:
    """Quiet 16-bit recordings are coarse."""
    return np.round(samples * _FULL_SCALE) / np.float32(_FULL_SCALE)


def noise(length: int, rate: int, rng: np.random.Generator) -> Samples:
    """Steady noise, anywhere from white to brown, sometimes under mains hum."""
    frequencies = np.fft.rfftfreq(length, 1 / rate).astype(np.float32)
    # Of the amplitude: 0 is white and 1 is brown. Clipping makes exactly those two common.
    slope = np.float32(np.clip(rng.uniform(-0.15, 1.15), 0, 1))
    spectrum = rng.standard_normal(2 * len(frequencies), np.float32).view(np.complex64)
    flat_below = np.float32(2 ** rng.uniform(0, 7))  # Hertz.
    spectrum *= np.maximum(frequencies, flat_below) ** -slope
    if rng.random() < 0.2:
        harmonics = np.arange(1, rng.integers(2, 30))
        mains = rng.choice([50, 60])
        bins = np.round(harmonics * mains * length / rate).astype(int)
        bins = np.minimum(bins, len(spectrum) - 1)
        strengths = rng.uniform(0.2, 1, len(bins)) / harmonics ** rng.uniform(0.5, 2)
        spectrum[bins] += np.linalg.norm(spectrum) * 10 ** rng.uniform(-0.5, 4) * strengths
    samples = np.fft.irfft(spectrum, length).astype(np.float32)
    if rng.random() < 0.5:
        samples = equalise(samples, rate, 3, rng)
    return samples


def idle_input(length: int, rate: int, rng: np.random.Generator) -> Samples:
    """What equipment records of nothing, at any level: noise, drift, an offset, hum, rounding."""
    flat_below = 2 ** rng.uniform(-3, 6)  # Hertz.
    frequencies = np.maximum(np.fft.rfftfreq(length, 1 / rate), flat_below)
    slope = rng.choice([0, 0.5, 1, 1, rng.uniform(0, 1.2)])  # White, pink, brown or any.
    spectrum = np.fft.rfft(rng.standard_normal(length)) * frequencies**-slope
    samples: np.ndarray = np.fft.irfft(spectrum, length)
    samples /= samples.std()
    if rng.random() < 0.45:
        hum = _hum(length, rate, rng)
        faint_noise = samples * 10 ** rng.uniform(-4, -0.3)
        samples = hum + faint_noise if rng.random() < 0.5 else hum
    elif rng.random() < 0.5:
        samples += rng.normal(0, 10)
    samples *= 10 ** (rng.uniform(-85, 0) / 20) / np.abs(samples).max()
    if rng.random() < 0.7:
        samples = round_to_16_bits(samples)
    return samples.astype(np.float32)


def _hum(length: int, rate: int, rng: np.random.Generator) -> Samples:
    """Harmonics of the mains, or of twice its frequency as a rectifier gives, at unit power."""
    highest = round(2 ** rng.uniform(0, 5.5))
    step = rng.choice([1, 1, 2])  # With 2, only the odd ones.
    harmonics = np.arange(1, highest + 1, step)
    weakest = rng.choice([0, 1])
    strengths = rng.uniform(weakest, 1, len(harmonics))
    strengths /= harmonics ** rng.uniform(0.3, 2)
    phases = rng.uniform(0, 2 * np.pi, len(harmonics))
    phases *= rng.integers(2)  # In phase, they buzz.
    fundamental = rng.choice([50, 50, 60, 60, 100, 120])
    # One second holds whole periods, so it can be repeated.
    angles = 2 * np.pi * fundamental * np.arange(rate) / rate
    second = strengths @ np.sin(harmonics[:, None] * angles + phases[:, None])
    return np.resize(np.roll(second / second.std(), rng.integers(rate)), length)


def _room_response(taps: int, decibels: tuple[float, float], rng: np.random.Generator) -> Samples:
    """The direct sound, then noise that decays by 60 dB and whose energy is within `decibels`."""
    decay = np.geomspace(1, 1e-3, taps, dtype=np.float32)
    response = rng.standard_normal(taps, np.float32) * decay
    response *= 10 ** (rng.uniform(*decibels) / 20) / np.linalg.norm(response)
    response[0] = 1
    return response


def _filtered(samples: Samples, response: np.ndarray, size: int) -> Samples:
    """Apply a frequency response, given for the bins of a transform of this size."""
    spectrum = np.fft.rfft(samples, size) * response
    return np.fft.irfft(spectrum, size)[: len(samples)].astype(np.float32)


def _fft_size(length: int) -> int:
    """A size of at least `length` with only small factors, which the transform is fast on."""
    unit = max(1, (1 << length.bit_length()) // 16)
    sizes = (factor * unit for factor in (9, 10, 12, 15, 16))
    return next(size for size in sizes if size >= length)
