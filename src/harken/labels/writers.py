"""Writing detections, in formats that other programs open. Each writer gives its text piece by piece."""

import csv
import functools
import html
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from harken.events import Event, Onset
from harken.labels.delimited import escape

FormatName = Literal["tsv", "csv", "json", "audacity", "raven", "vtt", "labelstudio"]

_COLUMNS = ("filename", "onset", "offset", "event_label", "confidence")
_RAVEN_COLUMNS = (
    *(
        "Selection",
        "View",
        "Channel",
        "Begin Time (s)",
        "End Time (s)",
        "Low Freq (Hz)",
        "High Freq (Hz)",
    ),
    *("Begin File", "Begin Path", "File Offset (s)", "Annotation", "Confidence"),
)


@dataclass(frozen=True)
class Detected:
    """One recording's events, and what some formats say about where they came from."""

    name: str
    events: Iterable[Event | Onset]
    duration: float = 0.0
    path: Path | None = None
    channel: int | None = None
    highest_frequency: float = 8000.0
    model: str = "harken"

    def ended(self) -> Iterator[Event]:
        return (event for event in self.events if isinstance(event, Event))


def format_seconds(seconds: float) -> str:
    """Milliseconds, or microseconds where those would lose a sample."""
    return f"{seconds:.6f}".removesuffix("000")


@functools.lru_cache(4096)
def _cell(text: str, separator: str = "\t") -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow([escape(text)])
    return line.getvalue().removesuffix("\r\n")


def _one_line(text: str) -> str:
    return re.sub(r"[\t\r\n]+", " ", text)


def _table(separator: str, recordings: Iterable[Detected]) -> Iterator[str]:
    yield separator.join(_COLUMNS) + "\n"
    for recording in recordings:
        for event in recording.events:
            offset = format_seconds(event.offset) if isinstance(event, Event) else ""
            name, label = _cell(recording.name, separator), _cell(event.label, separator)
            yield separator.join(
                [name, format_seconds(event.onset), offset, label, f"{event.confidence:.3f}\n"]
            )


def _json_list(
    items: Iterable[Iterable[str]], opening: str = "[", closing: str = "]\n"
) -> Iterator[str]:
    yield opening
    for index, pieces in enumerate(items):
        yield ",\n" if index else "\n"
        yield from pieces
    yield "\n" + closing


def _dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _json(recordings: Iterable[Detected]) -> Iterator[str]:
    rows = (
        (
            recording.name,
            round(event.onset, 6),
            round(event.offset, 6) if isinstance(event, Event) else None,
            event.label,
            round(event.confidence, 3),
        )
        for recording in recordings
        for event in recording.events
    )
    return _json_list([_dumps(dict(zip(_COLUMNS, row, strict=True)))] for row in rows)


def _audacity(recordings: Iterable[Detected]) -> Iterator[str]:
    for event in (event for recording in recordings for event in recording.ended()):
        # Audacity knows no quoting, so only what a spreadsheet would misread gets any.
        label = _one_line(event.label)
        yield f"{event.onset:.6f}\t{event.offset:.6f}\t{_cell(label) if label.startswith(chr(34)) else escape(label)}\n"


def _raven(recordings: Iterable[Detected]) -> Iterator[str]:
    """Raven trusts either the times along all files laid end to end, or the file and offset, so both are given."""
    yield "\t".join(_RAVEN_COLUMNS) + "\n"
    selection, elapsed = 0, 0.0
    for recording in recordings:
        file, path = (
            _cell(recording.name),
            _cell(str(recording.path.absolute())) if recording.path else "",
        )
        for event in recording.ended():
            selection += 1
            begin, end = elapsed + event.onset, elapsed + event.offset
            yield (
                f"{selection}\tSpectrogram 1\t{recording.channel or 1}\t{begin:.6f}\t{end:.6f}\t"
                f"0\t{recording.highest_frequency:.0f}\t{file}\t{path}\t{event.onset:.6f}\t"
                f"{_cell(_one_line(event.label))}\t{event.confidence:.3f}\n"
            )
        elapsed += recording.duration


def _vtt(recordings: Iterable[Detected]) -> Iterator[str]:
    def clock(milliseconds: int) -> str:
        minutes, rest = divmod(milliseconds, 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}"

    yield "WEBVTT - sounds found by harken\n"
    for event in (event for recording in recordings for event in recording.ended()):
        start = round(event.onset * 1000)
        end = max(start + 1, round(event.offset * 1000))
        yield f"\n{clock(start)} --> {clock(end)}\n{html.escape(_one_line(event.label), quote=False)}\n"


def _label_studio(recordings: Iterable[Detected]) -> Iterator[str]:
    def region(number: int, event: Event, recording: Detected) -> list[str]:
        times = {"start": round(event.onset, 6), "end": round(event.offset, 6)}
        value = times | {"channel": (recording.channel or 1) - 1, "labels": [event.label]}
        control = {"id": f"r{number}", "type": "labels", "from_name": "label", "to_name": "audio"}
        return [
            _dumps(
                control
                | {
                    "original_length": recording.duration,
                    "score": round(event.confidence, 3),
                    "value": value,
                }
            )
        ]

    def task(recording: Detected) -> Iterator[str]:
        regions, total, count = enumerate(recording.ended(), 1), 0.0, 0

        def counted() -> Iterator[list[str]]:
            nonlocal total, count
            for count, event in regions:
                total += event.confidence
                yield region(count, event, recording)

        opening = f'{{"predictions": [{{"model_version": {_dumps(recording.model)}, "result": ['
        yield from _json_list(counted(), opening, "]")
        yield f', "score": {total / max(count, 1):.3f}}}], "data": {_dumps({"audio": recording.name})}}}'

    return _json_list(map(task, recordings))


class Format(NamedTuple):
    write: Callable[[Iterable[Detected]], Iterator[str]]
    suffix: str
    # How a file of ours starts, where that tells it from somebody's labels.
    openings: tuple[str, ...]
    # Whether it can say which recording an event is in.
    names_recordings: bool = True
    # Whether it takes events in the order in which they end.
    live: bool = True


FORMATS: dict[FormatName, Format] = {
    "tsv": Format(functools.partial(_table, "\t"), ".tsv", ("\t".join(_COLUMNS) + "\n",)),
    "csv": Format(functools.partial(_table, ","), ".csv", (",".join(_COLUMNS) + "\n",)),
    "raven": Format(_raven, ".Table.1.selections.txt", ("\t".join(_RAVEN_COLUMNS) + "\n",)),
    "audacity": Format(_audacity, ".txt", (), names_recordings=False),
    "json": Format(_json, ".json", ('[\n{"filename": ', "[\n]\n")),
    "labelstudio": Format(
        _label_studio, ".json", ('[\n{"predictions": [{"model_version": ',), live=False
    ),
    "vtt": Format(
        _vtt, ".vtt", ("WEBVTT - sounds found by harken\n",), names_recordings=False, live=False
    ),
}


def format_of(path: Path) -> FormatName | None:
    """The format that a file's suffix stands for."""
    name = path.name.lower()
    if name.endswith(".selections.txt"):
        return "raven"
    return next((key for key, format in FORMATS.items() if name.endswith(format.suffix)), None)
