"""harken's own JSON: an object for each event, in one list or one to a line."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from harken.events import Event
from harken.labels.contents import DetectionOptions, LabelOptions, Labels
from harken.labels.detected import Detected, WriterOptions
from harken.labels.document import Document
from harken.labels.tables.delimited import Place, band_between
from harken.labels.text import normalise

Json = dict[str, Any]


def read(document: Document, options: LabelOptions) -> Labels | None:
    rows = document.json_items
    if rows is None or not all(isinstance(row, dict) and "event_label" in row for row in rows):
        return None
    labels = Labels(columns=["event_label"], confidences="either")
    for number, row in enumerate(rows, 1):
        place = Place(document.path, f"event {number}")
        try:
            name = normalise(str(row["filename"]))
            if row["offset"] is None and isinstance(options, DetectionOptions):
                continue  # Live detection announces a sound, and lists it again when it has ended.
            span = float(row["onset"]), float(row["offset"])
            confidence = float(row.get("confidence", 1))
            band = band_between(row.get("low_frequency"), row.get("high_frequency"))
        except (KeyError, TypeError, ValueError, OverflowError) as cause:
            raise place.error("expected a filename, and numbers for onset and offset") from cause
        label = normalise(str(row["event_label"]).strip())
        labels.add(place, name, label, span, options, confidence, band)
    return labels


def write_json(recordings: Iterable[Detected], options: WriterOptions) -> Iterator[str]:
    yield "["
    for index, row in enumerate(_rows(recordings)):
        yield (",\n" if index else "\n") + dumps(row)
    yield "\n]\n"


def write_jsonl(recordings: Iterable[Detected], options: WriterOptions) -> Iterator[str]:
    for row in _rows(recordings):
        yield dumps(row) + "\n"


def dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _rows(recordings: Iterable[Detected]) -> Iterator[Json]:
    for recording in recordings:
        for event in recording.events:
            row: Json = {
                "filename": recording.name,
                "onset": round(event.onset, 6),
                "offset": round(event.offset, 6) if isinstance(event, Event) else None,
                "event_label": event.label,
                "confidence": round(event.confidence, 3),
            }
            if recording.has_time_column:
                row["time"] = recording.time_of(event)
            band = recording.band_of(event)
            if band:
                row["low_frequency"] = round(band.low, 1)
                row["high_frequency"] = round(band.high, 1)
            yield row
