"""Tables with a header: DCASE's strong, soft and weak labels, AudioSet's, and people's own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harken.audio import is_audio_name
from harken.errors import LabelError, some_of
from harken.events import Event
from harken.labels.contents import UNNAMED, DetectionOptions, LabelOptions, Labels, UnknownFormat
from harken.labels.detected import Detected, WriterOptions, with_time_column
from harken.labels.document import Document
from harken.labels.label_columns import find_label_column, holds_figures, last_resort, undecided
from harken.labels.tables.cells import DECIMALS, format_seconds, format_text, parse_number
from harken.labels.tables.columns import Column
from harken.labels.tables.delimited import Row, Table, split_line
from harken.labels.text import read_text

# AudioSet's labels are machine ids. This file, if it lies beside them, gives their names.
_AUDIOSET_NAMES = "mid_to_display_name.tsv"
# How people, pandas, R and Excel leave a cell empty.
_BLANKS = frozenset(["", "-", "na", "n/a", "#n/a", "nan", "none", "null"])
_PLURALS = ("eventlabels", "labels", "classes", "tags", "events", "annotations")


def read(document: Document, options: LabelOptions) -> Labels | None:
    table = document.table
    if table is None:
        return None
    if table.with_role("onset", "offset", "time"):
        labels = _read_strong(table, options)
    else:
        labels = _read_weak(table, options)
    labels.columns = [column.title for column in table.columns]
    return labels


def read_durations(path: Path) -> dict[str, float]:
    """The seconds that each recording lasts."""
    table = Document.read(path).table
    filename = table and _filename_column(table)
    duration = table and table.column("duration")
    if not (table and filename and duration):
        raise LabelError(f"{path}: has no header with the columns filename and duration")
    table.check_decimal_marks(duration)
    durations: dict[str, float] = {}
    for row in table.rows():
        name = row.text(filename)
        if name.casefold() in ("total", "sum"):
            continue
        seconds = row.seconds(duration)
        if seconds <= 0:
            raise row.error(f"the duration of {name!r} must be above 0")
        if durations.setdefault(name, seconds) != seconds:
            raise row.error(f"{name!r} has two different durations")
    return durations


@dataclass(frozen=True)
class _Times:
    """The columns that time an event. Without an end, each row is a point."""

    onset: Column
    end: Column | None

    @classmethod
    def of(cls, table: Table, options: LabelOptions) -> Self:
        onset = table.column("onset") or table.column("time")
        end = table.column("offset") or table.column("duration")
        unknown = table.with_role(None)
        is_points = options.point_width and not any(holds_figures(table, each) for each in unknown)
        if onset is None or not (end or is_points):
            raise _not_understood(table, "offset or duration" if onset else "onset")
        if end and (onset.factor is None) != (end.factor is None):
            # `start (s)` beside `end` is plain enough, but `start (ms)` beside `duration` is not.
            stated, bare = (end, onset) if onset.factor is None else (onset, end)
            if stated.factor and stated.factor != 1:
                raise table.error(f"{stated.title!r} has a unit, so {bare.title!r} needs one too")
        return cls(onset, end)

    def span(self, row: Row) -> tuple[float, float]:
        onset = row.seconds(self.onset)
        if self.end is None:
            return onset, onset
        if self.end.role == "duration":
            return onset, round(onset + row.seconds(self.end), DECIMALS)
        return onset, row.seconds(self.end)


def _read_strong(table: Table, options: LabelOptions) -> Labels:
    times = _Times.of(table, options)
    filename = _filename_column(table)
    label = _label_column(table, filename, options)
    if filename is None:
        _check_one_recording(table, times.onset, label)
    confidence = _confidence_column(table, options)
    low = table.column("low")
    high = table.column("high")
    table.check_decimal_marks(times.onset, times.end, low, high)
    display_names = _audioset_names(table.path.with_name(_AUDIOSET_NAMES))

    labels = Labels(events={} if filename else {UNNAMED: []}, confidences="either")
    for row in table.rows():
        name = row.text(filename) if filename else UNNAMED
        if name not in labels.events:
            _check_not_footnote(row, name, labels.events)
            labels.events[name] = []
        end = row.cells[(times.end or times.onset).index]
        if not end[:1].isdigit() and _holds_no_event(row, times, label, options):
            continue
        if "NOT_PRESENT" in row.cells:  # AudioSet's framed tables also list what is absent.
            continue
        text = row.text(label) if label else ""
        score = row.number(confidence) if confidence and row.has(confidence) else 1.0
        band = row.band(low, high) if high else None
        labels.add(row, name, display_names.get(text, text), times.span(row), options, score, band)
    return labels


def _holds_no_event(row: Row, times: _Times, label: Column | None, options: LabelOptions) -> bool:
    def is_blank(column: Column | None) -> bool:
        return column is None or row.cells[column.index].casefold() in _BLANKS

    if not is_blank(times.end):
        return False
    if is_blank(times.onset):
        # DAS lists a class that does not occur in a row without times.
        return is_blank(label) or (times.end is not None and times.end.key == "stopseconds")
    # Live detection announces a sound in a row without an offset, and lists it when it has ended.
    return times.end is not None and isinstance(options, DetectionOptions)


def _read_weak(table: Table, options: LabelOptions) -> Labels:
    filename = _filename_column(table)
    if filename is None or not (options.label_column or table.with_role("label", "likely label")):
        raise _not_understood(table, "onset or event_labels")
    label = _label_column(table, filename, options)
    if label is None:
        raise _not_understood(table, "event_labels")
    figures = [each for each in table.with_role(None) if holds_figures(table, each)]
    if label.key != "eventlabels" and any(each != label for each in figures):
        raise _not_understood(table, "onset")  # Those numbers may well be times.

    labels = Labels()
    for row in table.rows():
        name = row.text(filename)
        _check_not_footnote(row, name, labels.tags)
        text = row.text(label) if row.has(label) else ""
        tags = text.split(",") if label.key in _PLURALS else [text]
        labels.tags.setdefault(name, set()).update(filter(None, map(str.strip, tags)))
    return labels


def _filename_column(table: Table) -> Column | None:
    named = table.titled("filename") or table.column("filename")
    paths = table.with_role("path")
    if named and paths:
        # Recorders give the same names in different folders, which only the path tells apart.
        files = {path.replace("\\", "/").rpartition("/")[2] for path in table.values(paths[0])}
        if files == table.values(named) and len(files) < len(table.values(paths[0])):
            return paths[0]
    if named or paths:
        return named or paths[0]
    for column in table.with_role(None, "likely label", "remark"):
        if table.values(column) and all(map(is_audio_name, table.values(column))):
            return column
    return None


def _label_column(table: Table, filename: Column | None, options: LabelOptions) -> Column | None:
    named = table.titled(options.label_column) if options.label_column else None
    plain = table.with_role("label")
    if named or len(plain) == 1:
        return named or plain[0]
    others = plain or [each for each in table.with_role("likely label", None) if each != filename]
    found = find_label_column(table, others, options)
    if found and found.role:
        return found
    unknown = [column for column in others if table.values(column)]
    if unknown:
        raise undecided(table, unknown, options)
    vague = last_resort(table)
    if vague and vague != filename:
        raise undecided(table, [vague], options)
    return None


def _confidence_column(table: Table, options: LabelOptions) -> Column | None:
    if options.confidences == "ignore" and not isinstance(options, DetectionOptions):
        return None
    confidence = table.titled("confidence") or table.column("confidence")
    score = table.column("score")
    if confidence or not score:
        return confidence
    if options.confidences != "soft" and not isinstance(options, DetectionOptions):
        return None
    values = map(parse_number, table.values(score))
    return score if all(value is not None and 0 <= value <= 1 for value in values) else None


def _check_one_recording(table: Table, onset: Column, label: Column | None) -> None:
    """A column before the times that is not understood may be what tells recordings apart."""
    for column in table.with_role(None):
        if column.index < onset.index and column != label and len(table.values(column)) > 1:
            raise table.error(
                f"the column {column.title!r} is not understood; call it filename if it names the "
                "recordings, or else notes"
            )


def _check_not_footnote(row: Row, name: str, earlier: Iterable[str]) -> None:
    """A row with a name alone declares a recording without events. A footnote looks the same."""
    is_alone = sum(map(bool, row.cells)) == 1
    if is_alone and is_audio_name(next(iter(earlier), "")) and not is_audio_name(name):
        raise row.error(f"{name!r} is neither a row of labels nor the name of a recording")


def _not_understood(table: Table, missing: str) -> LabelError:
    unknown = [column.title for column in table.with_role(None)]
    cause = f"has no {missing} column"
    if unknown:
        cause += (
            f", and harken does not understand {some_of(unknown)}; "
            "times are onset and offset, in seconds unless the title says ms or min"
        )
    elif table.with_role("onset", "time"):
        cause += "; if its rows are points, give them a width with `point_width=SECONDS`"
    has_times = table.with_role("onset", "offset")
    return table.error(cause, LabelError if has_times else UnknownFormat)


def _audioset_names(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    rows = (split_line(line, "\t") for line in read_text(path).split("\n"))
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
