"""Raven's selection tables."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import PureWindowsPath

from harken.errors import LabelError
from harken.events import Event
from harken.labels.cells import format_text, one_line
from harken.labels.contents import UNNAMED, LabelOptions, Labels
from harken.labels.delimited import Row, Table, column_name, parse_number, unescape
from harken.labels.detected import Detected, WriterOptions, with_time_column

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
# Raven's own columns, and others that never hold the class. Measurements carry a unit in brackets.
_NOT_LABELS = re.compile(
    r"|selection|view|channel|onset|offset|(begin|end)_.*|.*\(.*\)|notes?|comments?|remarks?|confidence|score|time"
)


def is_raven(table: Table) -> bool:
    return "selection" in table.columns or any(
        cell.casefold().startswith("begin time") for cell in table.header
    )


def read_raven(table: Table, options: LabelOptions) -> Labels:
    table.check_once("onset", "offset")
    rows = list(table.rows())
    label_column = _label_column(table, rows, options)
    files = {_file(row) for row in rows}
    if len(files) > 1 and "file_offset_(s)" not in table.columns:
        raise LabelError(
            f"{table.path}: spans several recordings, so it needs Raven's File Offset (s) column"
        )

    labels, seen = Labels(events={} if rows else {UNNAMED: []}), set()
    # A selection has a row for each view, and its label may be in only one of them.
    for row in sorted(rows, key=lambda row: not row.cells.get(label_column or "")):
        name, onset, offset = _file(row), row.number("onset"), row.number("offset")
        key = (
            row.cells.get("selection") or row.line,
            row.cells.get("channel"),
            name,
            onset,
            offset,
        )
        if key in seen:
            labels.repairs["second views of a selection dropped"] += 1
            continue
        seen.add(key)
        label = unescape(row.cells.get(label_column, "")) if label_column else ""
        confidence = row.number("confidence") if row.cells.get("confidence") else 1.0
        if row.cells.get("file_offset_(s)") and (start := row.number("file_offset_(s)")) != onset:
            onset, offset = start, round(start + offset - onset, 7)
        labels.add(
            row, name, label, (onset, offset), options, confidence if confidence <= 1 else 1.0
        )
        if row.cells.get("end_file", name) != name != UNNAMED:
            labels.repairs[
                "selections that run into the next recording, kept only in the first"
            ] += 1
        low, high = (
            parse_number(row.cells.get(f"{edge}_freq_(hz)", "")) for edge in ("low", "high")
        )
        if low is not None and high is not None:
            labels.add_band(name, low, high)
    return labels


def _file(row: Row) -> str:
    if row.cells.get("begin_file"):
        return row.text("begin_file")
    # The path is from the annotator's computer, so only its last part counts.
    return PureWindowsPath(row.text("begin_path")).name if row.cells.get("begin_path") else UNNAMED


def _label_column(table: Table, rows: list[Row], options: LabelOptions) -> str | None:
    if options.label_column and column_name(options.label_column) in table.columns:
        return column_name(options.label_column)
    filled = {
        column: cell
        for cell, column in zip(table.header, table.columns, strict=True)
        if not _NOT_LABELS.fullmatch(column) and any(row.cells.get(column) for row in rows)
    }
    if len(filled) > 1:
        raise LabelError(
            f"{table.path}:{table.header_line}: the class could be in any of {', '.join(filled.values())}; "
            "say which with --label-column NAME"
        )
    return next(iter(filled), None)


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
