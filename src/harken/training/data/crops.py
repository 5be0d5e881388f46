"""Training examples: a window of audio, and what is known about it."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from harken.audio import Samples
from harken.events import Event, Floats, Integers, Scores, events_within
from harken.model.timing import Timing
from harken.training.data import acoustics
from harken.training.data.audio_cache import Decoded, StoredScores
from harken.training.data.partial import Spans, checked_in_both, checked_within, known_stretches
from harken.training.recipe.augmentation import Augmentation

# An overlaid recording is within 5 dB of the other, so that the labelled sounds of both are heard.
_OVERLAY_LOG10_LEVELS = (-0.25, 0.25)


@dataclass(frozen=True)
class Example:
    """Times run from the window's start. `events` and `tags` are None where they are unknown."""

    # Samples, or what a frozen encoder has made of them.
    inputs: Floats
    events: Sequence[Event] | None = None
    tags: frozenset[str] | None = None
    # The classes that were looked for, or None for all of them.
    annotated: frozenset[str] | None = None
    # Where they were looked for, or None for everywhere.
    checked: Spans = None
    # An outside teacher's, on the student's frames.
    teacher_scores: Scores | None = None


class Source(Protocol):
    def example(self, index: int, rng: Generator) -> Example:
        """An example of an endless sequence. It depends on nothing but the arguments."""


@dataclass(frozen=True)
class InTurn:
    """Several sources in one stream."""

    sources: Sequence[Source]

    def example(self, index: int, rng: Generator) -> Example:
        own_index, turn = divmod(index, len(self.sources))
        return self.sources[turn].example(own_index, rng)


class Shuffled:
    """An endless order over `count` things, shuffled anew for each pass."""

    def __init__(self, count: int, seed: Sequence[int]) -> None:
        @functools.lru_cache(maxsize=2)
        def order(epoch: int) -> Integers:
            return np.random.default_rng([*seed, epoch]).permutation(count)

        self._count = count
        self._order = order

    def __getitem__(self, index: int) -> int:
        epoch, position = divmod(index, self._count)
        return int(self._order(epoch)[position])


class _Slot(NamedTuple):
    """One draw of a pass over the recordings."""

    decoded: Decoded
    # The seconds that the window must touch, or None for anywhere.
    anchor: tuple[float, float] | None = None


class _Marks:
    """Draws events. A class comes as often as the square root of its count, so rare ones gain."""

    def __init__(self, recordings: Sequence[Decoded]) -> None:
        marks = [(each, event) for each in recordings for event in each.recording.events or ()]
        counts = Counter(event.label for _, event in marks)
        self._slots = [_Slot(decoded, (event.onset, event.offset)) for decoded, event in marks]
        self._bounds = np.cumsum([counts[event.label] ** -0.5 for _, event in marks])

    def __len__(self) -> int:
        return len(self._slots)

    def draw(self, rng: Generator) -> _Slot:
        return self._slots[np.searchsorted(self._bounds, rng.uniform(0, self._bounds[-1]))]


