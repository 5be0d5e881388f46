"""Writing detections."""

import csv
from collections.abc import Iterable
from typing import TextIO

from harken.events import Event
from harken.labels.tables import escape

EVENT_HEADER = ("filename", "onset", "offset", "event_label", "confidence")


class EventWriter:
    """Writes the detections of any number of recordings as one table."""

    def __init__(self, file: TextIO) -> None:
        self._table = csv.writer(file, delimiter="\t", lineterminator="\n")
        self._table.writerow(EVENT_HEADER)

    def write(self, filename: str, events: Iterable[Event]) -> None:
        for event in events:
            onset, offset = format_seconds(event.onset), format_seconds(event.offset)
            self._table.writerow([escape(filename), onset, offset, escape(event.label), f"{event.confidence:.3f}"])


def format_seconds(seconds: float) -> str:
    """Milliseconds, or microseconds where those would lose a sample."""
    return f"{seconds:.6f}".removesuffix("000")
