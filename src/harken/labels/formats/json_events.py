"""harken's own JSON: an object for each event, in one list or one to a line."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from harken.events import Event
from harken.labels.detected import Detected, WriterOptions

Json = dict[str, Any]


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
