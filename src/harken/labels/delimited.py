"""Delimited text, as programs, spreadsheets and people save it."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from harken.errors import LabelError, some_of
from harken.labels.text import read_text

SEPARATORS = "\t;,| "
_SYNONYMS = {
    synonym: name
    for name, synonyms in {
        "filename": "filename file_name file segment_id",
        "onset": "onset start start_time begin_time",
        "offset": "offset end end_time",
        "event_label": "event_label label class",
        "event_labels": "event_labels labels",
        "duration": "duration",
    }.items()
    for synonym in synonyms.split()
}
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
    line: int | str
    cells: dict[str, str]

    def error(self, cause: object) -> LabelError:
        return LabelError(f"{self.path}:{self.line}: {cause}")

    def text(self, column: str) -> str:
        if not (cell := self.cells.get(column)):
            raise self.error(f"the {column} is missing")
        return unescape(cell)

    def number(self, column: str) -> float:
        value = parse_number(self.text(column))
        if value is None:
            raise self.error(f"the {column} {self.text(column)!r} is not a plain number")
        return value


def parse_number(text: str) -> float | None:
    # These are seconds, hertz and confidences, which nobody writes with a thousands separator.
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in text else None


def column_name(cell: str) -> str:
    """A header cell in the one spelling that the readers use: `Start Time (s)` becomes `onset`."""
    name = re.sub(r"[\s_-]+", "_", cell.strip().lstrip("# ").casefold())
    return _SYNONYMS.get(
        re.sub(r"_?[(\[](s|secs?|seconds)[)\]]$|_(s|sec|seconds)$", "", name), name
    )


def split_line(line: str, separator: str) -> list[str]:
    try:
        return [
            cell.strip()
            for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        ]
    except csv.Error:
        return [line]


@dataclass(frozen=True)
class Table:
    """Text with a header. Titles above the header and blank rows are passed over."""

    path: Path
    header_line: int
    separator: str
    header: list[str]
    body: str

    @classmethod
    def find(cls, path: Path, text: str, *alternatives: Collection[str]) -> Self | None:
        """The table under the first line that names all the columns of any alternative."""
        lines = text.split("\n", _LINES_SEARCHED_FOR_HEADER)[:_LINES_SEARCHED_FOR_HEADER]
        for number, line in enumerate(lines, 1):
            for separator in filter(line.__contains__, SEPARATORS):
                header = split_line(line, separator)
                columns = set(map(column_name, header))
                if any(columns.issuperset(required) for required in alternatives):
                    return cls(
                        path, number, separator, header, "".join(text.split("\n", number)[number:])
                    )
        return None

    @classmethod
    def read(cls, path: Path, *required: str) -> Self:
        table = cls.find(path, read_text(path), required)
        if table is None:
            raise LabelError(f"{path}: has no header with the columns {' and '.join(required)}")
        return table

    @cached_property
    def columns(self) -> list[str]:
        return [column_name(cell) for cell in self.header]

    def check_once(self, *columns: str) -> None:
        for column in columns:
            if len(cells := [cell for cell in self.header if column_name(cell) == column]) > 1:
                raise LabelError(
                    f"{self.path}:{self.header_line}: the columns {some_of(cells)} mean the same"
                )

    def cells(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells."""
        reader = csv.reader(io.StringIO(self.body), delimiter=self.separator, skipinitialspace=True)
        line = self.header_line + 1
        try:
            for raw in reader:
                cells = [cell.strip() for cell in raw]
                if self.header_line + reader.line_num > line and any(
                    self.separator in cell for cell in raw
                ):
                    raise csv.Error("a quotation mark is not closed")
                if any(cells[len(self.header) :]):
                    raise csv.Error(
                        f"has more fields than the header; quote any text that holds a {self.separator!r}"
                    )
                # A header comes again where tables were joined end to end.
                if any(cells) and cells != self.header:
                    yield line, cells
                line = self.header_line + reader.line_num + 1
        except csv.Error as cause:
            raise LabelError(f"{self.path}:{line}: {cause}") from cause

    def rows(self) -> Iterator[Row]:
        return (
            Row(self.path, line, dict(zip(self.columns, cells, strict=False)))
            for line, cells in self.cells()
        )
