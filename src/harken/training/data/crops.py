"""Training examples: a window of audio, its targets, and what is known about it."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from harken.audio import Samples
from harken.events import Event, Floats, events_within
from harken.model.timing import Timing
from harken.training.data import acoustics
from harken.training.data.audio_cache import Decoded
from harken.training.recipe.settings import Augmentation


@dataclass(frozen=True)
class Example:
    """`events` are timed from the window's start. None means unknown, for them and for `tags`."""

    # Samples, or what a frozen encoder has made of them.
    inputs: Floats
    events: Sequence[Event] | None = None
    tags: frozenset[str] | None = None
    # The classes that were looked for, or None for all of them.
    annotated: frozenset[str] | None = None


class Source(Protocol):
    def example(self, index: int, rng: np.random.Generator) -> Example:
        """The `index`-th example of an endless sequence. It depends on nothing but the arguments."""


class Shuffled:
    """An endless order over `count` things, shuffled anew for each pass."""

    def __init__(self, count: int, seed: Sequence[int]) -> None:
        self._count = count
        self._order = functools.lru_cache(2)(
            lambda epoch: np.random.default_rng([*seed, epoch]).permutation(count)
        )

    def __getitem__(self, index: int) -> int:
        epoch, position = divmod(index, self._count)
        return int(self._order(epoch)[position])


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
    """Windows cut at random from recordings. Long ones come more often."""

    def __init__(
        self,
        recordings: Sequence[Decoded],
        timing: Timing,
        augmentation: Augmentation,
        seed: Sequence[int],
    ) -> None:
        self._slots = [
            each for each in recordings for _ in range(max(1, round(each.length / timing.window)))
        ]
        self._timing, self._augmentation = timing, augmentation
        self._order = Shuffled(len(self._slots), seed)

    def example(self, index: int, rng: np.random.Generator) -> Example:
        settings, decoded = self._augmentation, self._slots[self._order[index]]
        recording = decoded.recording
        samples, events = self._crop(decoded, rng)
        tags = recording.tags
        if settings.overlay and rng.random() < settings.overlay:
            other = self._slots[rng.integers(len(self._slots))]
            more_samples, more_events = self._crop(other, rng)
            if other.recording.annotated == recording.annotated and more_samples.any():
                # At a like level, so that neither recording's labels are for sounds that cannot be heard.
                level = (
                    (samples.std() or 1)
                    / (more_samples.std() + 1e-9)
                    * 10 ** rng.uniform(-0.25, 0.25)
                )
                samples, events = samples + np.float32(level) * more_samples, events + more_events
                tags = None if tags is None else tags | (other.recording.tags or set())
        gain = np.float32(10 ** (settings.gain * rng.uniform(-1, 1) / 20))
        return Example(
            gain * samples, None if recording.events is None else events, tags, recording.annotated
        )

    def _crop(self, decoded: Decoded, rng: np.random.Generator) -> tuple[Samples, list[Event]]:
        window, rate = self._timing.window, self._timing.sample_rate
        speed = 1 + self._augmentation.speed * rng.uniform(-1, 1)
        if decoded.recording.tags:
            # Slowing down must not push a tagged sound out of the window.
            speed = max(speed, min(1, decoded.length / window))
        needed = math.ceil(window * speed)
        spare = max(0, decoded.length - needed)
        # Drawn past both ends and clamped, or a long recording's first and last seconds would rarely be seen.
        reach = min(spare, window // 2)
        start = int(np.clip(rng.integers(-reach, spare + reach + 1), 0, spare))
        samples = play_at(decoded.read(start, needed + 1), speed)[:window]
        events = events_within(
            decoded.recording.events or (), start / rate, len(samples) / rate, speed
        )
        return fit(
            acoustics.equalise(samples, rate, self._augmentation.equaliser, rng), window
        ), events
