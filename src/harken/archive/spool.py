"""A recording's events in order of onset, however many there are."""

import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from harken.events import Event, in_time_order

_MOST_IN_MEMORY = 10_000


class Spool:
    """Takes all the events at once, and can then be read once. Beyond a few thousand, they wait on disk."""

    def __init__(self, events: Iterable[Event]) -> None:
        rest = iter(events)
        self._first = list(itertools.islice(rest, _MOST_IN_MEMORY))
        self._database = None
        if len(self._first) == _MOST_IN_MEMORY:
            # With no name, SQLite makes a temporary file, sorts there, and removes it.
            self._database = sqlite3.connect("", check_same_thread=False)
            self._database.execute("CREATE TABLE events (label, onset, offset, confidence)")
            rows = (
                (event.label, event.onset, event.offset, event.confidence)
                for event in itertools.chain(self._first, rest)
            )
            self._database.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
            self._first = []

    def __iter__(self) -> Iterator[Event]:
        yield from in_time_order(self._first)
        if self._database:
            with closing(self._database):
                yield from itertools.starmap(
                    Event, self._database.execute("SELECT * FROM events ORDER BY 2, 3, 1")
                )

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # To another machine they travel as a list.
