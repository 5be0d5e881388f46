"""Delimited text, as programs, spreadsheets and people save it."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from harken.errors import LabelError

LARGEST_FILE = 1 << 30  # AudioSet's strong labels, the largest table in use, take 45 MB.
_SEPARATORS = "\t;,| "
_LINES_SEARCHED_FOR_HEADER = 30
# A leading dash alone is left as it is: many of DESED's file names start with one.
_FORMULA = re.compile(r"'*(\s*[=+@]|\s*-.*[(|!]|[\t\r])", re.DOTALL)


def escape(text: str) -> str:
    """Mark text that a spreadsheet would run as a formula with an apostrophe."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]

    def error(self, cause: object) -> LabelError:
        return LabelError(f"{self.path}:{self.line}: {cause}")

    def text(self, column: str) -> str:
        if not (cell := self.cells.get(column)):
            raise self.error(f"the {column} is missing")
        return unescape(cell)

    def number(self, column: str) -> float:
        # These are seconds and confidences, which nobody writes with a thousands separator.
        text = self.text(column)
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"the {column} {text!r} is not a plain number")
        return value


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise LabelError(f"{path}: is larger than the limit of {LARGEST_FILE >> 30} GiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as cause:
        raise LabelError(f"{path}: {(cause.strerror or 'cannot be read').lower()}") from cause
    except UnicodeDecodeError as cause:
        raise LabelError(f"{path}: is not UTF-8 text; save it again as UTF-8") from cause


def column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().casefold())


def find_header(path: Path, text: str, required: Collection[str]) -> tuple[int, str, list[str]]:
    """The line number, separator and cells of the first line that names the required columns."""
    for number, line in enumerate(text.split("\n", _LINES_SEARCHED_FOR_HEADER)[:_LINES_SEARCHED_FOR_HEADER], 1):
        for separator in _SEPARATORS:
            try:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            except csv.Error:
                continue
            if len(cells) > 1 and set(required) <= {column_name(cell) for cell in cells}:
                return number, separator, [cell.strip() for cell in cells]
    raise LabelError(f"{path}: has no header with the columns {', '.join(required)}")


def read_table(path: Path, required: Collection[str]) -> tuple[list[str], Iterator[Row]]:
    """A table's column names and its rows. Titles above the header and blank rows are passed over."""
    text = read_text(path)
    header_line, separator, header = find_header(path, text, required)
    columns = [column_name(cell) for cell in header]
    if twice := [name for name in columns if name and columns.count(name) > 1]:
        raise LabelError(f"{path}:{header_line}: has two columns named {twice[0]!r}")

    def rows() -> Iterator[Row]:
        body = io.StringIO("".join(text.split("\n", header_line)[header_line:]))
        reader = csv.reader(body, delimiter=separator, skipinitialspace=True)
        line = header_line + 1
        try:
            for raw in reader:
                cells = [cell.strip() for cell in raw]
                row = Row(path, line, dict(zip(columns, cells, strict=False)))
                if any("\n" in cell and separator in cell for cell in cells):
                    raise row.error("a quotation mark is not closed")
                if any(cells[len(columns) :]):
                    raise row.error(f"has more fields than the header; quote any text that holds a {separator!r}")
                # A header comes again where tables were joined end to end.
                if any(cells) and cells != header:
                    yield row
                line = header_line + reader.line_num + 1
        except csv.Error as cause:
            raise LabelError(f"{path}:{line}: {cause}") from cause

    return columns, rows()
