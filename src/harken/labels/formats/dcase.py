"""Tables with a header: DCASE's strong, soft and weak labels and durations, and AudioSet's strong labels."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from harken.audio import is_audio_name
from harken.errors import LabelError
from harken.events import Event
from harken.labels.cells import format_seconds, format_text
from harken.labels.contents import UNNAMED, LabelOptions, Labels
from harken.labels.delimited import Row, Table, column_name, split_line
from harken.labels.detected import Detected, WriterOptions, with_time_column
from harken.labels.text import read_text

STRONG_COLUMNS, WEAK_COLUMNS = ("onset", "offset"), ("filename", "event_labels")
# AudioSet's labels are machine ids. This file, if it lies beside them, gives their names.
_AUDIOSET_NAMES = "mid_to_display_name.tsv"


def read_strong(table: Table, options: LabelOptions) -> Labels:
    label_column = _label_column(table, options)
    table.check_once("filename", "onset", "offset", "confidence", label_column or "event_label")
    named, soft = "filename" in table.columns, "confidence" in table.columns
    display_names = _audioset_names(table.path.with_name(_AUDIOSET_NAMES))
    labels = Labels(events={} if named else {UNNAMED: []})
    for row in table.rows():
        name = _filename(row, labels.events) if named else UNNAMED
        labels.events.setdefault(name, [])
        blank = not any(
            row.cells.get(column) for column in (*STRONG_COLUMNS, label_column or "onset")
        )
        # AudioSet's framed tables also list what is absent.
        if not blank and "NOT_PRESENT" not in row.cells.values():
            label = row.text(label_column) if label_column else ""
            span, confidence = (
                (row.number("onset"), row.number("offset")),
                row.number("confidence") if soft else 1.0,
            )
            labels.add(row, name, display_names.get(label, label), span, options, confidence)
    return labels


def read_weak(table: Table) -> Labels:
    table.check_once(*WEAK_COLUMNS)
    if "onset" in table.columns or "offset" in table.columns:
        raise LabelError(
            f"{table.path}:{table.header_line}: has only one of the columns onset and offset"
        )
    labels = Labels()
    for row in table.rows():
        names = {name.strip() for name in row.cells.get("event_labels", "").split(",")}
        labels.tags.setdefault(_filename(row, labels.tags), set()).update(names - {""})
    return labels


def read_durations(path: Path) -> dict[str, float]:
    durations: dict[str, float] = {}
    for row in Table.read(path, "filename", "duration").rows():
        name, seconds = row.text("filename"), row.number("duration")
        if seconds <= 0:
            raise row.error(f"the duration of {name!r} must be above 0")
        if durations.setdefault(name, seconds) != seconds:
            raise row.error(f"{name!r} has two different durations")
    return durations


def _filename(row: Row, earlier: Iterable[str]) -> str:
    """A row with a name alone declares a recording without events. A footnote must not pass for one."""
    name = row.text("filename")
    if (
        sum(map(bool, row.cells.values())) == 1
        and is_audio_name(next(iter(earlier), ""))
        and not is_audio_name(name)
    ):
        raise row.error(f"{name!r} is neither a row of labels nor the name of a recording")
    return name


def _label_column(table: Table, options: LabelOptions) -> str | None:
    for wanted in (column_name(options.label_column or "event_label"), "event_label"):
        if wanted in table.columns:
            return wanted
    others = [
        cell
        for cell, column in zip(table.header, table.columns, strict=True)
        if column not in ("", "filename", "onset", "offset", "confidence", "duration", "index")
    ]
    if others:
        raise LabelError(
            f"{table.path}:{table.header_line}: has no event_label column; "
            f"say which of {', '.join(others)} holds the class with --label-column NAME"
        )
    return None


def _audioset_names(path: Path) -> dict[str, str]:
    rows = (
        (split_line(line, "\t") for line in read_text(path).split("\n")) if path.is_file() else ()
    )
    return {cells[0]: cells[1] for cells in rows if len(cells) > 1}


def write_tsv(recordings: Iterable[Detected], options: WriterOptions) -> Iterator[str]:
    return _write(recordings, "\t")


def write_csv(recordings: Iterable[Detected], options: WriterOptions) -> Iterator[str]:
    return _write(recordings, ",")


def _write(recordings: Iterable[Detected], separator: str) -> Iterator[str]:
    recordings, has_times = with_time_column(recordings)
    header = ["filename", "onset", "offset", "event_label", "confidence"]
    if has_times:
        header.append("time")
    yield separator.join(header) + "\n"
    for recording in recordings:
        name = format_text(recording.name, separator)
        for event in recording.events:
            cells = [
                name,
                format_seconds(event.onset),
                format_seconds(event.offset) if isinstance(event, Event) else "",
                format_text(event.label, separator),
                f"{event.confidence:.3f}",
            ]
            if has_times:
                cells.append(recording.time_of(event) or "")
            yield separator.join(cells) + "\n"
