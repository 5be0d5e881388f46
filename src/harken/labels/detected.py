"""What the writers of all formats are given."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path

from harken.events import Band, Event, Onset
from harken.settings import Options


class WriterOptions(Options):
    """What some formats need besides the events."""

    url_prefix: str | None = None
    """For labelstudio: what to put before a recording's name to make the URL of its audio."""


@dataclass(frozen=True)
class Detected:
    """One recording's events, and what some formats say about where they came from."""

    name: str
    # May be a stream, which can be read only once.
    events: Iterable[Event | Onset]
    duration: float = 0.0
    path: Path | None = None
    channel: int | None = None
    highest_frequency: float = 8000.0
    model: str = "harken"
    # When the recording began by the clock, if that is known.
    start: datetime | None = None
    # Whether clock times are wanted. Without a start, they are left empty.
    clock: bool = False

    @property
    def has_time_column(self) -> bool:
        return self.clock or self.start is not None

    def ended(self) -> Iterator[Event]:
        """The events, without the onsets that live audio announces."""
        return (event for event in self.events if isinstance(event, Event))

    def time_of(self, event: Event | Onset) -> str | None:
        """The event's start by the clock, in ISO 8601. It has a zone only if `start` has."""
        if self.start is None:
            return None
        elapsed = timedelta(milliseconds=round(event.onset * 1000))
        if self.start.tzinfo is None:
            moment = self.start + elapsed
        else:
            # Added in UTC, because the clocks may change during a recording.
            moment = (self.start.astimezone(UTC) + elapsed).astimezone(self.start.tzinfo)
        return moment.isoformat(timespec="milliseconds")

    def band_of(self, event: Event | Onset) -> Band | None:
        """As much of the event's band as the recording holds."""
        if isinstance(event, Onset) or event.band is None:
            return None
        low, high = event.band
        if low >= self.highest_frequency:
            return None
        return Band(low, min(high, self.highest_frequency))


def with_time_column(recordings: Iterable[Detected]) -> tuple[Iterable[Detected], bool]:
    """The same recordings, and whether their table has clock times. The first one decides."""
    rest = iter(recordings)
    first = next(rest, None)
    if first is None:
        return [], False
    return chain([first], rest), first.has_time_column
