"""Training examples: a window of audio, its targets, and what is known about it."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from harken.audio import Samples
from harken.detection.model import Timing
from harken.events import Event, Floats
from harken.training.recipe import Augmentation
from harken.training.store import Decoded


@dataclass(frozen=True)
class Example:
    """`events` are timed from the window's start. None means unknown, for them and for `tags`."""

    waveform: Samples
    events: Sequence[Event] | None = None
    tags: frozenset[str] | None = None


class Source(Protocol):
    def example(self, index: int, rng: np.random.Generator) -> Example:
        """The `index`-th example of an endless sequence. It depends on nothing but the arguments."""


def frame_targets(events: Iterable[Event], classes: Sequence[str], timing: Timing) -> Floats:
    """(frames, classes). An event marks every frame that it touches, with its confidence."""
    targets = np.zeros((timing.frames, len(classes)), np.float32)
    for event in events:
        # Rounded first, or 0.07 / 0.01 would spill into an eighth frame.
        first, stop = (round(time / timing.frame_seconds, 6) for time in (event.onset, event.offset))
        span = targets[math.floor(first) : math.ceil(stop), classes.index(event.label)]
        np.maximum(span, event.confidence, out=span)
    return targets


def events_within(events: Iterable[Event], start: float, length: float, speed: float = 1.0) -> list[Event]:
    """What is left of the events in `length` seconds that are played from `start` on, at this speed."""
    moved = (
        (event, max(0, (event.onset - start) / speed), min(length, (event.offset - start) / speed)) for event in events
    )
    return [Event(event.label, onset, offset, event.confidence) for event, onset, offset in moved if onset < offset]


def play_at(samples: Samples, speed: float) -> Samples:
    """Faster or slower, and so higher or lower. Linear interpolation is good enough for augmentation."""
    if speed == 1 or len(samples) < 2:
        return samples
    positions = np.arange(0, len(samples) - 1, speed)
    before = np.minimum(positions.astype(np.intp), len(samples) - 2)
    return samples[before] + np.diff(samples)[before] * (positions - before).astype(np.float32)


def fit(samples: Samples, length: int) -> Samples:
    return np.pad(samples[:length], (0, max(0, length - len(samples))))


class Crops:
    """Windows from recordings, in an order that is shuffled anew for each pass. Long ones come more often."""

    def __init__(
        self, recordings: Sequence[Decoded], timing: Timing, augmentation: Augmentation, seed: Sequence[int]
    ) -> None:
        self._slots = [each for each in recordings for _ in range(max(1, round(each.length / timing.window)))]
        self._timing, self._augmentation = timing, augmentation

        @functools.lru_cache(maxsize=2)
        def order(epoch: int) -> list[int]:
            return np.random.default_rng([*seed, epoch]).permutation(len(self._slots)).tolist()

        self._order = order

    def __len__(self) -> int:
        return len(self._slots)

    def example(self, index: int, rng: np.random.Generator) -> Example:
        epoch, position = divmod(index, len(self._slots))
        decoded = self._slots[self._order(epoch)[position]]
        recording, window, rate = decoded.recording, self._timing.window, self._timing.sample_rate
        speed = 1 + self._augmentation.speed * rng.uniform(-1, 1)
        if recording.tags:
            # Slowing down must not push a tagged sound out of the window.
            speed = max(speed, min(1, decoded.length / window))
        needed = math.ceil(window * speed)
        spare = max(0, decoded.length - needed)
        # Drawn past both ends and clamped, or a long recording's first and last seconds would rarely be seen.
        reach = min(spare, window // 2)
        start = int(np.clip(rng.integers(-reach, spare + reach + 1), 0, spare))
        gain = 10 ** (self._augmentation.gain * rng.uniform(-1, 1) / 20)
        samples = play_at(decoded.read(start, needed + 1), speed)[:window] * np.float32(gain)
        events = (
            None
            if recording.events is None
            else events_within(recording.events, start / rate, len(samples) / rate, speed)
        )
        return Example(fit(samples, window), events, recording.tags)
