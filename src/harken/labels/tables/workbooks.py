"""Spreadsheets, turned into the text that they would be saved as."""

import csv
import datetime
import io
from collections.abc import Sequence
from pathlib import Path

from harken.errors import LabelError
from harken.labels.text import normalise, read_bytes

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
# A ZIP archive, and the container of Excel's older format.
_SIGNATURES = (b"PK", b"\xd0\xcf")


def is_workbook(path: Path) -> bool:
    """Some programs give plain text a workbook's suffix, so that a spreadsheet opens it."""
    if path.suffix.lower() not in SUFFIXES:
        return False
    contents = read_bytes(path)
    return not contents or contents.startswith(_SIGNATURES)


def read_sheets(path: Path) -> dict[str, str]:
    """Each visible sheet that holds anything, as text with tabs."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    sheets = {}
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(path)))
        for sheet in workbook.sheets_metadata:
            if sheet.visible == SheetVisibleEnum.Visible:
                cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
                rows = cells.to_python()
                _check_times(path, rows)
                # Empty rows are put back, so that messages count rows as the spreadsheet does.
                rows_above = cells.start[0] if cells.start else 0
                sheets[sheet.name] = "\n" * rows_above + _as_text(rows)
    except CalamineError as cause:
        raise LabelError(f"{path}: is not a workbook that can be read: {cause}") from cause
    return {name: text for name, text in sheets.items() if text.strip()}


def _as_text(rows: Sequence[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(map(_cell, row) for row in rows)
    return normalise(text.getvalue())


def _cell(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")  # The class 1 is stored as the number 1.0.
    seconds = _seconds(value)
    if seconds is None:
        return str(value)
    minutes, seconds = divmod(round(seconds, 3), 60)  # A spreadsheet's times are milliseconds.
    return f"{minutes:.0f}:{seconds:06.3f}"


def _seconds(value: object) -> float | None:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    return None


def _check_times(path: Path, rows: Sequence[Sequence[object]]) -> None:
    """A spreadsheet takes `1:30` for an hour and a half, where a labeller means 90 seconds."""
    spans = []
    for row in rows:
        times = [seconds for seconds in map(_seconds, row) if seconds is not None]
        if len(times) > 1:
            spans += times
    if any(spans) and not any(round(seconds, 3) % 60 for seconds in spans):
        raise LabelError(
            f"{path}: every time is a whole minute, so the spreadsheet may have taken m:ss for "
            "h:mm; give the times in seconds"
        )
