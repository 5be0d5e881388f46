"""The two results of detection: frame scores, and the events that are cut from them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.signedinteger[Any]]


class Band(NamedTuple):
    """Frequency bounds in Hz."""

    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Event:
    """One sound, timed in seconds from the start of its recording."""

    label: str
    onset: float
    offset: float
    confidence: float = 1.0
    band: Band | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.onset < self.offset < math.inf:
            raise ValueError(f"expected 0 <= onset < offset, got {self.onset} and {self.offset}")


@dataclass(frozen=True, slots=True)
class Checked:
    """Seconds of a recording in which every sound of a class is marked, so that the rest is absent.

    A rejected candidate is such a span, with no event in it.
    """

    start: float
    end: float
    # None stands for every class.
    label: str | None = None


@dataclass(frozen=True, slots=True)
class Onset:
    """A sound that has begun in live audio. The event that follows may start a little apart, or not come at all."""

    label: str
    onset: float
    confidence: float


@dataclass(frozen=True, slots=True, eq=False)
class Scores:
    """How likely each class is in each frame. Frame `t` lasts from `times[t]` to `times[t + 1]` seconds."""

    values: Floats  # (frames, classes)
    times: Floats  # (frames + 1,)
    classes: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.values.shape != (len(self.times) - 1, len(self.classes)):
            raise ValueError(
                f"{len(self.times)} frame edges and {len(self.classes)} classes "
                f"do not fit scores of shape {self.values.shape}"
            )

    @staticmethod
    def join(pieces: Sequence["Scores"]) -> "Scores":
        """Consecutive pieces of one recording's scores, as one."""
        times = np.concatenate([pieces[0].times[:1], *(piece.times[1:] for piece in pieces)])
        return Scores(np.concatenate([piece.values for piece in pieces]), times, pieces[0].classes)


def in_time_order(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=lambda event: (event.onset, event.offset, event.label))


def frame_targets(
    events: Iterable[Event],
    classes: Sequence[str],
    frames: int,
    frame: float,
    *,
    nearest: bool = False,
    gap: int = 0,
) -> Floats:
    """(frames, classes), with each event's confidence in the frames of `frame` seconds that it touches.

    With `nearest`, its ends go to the nearest frame edges instead. Two events of a class that do not touch are kept
    at least `gap` frames apart.
    """
    targets = np.zeros((frames, len(classes)), np.float32)
    latest: dict[
        str, tuple[float, int, int]
    ] = {}  # A class's last offset, and the frames of the event that has it.
    for event in in_time_order(events):
        column = targets[:, classes.index(event.label)]
        # Rounded first, or 0.07 / 0.01 would spill into an eighth frame.
        onset, offset = round(event.onset / frame, 6), round(event.offset / frame, 6)
        first, stop = (
            (round(onset), round(offset)) if nearest else (math.floor(onset), math.ceil(offset))
        )
        stop = max(stop, first + 1)
        ended, earlier_first, earlier_stop = latest.get(event.label, (-math.inf, 0, -gap))
        if gap and ended < onset and first - earlier_stop < gap:
            cut = max(earlier_first + 1, round((ended + onset - gap) / 2))
            column[cut:earlier_stop] = 0
            first = min(max(first, cut + gap), stop - 1)
        np.maximum(column[first:stop], event.confidence, out=column[first:stop])
        if offset > ended:
            latest[event.label] = offset, first, stop
    return targets


def events_within(
    events: Iterable[Event], start: float, length: float, speed: float = 1.0
) -> list[Event]:
    """What is left of the events in `length` seconds that are played from `start` on, at this speed."""
    moved = (
        (event, max(0, (event.onset - start) / speed), min(length, (event.offset - start) / speed))
        for event in events
    )
    return [
        Event(event.label, onset, offset, event.confidence)
        for event, onset, offset in moved
        if onset < offset
    ]
