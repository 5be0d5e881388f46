"""Made-up clips: sounds of no class, steady backgrounds, beeps, crowds and instruments.

Real recordings of things without a class are scarce, and a model that has heard none gives each the
nearest name. The ranges were chosen to span ordinary sounds, and come from no measurement.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks.everyday.signals import (
    STEADY_SECONDS,
    arch,
    band_noise,
    harmonics,
    spread,
    time_axis,
    wander,
)
from benchmarks.everyday.sources import RATE
from harken.audio import Samples
from harken.training.data import acoustics
from harken.training.data.crops import fit, play_at

# General MIDI's programs, without its pads, percussion and sound effects.
_INSTRUMENTS = (*range(14), *range(15, 88), *range(104, 112), 114)
_SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10), (0, 2, 4, 7, 9))
_BASSES = range(32, 40)


def impact(rng: Generator) -> Samples:
    """Something put down or bumped: a few decaying resonances and a burst of noise."""
    decay = spread(0.01, 0.25, rng)
    times = time_axis(5 * decay)
    lowest = spread(50, 2500, rng)
    samples = band_noise(len(times), rng) * np.exp(-times / (decay * rng.uniform(0.1, 1)))
    samples *= spread(0.1, 3, rng)
    for frequency in lowest * rng.uniform(1, 3, rng.integers(1, 9)):
        ring = np.exp(-times / (decay * rng.uniform(0.2, 1)))
        samples += rng.random() * ring * np.sin(2 * np.pi * frequency * times)
    return samples


def rustle(rng: Generator) -> Samples:
    """Paper, cloth, scraping or chewing: noise in dense, uneven grains."""
    length = len(time_axis(spread(0.15, 2, rng)))
    grains = np.exp(rng.uniform(0.4, 1.5) * wander(length, spread(15, 400, rng), rng))
    return band_noise(length, rng) * grains * arch(length, rng)


def swell(rng: Generator) -> Samples:
    """Air or friction, or a hand on the microphone: muffled noise that comes and goes."""
    length = len(time_axis(spread(0.2, 2, rng)))
    return band_noise(length, rng, highest_centre=500) * arch(length, rng)


def call(rng: Generator) -> Samples:
    """A hoot, whine or squeak: harmonics on a gliding pitch. Birds' songs are higher."""
    length = len(time_axis(spread(0.1, 1.8, rng)))
    octaves = rng.uniform(0.02, 0.5) * wander(length, spread(0.7, 8, rng), rng)
    octaves += spread(0.001, 0.08, rng) * wander(length, 100, rng)
    tone = harmonics(spread(50, 1300, rng) * 2**octaves, rng.integers(1, 20), rng)
    tone += spread(0.01, 0.6, rng) * band_noise(length, rng)
    return acoustics.equalise(tone * arch(length, rng), RATE, 9, rng)


def pulses(rng: Generator) -> Samples:
    """A heart, a pump or a purr: dull thumps at a steady rate."""
    times = time_axis(rng.uniform(2, 5))
    period = spread(0.03, 1.1, rng)
    decay = min(period / 4, spread(0.01, 0.06, rng))
    envelope = np.exp(-(times % period) / decay)
    envelope += rng.random() * np.exp(-((times - period / 3) % period) / decay)
    return band_noise(len(times), rng, highest_centre=200) * envelope


def machine(rng: Generator) -> Samples:
    """Fans, motors and electronics: steady tones, with or without harmonics, over noise."""
    length = STEADY_SECONDS * RATE
    pitch = spread(60, 3000, rng)
    unsteadiness = spread(0.0002, 0.04, rng)
    samples = spread(0.003, 3, rng) * room_tone(rng)
    for _ in range(rng.integers(1, 5)):
        octaves = rng.normal(0, 0.08) + unsteadiness * wander(length, 2, rng)
        samples += harmonics(pitch * 2**octaves, round(spread(1, 30, rng)), rng)
    return samples


def room_tone(rng: Generator) -> Samples:
    """Ventilation and far traffic: a slowly changing rumble over hiss, at unit power."""
    length = STEADY_SECONDS * RATE
    rumble = band_noise(length, rng, highest_centre=250)
    rumble *= np.exp(rng.uniform(0, 0.3) * wander(length, spread(0.3, 4, rng), rng))
    floor = acoustics.noise(length, RATE, rng)
    samples = rumble + spread(0.02, 1, rng) * floor / floor.std()
    return samples / samples.std()


def beep(rng: Generator) -> Samples:
    """One or two electronic tones. Many in a row are an alarm clock."""
    length = len(time_axis(spread(0.07, 0.8, rng)))
    pitch = np.full(length, spread(600, 4200, rng))
    tone = acoustics.fade(harmonics(pitch, rng.choice([1, 1, 3, 7]), rng), RATE)
    pause = np.zeros(int(RATE * rng.uniform(0.05, 0.3)))
    return np.concatenate([pause, tone] * rng.choice([1, 1, 2]) + [pause])


def crowd(voices: Sequence[Samples], rng: Generator) -> Samples:
    """Several people who talk at once, some way off."""
    length = STEADY_SECONDS * RATE
    samples = np.zeros(length, np.float32)
    for index in rng.choice(len(voices), round(spread(2, 12, rng))):
        voice = play_at(voices[index], rng.uniform(0.9, 1.15))
        voice = np.roll(fit(voice / voice.std(), length), rng.integers(length))
        samples += spread(0.3, 1, rng) * acoustics.reverberate(voice, RATE, rng)
    return samples


def melodies(sound_font: Path, rng: Generator) -> Iterator[Samples]:
    """A random tune on each instrument of a General MIDI sound font, alone or over chords."""
    import tinysoundfont

    synthesiser = tinysoundfont.Synth(gain=-12, samplerate=RATE)
    font = synthesiser.sfload(str(sound_font))
    for instrument in _INSTRUMENTS:
        synthesiser.program_select(0, font, 0, instrument)
        synthesiser.program_select(1, font, 0, int(rng.choice(_INSTRUMENTS)))
        tonic = rng.integers(28, 40) if instrument in _BASSES else rng.integers(48, 64)
        scale = _SCALES[rng.integers(len(_SCALES))]
        keys = [int(tonic + 12 * octave + step) for octave in range(3) for step in scale]
        accompanied = rng.random() < 0.5
        beat = spread(0.15, 0.5, rng)
        degree = len(scale)
        notes = []
        while sum(map(len, notes)) < STEADY_SECONDS * RATE:
            if accompanied and len(notes) % 4 == 0:
                synthesiser.notes_off(1)
                root = rng.integers(len(scale))
                for key in keys[root : root + 5 : 2]:
                    synthesiser.noteon(1, key - 12, 70)
            degree = np.clip(degree + rng.integers(-3, 4), 0, 2 * len(scale))
            synthesiser.noteon(0, keys[degree], int(rng.integers(70, 120)))
            stereo = synthesiser.generate(int(RATE * beat * rng.choice([1, 1, 1, 2, 3])))
            notes.append(np.frombuffer(stereo, np.float32).reshape(-1, 2).mean(axis=1))
            synthesiser.notes_off(0)
        synthesiser.sounds_off()
        yield np.concatenate(notes)
