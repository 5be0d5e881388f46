"""What detection gives, and what labels say: events, frame scores and embeddings."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harken.errors import import_pandas, some_of

if TYPE_CHECKING:
    import pandas

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.signedinteger[Any]]


class Band(NamedTuple):
    """Frequency bounds in Hz."""

    low: float
    high: float


@dataclass(frozen=True, slots=True, repr=False)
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

    def __repr__(self) -> str:
        times = f"onset={round(self.onset, 6)}, offset={round(self.offset, 6)}"
        band = f", band={self.band}" if self.band else ""
        return f"Event({self.label!r}, {times}, confidence={self.confidence:.3g}{band})"


class Events(list[Event]):
    """One recording's events."""

    def to_pandas(self) -> "pandas.DataFrame":
        """A table with the columns `onset`, `offset`, `event_label` and `confidence`."""
        rows = [(event.onset, event.offset, event.label, event.confidence) for event in self]
        types = {"onset": float, "offset": float, "event_label": str, "confidence": float}
        return import_pandas().DataFrame(rows, columns=list(types)).astype(types)

    def __repr__(self) -> str:
        shown = 10
        lines = [repr(event) for event in self[:shown]]
        if len(self) > shown:
            lines.append(f"... and {len(self) - shown} more")
        return "[" + ",\n ".join(lines) + "]"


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
    """A sound that has begun in live audio. Its event may start a little apart, or not come."""

    label: str
    onset: float
    confidence: float


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Scores:
    """How likely each class is in each frame, which lasts from `times[t]` to `times[t + 1]`."""

    values: Floats  # (frames, classes)
    times: Floats  # (frames + 1,), in seconds
    classes: tuple[str, ...]
    # (frames, 2, classes): how likely an onset and an offset are, from a network that scores them.
    edges: Floats | None = None

    def __post_init__(self) -> None:
        if self.values.shape != (len(self.times) - 1, len(self.classes)):
            raise ValueError(
                f"{len(self.times)} frame edges and {len(self.classes)} classes "
                f"do not fit scores of shape {self.values.shape}"
            )

    def __repr__(self) -> str:
        frames = f"{len(self.values)} frames to {self.times[-1]:g} s"
        return f"<Scores of {some_of(self.classes)} in {frames}>"

    def to_pandas(self) -> "pandas.DataFrame":
        """A table with a row for each frame: `onset`, `offset`, and a column for each class."""
        values = np.column_stack([self.times[:-1], self.times[1:], self.values])
        return import_pandas().DataFrame(values, columns=["onset", "offset", *self.classes])

    @staticmethod
    def join(pieces: Sequence["Scores"]) -> "Scores":
        """Consecutive pieces of one recording's scores, as one."""
        layers = np.concatenate([piece.layers for piece in pieces])
        return Scores.of_layers(layers, _joined_times(pieces), pieces[0].classes)

    @property
    def layers(self) -> Floats:
        """(frames, 1 or 3, classes): the values, followed by any onset and offset scores."""
        if self.edges is None:
            return self.values[:, None]
        return np.concatenate([self.values[:, None], self.edges], axis=1)

    @staticmethod
    def of_layers(layers: Floats, times: Floats, classes: Sequence[str]) -> "Scores":
        edges = layers[:, 1:] if layers.shape[1] > 1 else None
        return Scores(layers[:, 0], times, tuple(classes), edges)


class Embeddings(NamedTuple):
    """A network's features for each frame, which lasts from `times[t]` to `times[t + 1]`."""

    values: Floats  # (frames, width)
    times: Floats  # (frames + 1,), in seconds

    def __repr__(self) -> str:
        frames, width = self.values.shape
        return f"<Embeddings of width {width} in {frames} frames to {self.times[-1]:g} s>"

    @staticmethod
    def join(pieces: Sequence["Embeddings"]) -> "Embeddings":
        values = np.concatenate([piece.values for piece in pieces])
        return Embeddings(values, _joined_times(pieces))


def _joined_times(pieces: Sequence[Scores | Embeddings]) -> Floats:
    return np.concatenate([pieces[0].times[:1], *(piece.times[1:] for piece in pieces)])


def in_time_order(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=lambda event: (event.onset, event.offset, event.label))


def merge_spans(spans: Iterable[Sequence[float]], gap: float = 0.0) -> list[tuple[float, float]]:
    """Each (start, end) in order, with those that lie at most `gap` apart as one."""
    merged: list[tuple[float, float]] = []
    for start, end in sorted(spans, key=lambda span: span[0]):
        if merged and start - merged[-1][1] <= gap:
            start, earlier_end = merged.pop()
            end = max(end, earlier_end)
        merged.append((start, end))
    return merged


def events_within(
    events: Iterable[Event], start: float, length: float, speed: float = 1.0
) -> list[Event]:
    """What is left of the events in `length` seconds that are played from `start` at this speed."""
    kept = []
    for event in events:
        onset = max(0, (event.onset - start) / speed)
        offset = min(length, (event.offset - start) / speed)
        if onset < offset:
            kept.append(replace(event, onset=onset, offset=offset))
    return kept


class _Marked(NamedTuple):
    """An event in a column of targets. Everything is in frames."""

    offset: float
    first: int
    stop: int


def _follows(event: Event, onset: float, earlier: _Marked) -> bool:
    """Whether it is another sound. Soft labels that touch are stretches of one."""
    return earlier.offset < onset or (earlier.offset == onset and event.confidence == 1)


def frame_targets(
    events: Iterable[Event],
    classes: Sequence[str],
    frames: int,
    frame: float,
    *,
    nearest: bool = False,
    gap: int = 0,
) -> Floats:
    """(frames, classes), with each event's confidence in the frames that it touches.

    A frame lasts `frame` seconds. With `nearest`, an event's ends go to the nearest frame edges.
    Two events of a class that do not overlap are kept at least `gap` frames apart.
    """
    targets = np.zeros((frames, len(classes)), np.float32)
    latest: dict[str, _Marked] = {}
    for event in in_time_order(events):
        column = targets[:, classes.index(event.label)]
        # Rounded first, or 0.07 / 0.01 would spill into an eighth frame.
        onset = round(event.onset / frame, 6)
        offset = round(event.offset / frame, 6)
        first = round(onset) if nearest else math.floor(onset)
        stop = round(offset) if nearest else math.ceil(offset)
        stop = max(stop, first + 1)
        earlier = latest.get(event.label)
        if gap and earlier and first - earlier.stop < gap and _follows(event, onset, earlier):
            # The gap is centred on the pause, but leaves each event at least a frame.
            gap_start = max(earlier.first + 1, round((earlier.offset + onset - gap) / 2))
            column[gap_start : earlier.stop] = 0
            first = min(max(first, gap_start + gap), stop - 1)
        np.maximum(column[first:stop], event.confidence, out=column[first:stop])
        if earlier is None or offset > earlier.offset:
            latest[event.label] = _Marked(offset, first, stop)
    return targets
