"""Made-up weather, water, fire and crickets, from simple physical models.

ESC-50 has 32 clips of each, often cut from one recording, and users' recordings vary far more.
"""

import numpy as np
from numpy.random import Generator

from benchmarks.everyday.signals import STEADY_SECONDS, band_noise, spread, time_axis, wander
from benchmarks.everyday.sources import RATE
from harken.audio import Samples
from harken.training.data import acoustics

_LENGTH = STEADY_SECONDS * RATE


def rain(rng: Generator) -> Samples:
    """Near drops on several surfaces, over the hiss of the far ones."""
    samples = spread(0.5, 2, rng) * _hiss(rng)
    for _ in range(rng.integers(3, 7)):
        samples += 0.5 * _clicks(spread(10, 300, rng), rng.uniform(0.6, 1), rng)
    return samples + spread(0.02, 0.5, rng) * _bubbles(spread(3, 60, rng), 2500, rng)


def stream(rng: Generator) -> Samples:
    """Running water is the ringing of many bubbles."""
    bubbles = _bubbles(spread(80, 1500, rng), spread(600, 1800, rng), rng)
    return bubbles + spread(0.05, 0.8, rng) * _hiss(rng)


def fire(rng: Generator) -> Samples:
    """Sharp cracks of very uneven strength, over the flames' low roar."""
    flicker = np.exp(0.3 * wander(_LENGTH, spread(2, 12, rng), rng))
    samples = spread(0.3, 4, rng) * band_noise(_LENGTH, rng, highest_centre=300) * flicker
    for _ in range(rng.integers(3, 7)):
        samples += 0.5 * _clicks(spread(1.5, 20, rng), rng.uniform(1.1, 1.7), rng)
    return samples + spread(0.02, 0.25, rng) * _hiss(rng)


def wind(rng: Generator) -> Samples:
    """Gusts, which raise both the level and the pitch of a howl."""
    gusts = wander(_LENGTH, spread(0.4, 1.5, rng), rng) + 0.2 * wander(_LENGTH, 6, rng)
    samples = spread(0.2, 2, rng) * band_noise(_LENGTH, rng, highest_centre=900)
    for _ in range(rng.integers(1, 4)):
        pitch = spread(200, 900, rng) * 2 ** (rng.uniform(0.1, 0.3) * gusts)
        howl = np.sin(2 * np.pi * np.cumsum(pitch) / RATE)
        samples += howl * wander(_LENGTH, spread(60, 500, rng), rng)
    samples += spread(0.01, 0.3, rng) * _hiss(rng)
    return samples * np.exp(rng.uniform(0.2, 0.5) * gusts)


def crickets(rng: Generator) -> Samples:
    """A few crickets, whose chirps are runs of pulses at one pitch, and a far chorus."""
    times = time_axis(STEADY_SECONDS)
    usual_pitch = spread(2300, 6000, rng)
    chorus = np.sin(2 * np.pi * usual_pitch * times) * wander(_LENGTH, spread(200, 900, rng), rng)
    samples = spread(0.03, 1, rng) * (chorus + spread(0.1, 2, rng) * band_noise(_LENGTH, rng, 900))
    for _ in range(rng.integers(1, 6)):
        pulses = np.maximum(np.sin(2 * np.pi * spread(20, 70, rng) * times), 0)
        cycle = (spread(1.5, 5, rng) * times + rng.random()) % 1
        chirping = cycle < rng.uniform(0.25, 1.1)
        tone = np.sin(2 * np.pi * usual_pitch * rng.uniform(0.85, 1.2) * times)
        samples += spread(0.2, 2, rng) * tone * pulses * chirping
    return acoustics.reverberate(samples.astype(np.float32), RATE, rng)


def _hiss(rng: Generator) -> Samples:
    samples = acoustics.equalise(rng.standard_normal(_LENGTH, np.float32), RATE, 5, rng)
    return samples / samples.std()


def _clicks(per_second: float, unevenness: float, rng: Generator) -> np.ndarray:
    """Clicks on one surface at random times, at unit power. Their strengths are log-normal."""
    count = int(per_second * STEADY_SECONDS)
    impulses = np.zeros(_LENGTH)
    impulses[rng.integers(_LENGTH, size=count)] = rng.lognormal(0, unevenness, count)
    times = time_axis(0.03)
    click = band_noise(len(times), rng, 9000) * np.exp(-times / spread(0.0003, 0.004, rng))
    samples = np.convolve(impulses, click, "same")
    return samples / samples.std()


def _bubbles(per_second: float, usual_pitch: float, rng: Generator) -> np.ndarray:
    """Brief tones that rise as they die away, at unit power. A smaller bubble is higher."""
    times = time_axis(0.05)
    samples = np.zeros(_LENGTH + len(times))
    for start in rng.integers(_LENGTH, size=int(per_second * STEADY_SECONDS)):
        pitch = min(usual_pitch * rng.lognormal(0, 0.6), 6000)
        cycles = pitch * times * (1 + rng.uniform(0, 6) * times)
        bubble = np.sin(2 * np.pi * cycles) * np.exp(-times * (60 + 0.1 * pitch))
        samples[start : start + len(times)] += rng.lognormal(0, 0.7) * bubble
    return samples[:_LENGTH] / samples.std()
