"""A tally as rows."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from harken.labels.tables.cells import escape
from harken.reporting.activity.periods import Tally


class Row(NamedTuple):
    period: str
    event_label: str
    events: int
    seconds: float
    recorded_seconds: float


def rows(tally: Tally, classes: Sequence[str]) -> Iterator[Row]:
    """A row for each class in each period that was recorded."""
    bounds = np.searchsorted(tally.period_indices, np.arange(len(tally.names) + 1)).tolist()
    class_indices = tally.class_indices.tolist()
    events = tally.events.tolist()
    seconds = tally.seconds.tolist()
    recorded_seconds = tally.recorded_seconds.tolist()
    for period, name in enumerate(tally.names):
        recorded = recorded_seconds[period]
        cells = {class_indices[cell]: cell for cell in range(bounds[period], bounds[period + 1])}
        # Results without any event name no class, and what was recorded is still worth knowing.
        for class_index, label in enumerate(classes or [""]):
            cell = cells.get(class_index)
            if cell is None:
                yield Row(name, label, 0, 0.0, recorded)
            else:
                yield Row(name, label, events[cell], seconds[cell], recorded)


def table_text(tally: Tally, classes: Sequence[str], delimiter: str) -> str:
    cells = {text: escape(text) for text in ("", *tally.names, *classes)}
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow(Row._fields)
    for period, label, events, seconds, recorded in rows(tally, classes):
        writer.writerow([cells[period], cells[label], events, f"{seconds:.3f}", f"{recorded:.3f}"])
    return text.getvalue()
