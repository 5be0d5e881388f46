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
    if rows is None or (rows and not any(map(_is_event, rows))):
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
            low = float(row.get("low_frequency") or 0)
            high = float(row.get("high_frequency") or 0)
            label = "" if row["event_label"] is None else normalise(str(row["event_label"]))
        except (KeyError, TypeError, ValueError, OverflowError) as cause:
            raise place.error(
                "expected a filename, an event_label, and numbers for onset and offset"
            ) from cause
        labels.add(place, name, label.strip(), span, options, confidence, band_between(low, high))
    return labels


def _is_event(item: object) -> bool:
    return isinstance(item, dict) and "event_label" in item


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