class Crops:
    """Windows cut at random from recordings. Long ones come more often."""

    def __init__(
        self,
        recordings: Sequence[Decoded],
        timing: Timing,
        augmentation: Augmentation,
        seed: Sequence[int],
    ) -> None:
        self._timing = timing
        self._augmentation = augmentation
        self._slots = [slot for decoded in recordings for slot in self._slots_of(decoded)]
        self._order = Shuffled(len(self._slots), seed)
        self._marks = _Marks(recordings)

    def example(self, index: int, rng: Generator) -> Example:
        settings = self._augmentation
        slot = self._slots[self._order[index]]
        if settings.around_events and self._marks and rng.random() < settings.around_events:
            slot = self._marks.draw(rng)
        example = self._crop(slot, rng)
        if settings.overlay and rng.random() < settings.overlay:
            other = self._crop(self._slots[rng.integers(len(self._slots))], rng)
            if other.annotated == example.annotated and other.inputs.any():
                example = _overlaid(example, other, rng)
        decibels = settings.gain * rng.uniform(-1, 1)
        return replace(example, inputs=np.float32(10 ** (decibels / 20)) * example.inputs)

    def _slots_of(self, decoded: Decoded) -> list[_Slot]:
        """About one for each window of known audio."""
        window = self._timing.window
        rate = self._timing.sample_rate
        if decoded.recording.checked is None:
            return [_Slot(decoded)] * max(1, round(decoded.length / window))
        duration = decoded.length / rate
        anchors = []
        for start, end in known_stretches(decoded.recording, duration):
            anchors += [(start, end)] * max(1, round((end - start) * rate / window))
        # A few marks in a long checked span would hardly ever be drawn.
        marks = [(event.onset, event.offset) for event in decoded.recording.events or ()]
        if marks:
            anchors += marks * (len(anchors) // (2 * len(marks)))
        return [_Slot(decoded, anchor) for anchor in anchors]

    def _crop(self, slot: _Slot, rng: Generator) -> Example:
        decoded = slot.decoded
        recording = decoded.recording
        window = self._timing.window
        rate = self._timing.sample_rate

        speed = 1 + self._augmentation.speed * rng.uniform(-1, 1)
        if recording.tags:
            # Slowing down must not push a tagged sound out of the window.
            speed = max(speed, min(1, decoded.length / window))
        needed = math.ceil(window * speed)
        start = self._draw_start(slot, needed, rng)
        samples = play_at(decoded.read(start, needed + 1), speed)[:window]
        seconds = len(samples) / rate
        samples = acoustics.equalise(samples, rate, self._augmentation.equaliser, rng)

        events = None
        if recording.events is not None:
            events = events_within(recording.events, start / rate, seconds, speed)
        scores = None
        if decoded.teacher_scores:
            onset = (decoded.first + start) / rate
            scores = scores_within(decoded.teacher_scores, self._timing, onset, seconds, speed)
        return Example(
            inputs=fit(samples, window),
            events=events,
            tags=recording.tags,
            annotated=recording.annotated,
            checked=checked_within(recording.checked, start / rate, seconds, speed),
            teacher_scores=scores,
        )

    def _draw_start(self, slot: _Slot, needed: int, rng: Generator) -> int:
        latest = max(0, slot.decoded.length - needed)
        if slot.anchor:
            moment = rng.uniform(*slot.anchor) * self._timing.sample_rate
            return int(np.clip(moment - needed * rng.uniform(0.1, 0.9), 0, latest))
        # Drawn past both ends and clamped, or the first and last seconds would rarely be seen.
        reach = min(latest, self._timing.window // 2)
        return int(np.clip(rng.integers(-reach, latest + reach + 1), 0, latest))


def _overlaid(example: Example, other: Example, rng: Generator) -> Example:
    """The sum of two examples at a like level, with all that is known of it."""
    equal_level = (example.inputs.std() or 1) / (other.inputs.std() + 1e-9)
    level = np.float32(equal_level * 10 ** rng.uniform(*_OVERLAY_LOG10_LEVELS))
    example = replace(
        example,
        inputs=example.inputs + level * other.inputs,
        checked=checked_in_both(example.checked, other.checked),
    )
    if example.events is not None:
        example = replace(example, events=[*example.events, *(other.events or ())])
    if example.tags is not None:
        example = replace(example, tags=example.tags | (other.tags or set()))
    if example.teacher_scores and other.teacher_scores:
        own = example.teacher_scores
        layers = np.maximum(own.layers, other.teacher_scores.layers)
        example = replace(example, teacher_scores=Scores.of_layers(layers, own.times, own.classes))
    return example


def scores_within(
    stored: StoredScores, timing: Timing, start: float, length: float, speed: float = 1.0
) -> Scores:
    """A window's scores, of which `length` seconds are played from `start` at this speed."""
    edges = np.arange(timing.frames + 1) * timing.frame_seconds
    middles = (edges[:-1] + edges[1:]) / 2
    values = stored.at(start + speed * middles).astype(np.float16)
    values[middles > length] = 0  # The rest of the window is padding.
    return Scores.of_layers(values, edges, stored.classes)


def play_at(samples: Samples, speed: float) -> Samples:
    """Faster or slower, and so higher or lower. Linear interpolation will do for augmentation."""
    if speed == 1 or len(samples) < 2:
        return samples
    positions = np.arange(0, len(samples) - 1, speed)
    before = np.minimum(positions.astype(np.intp), len(samples) - 2)
    fractions = (positions - before).astype(np.float32)
    return samples[before] + np.diff(samples)[before] * fractions


def fit(samples: Samples, length: int) -> Samples:
    """Cut to a length, or padded to it with zeros."""
    return np.pad(samples[:length], (0, max(0, length - len(samples))))
