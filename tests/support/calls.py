"""Recordings of made-up calls in noise, with their true times."""

import numpy as np
from support.audio import write_audio

from harken.events import Event

RATE = 8_000
# Each kind's first and last frequency, as shares of the sample rate.
SWEEPS = {"up": (0.1, 0.2), "down": (0.2, 0.1), "flat": (0.15, 0.15), "high": (0.33, 0.4)}


def call(kind, samples):
    phases = 2 * np.pi * np.cumsum(np.linspace(*SWEEPS[kind], samples))
    fade = np.minimum(1, 20 * np.minimum(np.arange(samples), np.arange(samples)[::-1]) / samples)
    return 0.1 * fade * np.sin(phases)


def in_a_row(kinds, length=0.2, gap=0.6):
    """Events that follow each other at uneven gaps. `length` is one for all, or one for each."""
    random = np.random.default_rng(len(kinds))
    events = []
    time = 0
    for kind, seconds in zip(kinds, np.broadcast_to(length, len(kinds)).tolist(), strict=True):
        onset = time + gap * random.uniform(0.7, 1.3)
        time = onset + seconds
        events.append(Event(kind, round(onset, 5), round(time, 5)))
    return events


def write_calls(path, events, rate=RATE, seed=0, gain=1.0):
    seconds = 1.05 * max(event.offset for event in events)
    samples = np.random.default_rng(seed).normal(0, 0.005, round(seconds * rate))
    for event in events:
        first = round(event.onset * rate)
        sound = call(event.label, round((event.offset - event.onset) * rate))
        samples[first : first + len(sound)] += sound
    return write_audio(path, gain * samples, rate)


def write_marks(path, events):
    """As Audacity writes labels, with frequency bounds where an event has them."""
    lines = []
    for event in events:
        lines.append(f"{event.onset}\t{event.offset}\t{event.label}\n")
        if event.band:
            lines.append(f"\\\t{event.band.low}\t{event.band.high}\n")
    path.write_text("".join(lines))
    return path


def write_marked(folder, events, marks, rate=RATE):
    """`marked.wav` and its label file, which is returned."""
    write_calls(folder / "marked.wav", events, rate)
    return write_marks(folder / "marked.txt", marks)


def of_kind(events, *kinds):
    return [event for event in events if event.label in kinds]


def assert_same_sounds(found, expected, tolerance=0.15):
    """The tolerance is a share of each sound's length."""
    assert [event.label for event in found] == [event.label for event in expected]
    for ours, theirs in zip(found, expected, strict=True):
        errors = [ours.onset - theirs.onset, ours.offset - theirs.offset]
        assert np.abs(errors).max() < tolerance * (theirs.offset - theirs.onset), (ours, theirs)
