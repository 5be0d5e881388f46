"""Raven's selection tables."""

import itertools
import re
from collections.abc import Iterable, Iterator

from harken.events import Event
from harken.labels.contents import UNNAMED, LabelOptions, Labels
from harken.labels.detected import Detected, WriterOptions, with_time_column
from harken.labels.document import Document
from harken.labels.label_columns import find_label_column, holds_figures, last_resort
from harken.labels.tables.cells import format_text, one_line, parse_number
from harken.labels.tables.columns import Column
from harken.labels.tables.delimited import Row, Table

_HEADER = (
    "Selection",
    "View",
    "Channel",
    "Begin Time (s)",
    "End Time (s)",
    "Low Freq (Hz)",
    "High Freq (Hz)",
    "Begin File",
    "Begin Path",
    "File Offset (s)",
    "Annotation",
    "Confidence",
)
# Times along many files are large, so their differences have fewer exact digits.
_DECIMALS = 7
# The keys of Raven's own columns that have no unit, and so could pass for a labeller's.
_OWN_COLUMNS = re.compile(r"(begin|end|pfc).*|fileoffsets|occupancy")


def read(document: Document, options: LabelOptions) -> Labels | None:
    table = document.table
    if table is None or not _is_raven(table):
        return None
    begin = table.titled("Begin Time (s)") or table.column("onset")
    end = table.titled("End Time (s)") or table.column("offset")
    if begin is None or end is None:
        return None
    label = find_label_column(table, _labellers_columns(table), options)
    label = label or last_resort(table)
    rows = list(table.rows())
    names = _recording_names(table, rows)
    file_offset = table.titled("File Offset (s)")
    if len(set(names)) > 1 and file_offset is None:
        raise table.error("spans several recordings, so it needs Raven's File Offset (s) column")
    confidence = table.titled("Confidence") or table.titled("Score")
    low = table.titled("Low Freq (Hz)")
    high = table.titled("High Freq (Hz)")
    table.check_decimal_marks(begin, end, file_offset, low, high)
    identity = [table.titled("Selection"), table.titled("Channel"), begin, end]

    labels = Labels(events={} if rows else {UNNAMED: []})
    labels.columns = [column.title for column in table.columns]
    selections = _one_view_each(zip(names, rows, strict=True), identity, label)
    for name, row in selections:
        onset = row.seconds(begin)
        offset = row.seconds(end)
        start = row.seconds(file_offset) if file_offset and row.has(file_offset) else onset
        if start != onset:
            offset = round(start + offset - onset, _DECIMALS)
        text = row.text(label) if label and row.has(label) else ""
        score = _confidence(row, confidence)
        labels.add(row, name, text, (start, offset), options, score, row.band(low, high))
    labels.repairs["second views of a selection dropped"] = len(rows) - len(selections)
    labels.repairs["selections that run into the next recording, kept only in the first"] = (
        _count_crossings(table, [row for _, row in selections])
    )
    labels.repairs = +labels.repairs  # Without those that count nothing.
    return labels


def _is_raven(table: Table) -> bool:
    keys = {column.key for column in table.columns}
    names_files = any(column.key != "beginfile" for column in table.with_role("filename"))
    if names_files and not keys & {"view", "fileoffsets"}:
        return False  # Somebody's own table of several recordings, each timed from its start.
    return "selection" in keys or "begintimes" in keys


def _labellers_columns(table: Table) -> list[Column]:
    columns = table.with_role("label", "likely label")
    for column in table.with_role(None):
        if _OWN_COLUMNS.fullmatch(column.key):
            continue
        is_measurement = column.title.endswith(")") and holds_figures(table, column)
        if not is_measurement:
            columns.append(column)
    return sorted(columns, key=lambda column: column.index)


def _recording_names(table: Table, rows: list[Row]) -> list[str]:
    """Each row's recording: by its file, or by its path where that tells more of them apart."""
    choices = []
    for column in table.with_role("filename") + table.with_role("path"):
        if any(row.has(column) for row in rows):
            choices.append([row.text(column) if row.has(column) else UNNAMED for row in rows])
    names = max(choices, key=lambda names: len(set(names)), default=[UNNAMED] * len(rows))
    if UNNAMED in names and any(names):
        raise rows[names.index(UNNAMED)].error("names no recording, though other rows do")
    return names


def _one_view_each(
    rows: Iterable[tuple[str, Row]], identity: list[Column | None], label: Column | None
) -> list[tuple[str, Row]]:
    """A selection has a row for each view, and its label may be in only one of them."""
    number = identity[0]
    indices = [column.index for column in identity if column]
    chosen: dict[object, tuple[str, Row]] = {}
    for name, row in rows:
        is_numbered = number is not None and row.has(number)
        key = (name, *(row.cells[index] for index in indices)) if is_numbered else row.line
        if key not in chosen or (label and not chosen[key][1].has(label)):
            chosen[key] = name, row
    return list(chosen.values())


def _confidence(row: Row, column: Column | None) -> float:
    """A labeller's own column of this name may hold a rating, such as 3 or `sure`."""
    value = parse_number(row.cells[column.index]) if column else None
    return value if value is not None and 0 <= value <= 1 else 1.0


def _count_crossings(table: Table, rows: list[Row]) -> int:
    first = table.titled("Begin File")
    last = table.titled("End File")
    if first is None or last is None:
        return 0
    return sum(row.has(last) and row.cells[last.index] != row.cells[first.index] for row in rows)


def write(recordings: Iterable[Detected], options: WriterOptions) -> Iterator[str]:
    """Raven trusts either the times along all files, or a file and an offset, so both are given."""
    recordings, has_times = with_time_column(recordings)
    yield "\t".join([*_HEADER, "time"] if has_times else _HEADER) + "\n"
    selections = itertools.count(1)
    elapsed = 0.0
    for recording in recordings:
        for event in recording.ended():
            cells = [str(next(selections)), *_cells(event, recording, elapsed)]
            if has_times:
                cells.append(recording.time_of(event) or "")
            yield "\t".join(cells) + "\n"
        elapsed += recording.duration


def _cells(event: Event, recording: Detected, elapsed: float) -> list[str]:
    low, high = recording.band_of(event) or (0, recording.highest_frequency)
    return [
        "Spectrogram 1",
        str(recording.channel or 1),
        f"{elapsed + event.onset:.6f}",
        f"{elapsed + event.offset:.6f}",
        f"{low:.1f}".removesuffix(".0"),
        f"{high:.1f}".removesuffix(".0"),
        format_text(recording.name),
        format_text(str(recording.path.absolute())) if recording.path else "",
        f"{event.onset:.6f}",
        format_text(one_line(event.label)),
        f"{event.confidence:.3f}",
    ]
