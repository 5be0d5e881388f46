"""Random signals that the synthetic clips are built from."""

import numpy as np
from numpy.random import Generator

from benchmarks.everyday.sources import RATE

# The length of a clip of a steady sound.
STEADY_SECONDS = 6
_NYQUIST = RATE / 2


def spread(low: float, high: float, rng: Generator) -> float:
    """A number that is uniform on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def time_axis(seconds: float) -> np.ndarray:
    return np.arange(int(seconds * RATE)) / RATE


def wander(length: int, changes_per_second: float, rng: Generator) -> np.ndarray:
    """A line through random points of unit variance."""
    points = rng.standard_normal(2 + int(length / RATE * changes_per_second))
    return np.interp(np.linspace(0, len(points) - 1, length), np.arange(len(points)), points)


def arch(length: int, rng: Generator) -> np.ndarray:
    """An envelope that rises from 0 to 1 and falls back."""
    position = np.linspace(0, 1, length)
    envelope = position ** spread(0.1, 2, rng) * (1 - position) ** spread(0.2, 3, rng)
    return envelope / envelope.max()


def band_noise(length: int, rng: Generator, highest_centre: float = 6000) -> np.ndarray:
    """Noise of unit power in a random, uneven band."""
    frequencies = np.maximum(np.fft.rfftfreq(length, 1 / RATE), 1)
    octaves = np.log2(frequencies / spread(highest_centre / 12, highest_centre, rng))
    decibels = -rng.uniform(3, 18) * np.abs(octaves)
    decibels += rng.uniform(0, 5) * wander(len(frequencies), 100, rng)
    spectrum = np.fft.rfft(rng.standard_normal(length)) * 10 ** (decibels / 20)
    samples = np.fft.irfft(spectrum, length)
    return samples / samples.std()


def harmonics(pitch: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """A tone of unit power that follows a pitch, given in hertz for each sample."""
    phase = (np.cumsum(pitch) / RATE % 1 * 2 * np.pi).astype(np.float32)
    slope = rng.uniform(0.3, 2)
    samples = np.sin(phase)
    for order in range(2, min(count, int(_NYQUIST / pitch.max())) + 1):
        samples += rng.random() / order**slope * np.sin(order * phase)
    return samples / samples.std()
