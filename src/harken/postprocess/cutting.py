"""Cutting a stream of scores into events."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from harken.events import Event, Floats, Scores

# Seconds by which a difference of two times may be off through rounding.
_ROUNDING = 1e-9


def cut_events(
    pieces: Iterable[Scores],
    thresholds: Sequence[float],
    merge_gap: float = 0.0,
    min_duration: float = 0.0,
) -> Iterator[Event]:
    """Each run of frames strictly above its class's threshold, as soon as it is certain.

    A run's confidence is the mean score of its frames. Runs at most `merge_gap` seconds apart are
    joined, and keep the highest confidence. Events shorter than `min_duration` are then dropped.
    """
    runs = _RunFinder(np.asarray(thresholds, np.float64))
    joiner = EventJoiner(merge_gap, min_duration)
    for piece in pieces:
        for event in runs.feed(piece):
            yield from joiner.add(event)
        for label in joiner.waiting_labels:
            yield from joiner.release(label, runs.earliest_onset(label))
    for event in runs.finish():
        yield from joiner.add(event)
    yield from joiner.finish()


def join_events(events: Iterable[Event], merge_gap: float, min_duration: float) -> list[Event]:
    """The same joining and dropping, for events in order of onset."""
    joiner = EventJoiner(merge_gap, min_duration)
    joined = [done for event in events for done in joiner.add(event)]
    return [*joined, *joiner.finish()]


class EventJoiner:
    """Holds each class's latest event until it is known that no other will join it."""

    def __init__(self, merge_gap: float, min_duration: float) -> None:
        self._merge_gap = merge_gap
        self._min_duration = min_duration
        self._waiting: dict[str, Event] = {}

    @property
    def waiting_labels(self) -> list[str]:
        return list(self._waiting)

    def add(self, event: Event) -> Iterator[Event]:
        """Take an event, and give any that it settles."""
        if not self._merge_gap:
            yield from self._if_long_enough(event)
            return
        yield from self.release(event.label, event.onset)
        earlier = self._waiting.get(event.label)
        if earlier:
            offset = max(earlier.offset, event.offset)
            confidence = max(earlier.confidence, event.confidence)
            event = replace(earlier, offset=offset, confidence=confidence)
        self._waiting[event.label] = event

    def release(self, label: str, next_onset: float) -> Iterator[Event]:
        """Give a class's waiting event, if one that starts at `next_onset` would not join it."""
        earlier = self._waiting.get(label)
        if earlier and next_onset - earlier.offset > self._merge_gap + _ROUNDING:
            yield from self._if_long_enough(self._waiting.pop(label))

    def finish(self) -> Iterator[Event]:
        for event in self._waiting.values():
            yield from self._if_long_enough(event)

    def _if_long_enough(self, event: Event) -> Iterator[Event]:
        if event.offset - event.onset >= self._min_duration - _ROUNDING:
            yield event


@dataclass
class _Run:
    onset: float
    score_sum: float = 0.0
    frames: int = 0


class _RunFinder:
    """Finds runs of active frames, which may reach across pieces."""

    def __init__(self, thresholds: Floats) -> None:
        self._thresholds = thresholds
        self._open: dict[str, _Run] = {}
        self._end = 0.0

    def feed(self, piece: Scores) -> Iterator[Event]:
        """The runs that have ended by the end of this piece."""
        active = piece.values > self._thresholds  # (frames, classes)
        for label in list(self._open):
            if not active[0, piece.classes.index(label)]:
                yield self._close(label, self._end)
        # Class by class, the changes alternate between a run's first frame and its end.
        columns, changes = np.nonzero(np.diff(active.T, prepend=False, append=False))
        firsts = changes[::2].tolist()
        stops = changes[1::2].tolist()
        for column, first, stop in zip(columns[::2], firsts, stops, strict=True):
            label = piece.classes[column]
            run = self._open.setdefault(label, _Run(float(piece.times[first])))
            run.score_sum += float(piece.values[first:stop, column].sum(dtype=np.float64))
            run.frames += stop - first
            if stop < len(active):
                yield self._close(label, float(piece.times[stop]))
        self._end = float(piece.times[-1])

    def finish(self) -> Iterator[Event]:
        for label in list(self._open):
            yield self._close(label, self._end)

    def earliest_onset(self, label: str) -> float:
        """The earliest time at which the class's next event can start."""
        return self._open[label].onset if label in self._open else self._end

    def _close(self, label: str, offset: float) -> Event:
        run = self._open.pop(label)
        return Event(label, run.onset, offset, run.score_sum / run.frames)
