"""A recording's events in order of onset, however many there are."""

import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from harken.events import Band, Event, in_time_order

MOST_IN_MEMORY = 10_000


class Spool:
    """Takes all the events at once, and can then be read once. Many events wait on disk."""

    def __init__(self, events: Iterable[Event]) -> None:
        rest = iter(events)
        self._in_memory = list(itertools.islice(rest, MOST_IN_MEMORY))
        self._database = None
        if len(self._in_memory) == MOST_IN_MEMORY:
            # With no name, SQLite makes a temporary file, sorts there, and removes it.
            self._database = sqlite3.connect("", check_same_thread=False)
            self._database.execute("CREATE TABLE events (label, onset, offset, score, low, high)")
            rows = map(_row, itertools.chain(self._in_memory, rest))
            self._database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)
            self._in_memory = []

    def __iter__(self) -> Iterator[Event]:
        yield from in_time_order(self._in_memory)
        if self._database:
            with closing(self._database):
                rows = self._database.execute("SELECT * FROM events ORDER BY onset, offset, label")
                for label, onset, offset, confidence, low, high in rows:
                    band = None if low is None else Band(low, high)
                    yield Event(label, onset, offset, confidence, band)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # To another machine they travel as a list.


def _row(event: Event) -> tuple[Any, ...]:
    low, high = event.band or (None, None)
    return event.label, event.onset, event.offset, event.confidence, low, high
