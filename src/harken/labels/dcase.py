"""DCASE's tables: strong, soft and weak labels, durations, and detections."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from harken.errors import LabelError
from harken.events import Event
from harken.labels.tables import Row, escape, read_table

_STRONG_COLUMNS = ("onset", "offset", "event_label")
EVENT_HEADER = ("filename", *_STRONG_COLUMNS, "confidence")


@dataclass(frozen=True)
class Labels:
    """What a file says about each recording that it names. A recording with an empty list was checked."""

    events: dict[str, list[Event]] = field(default_factory=dict)
    # Weak labels: the classes heard somewhere in a recording.
    tags: dict[str, set[str]] = field(default_factory=dict)


def read_labels(path: Path) -> Labels:
    """A strong, soft or weak table, by its columns."""
    columns, rows = read_table(path, ["filename"])
    labels = Labels()
    if set(_STRONG_COLUMNS) <= set(columns):
        for row in rows:
            events = labels.events.setdefault(row.text("filename"), [])
            if any(row.cells.get(column) for column in _STRONG_COLUMNS):
                events.append(_event(row, soft="confidence" in columns))
    elif "event_labels" in columns and "onset" not in columns:
        for row in rows:
            names = {name.strip() for name in row.cells.get("event_labels", "").split(",")}
            labels.tags.setdefault(row.text("filename"), set()).update(names - {""})
    else:
        raise LabelError(
            f"{path}: needs the columns onset, offset and event_label, or event_labels for weak labels; "
            f"it has {', '.join(columns)}"
        )
    return labels


def _event(row: Row, soft: bool) -> Event:
    label, onset, offset = row.text("event_label"), row.number("onset"), row.number("offset")
    confidence = row.number("confidence") if soft else 1.0
    if not 0 <= confidence <= 1:
        raise row.error(f"the confidence {confidence} is not between 0 and 1")
    try:
        return Event(label, onset, offset, confidence)
    except ValueError as cause:
        raise row.error(f"{label!r} in {row.text('filename')!r}: {cause}") from cause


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
