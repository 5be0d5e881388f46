"""Delimited text, as programs, spreadsheets and people save it."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harken.audio import is_audio_name
from harken.errors import LabelError, some_of
from harken.events import Band
from harken.labels.tables.cells import (
    DECIMALS,
    could_be_thousands,
    decimal_mark,
    parse_number,
    parse_time,
    unescape,
)
from harken.labels.tables.columns import CLOCK, Column, Role, parse_title, title_key

# Rarest in labels first.
SEPARATORS = "\t;,| "
MOST_TITLE_LINES = 30
# ELAN writes each time in several units, of which the coarsest is milliseconds.
_SAME_SECONDS = 0.0011
_COMMA_IN_NUMBER = re.compile(r",(?<=\d,)\d")
_QUOTED_NUMBER = re.compile(r'"[\d.]+,\d')


@dataclass(slots=True)
class Place:
    """Where in a file something stands."""

    path: Path
    line: int | str

    def error(self, cause: object) -> LabelError:
        return LabelError(f"{self.path}:{self.line}: {cause}")


@dataclass(slots=True)
class Row(Place):
    # One for each column, without spaces around it.
    cells: list[str]

    def has(self, column: Column) -> bool:
        return bool(self.cells[column.index])

    def text(self, column: Column) -> str:
        cell = self.cells[column.index]
        if not cell:
            raise self.error(f"the {column.title} is missing")
        return unescape(cell)

    def number(self, column: Column) -> float:
        cell = self.cells[column.index]
        value = parse_number(cell)
        if value is not None:
            return value
        percent = parse_number(cell.removesuffix("%").strip())
        if percent is None:
            raise self.error(f"the {column.title} {self.text(column)!r} is not a number")
        return round(percent / 100, DECIMALS)

    def seconds(self, column: Column) -> float:
        cell = self.cells[column.index]
        value = parse_number(cell)
        if value is None:
            value = parse_time(cell)
            if value is None:
                raise self.error(
                    f"the {column.title} {self.text(column)!r} is neither a number nor h:mm:ss"
                )
            return value
        if column.factor is None or column.factor == 1 or value == 0:
            return value
        if column.factor == CLOCK:
            raise self.error(f"the {column.title} {cell!r} has no colon, though its title has")
        return round(value * column.factor, DECIMALS)

    def band(self, low: Column | None, high: Column | None) -> Band | None:
        """The row's frequency bounds, if it has both."""
        if low is None or high is None:
            return None
        return band_between(self._hertz(low), self._hertz(high))

    def _hertz(self, column: Column) -> float | None:
        value = parse_number(self.cells[column.index])
        return value and value * (column.factor or 1)


def band_between(low: float | None, high: float | None) -> Band | None:
    """A band, unless a bound is missing. Audacity writes a missing one as -1."""
    if low is None or high is None or not 0 <= low < high:
        return None
    return Band(low, high)


def split_line(line: str, separator: str) -> list[str]:
    if '"' not in line:
        cells = line.split() if separator == " " else line.split(separator)
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            cells = [line]
    return [cell.strip() for cell in cells]


def is_value(cell: str) -> bool:
    """Whether a cell is a time or a recording, which no title of a column is."""
    return parse_time(cell) is not None or is_audio_name(cell)


@dataclass(frozen=True)
class Table:
    """Text with a header. Titles above the header and blank rows are passed over."""

    path: Path
    # Counted from 1.
    header_line: int
    separator: str
    columns: tuple[Column, ...]
    # The lines under the header.
    body: Sequence[str]

    @classmethod
    def find(cls, path: Path, lines: Sequence[str]) -> Self | None:
        """The table under the line that is most like a header, if any is."""
        best = None
        for number, line in enumerate(lines[:MOST_TITLE_LINES], 1):
            if line[:1].isdigit():
                continue
            header = _parse_header(line)
            if header and (best is None or header.rank > best[1].rank):
                best = number, header
                if header.rank == _Header.CERTAIN:
                    break
        if best is None:
            return None
        number, header = best
        return cls(path, number, header.separator, header.columns, lines[number:])

    def error(self, cause: str, kind: type[LabelError] = LabelError) -> LabelError:
        return kind(f"{self.path}:{self.header_line}: {cause}")

    def with_role(self, *roles: Role | None) -> list[Column]:
        return [column for column in self.columns if column.role in roles]

    def titled(self, title: str) -> Column | None:
        """The column of this title, whatever its case and punctuation."""
        key = title_key(title)
        return self._only([column for column in self.columns if column.key == key])

    def column(self, role: Role) -> Column | None:
        """The column that plays a role. Several may, if they hold the same times."""
        columns = self.with_role(role)
        if len(columns) > 1 and role in ("onset", "offset", "duration") and self._agree(columns):
            return columns[0]
        return self._only(columns)

    def values(self, column: Column) -> set[str]:
        """The different cells in a column. The first call goes through the whole table."""
        return self._values[column.index]

    def check_decimal_marks(self, *columns: Column | None) -> None:
        """Refuse a number such as `1,234`, unless the other numbers show that it has decimals."""
        numeric = [column for column in columns if column]
        # Milliseconds are often whole numbers above a thousand, and seconds seldom are.
        are_small = any(0 < (column.factor or 1) < 1 for column in numeric)
        has_comma = _QUOTED_NUMBER if self.separator == "," else _COMMA_IN_NUMBER
        if not are_small and not has_comma.search("\n".join(self.body)):
            return
        marks = {decimal_mark(cell) for column in numeric for cell in self.values(column)} - {None}
        if self.separator == ",":
            marks.add(".")  # Where points mark thousands, semicolons separate fields.
        if not marks and not are_small:
            return
        for row in self.rows():
            for column in numeric:
                cell = row.cells[column.index]
                if could_be_thousands(cell) and not any(mark in cell for mark in marks if mark):
                    raise row.error(
                        f"the {column.title} {cell!r} could have decimals or thousands; "
                        "save the numbers without thousands separators"
                    )

    def rows(self) -> Iterator[Row]:
        titles = [column.title for column in self.columns]
        width = len(titles)
        lines = (line + "\n" for line in self.body)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        line = self.header_line + 1
        try:
            for raw in reader:
                cells = list(map(str.strip, raw))
                last_line = self.header_line + reader.line_num
                if last_line > line:
                    self._check_quotes(raw, line)
                if len(cells) != width:
                    cells = self._fitted(cells, line)
                is_comment = cells[0][:2] == "# " and not any(map(is_value, cells))
                # A header comes again where tables were joined end to end.
                if any(cells) and cells != titles and not is_comment:
                    yield Row(self.path, line, cells)
                line = last_line + 1
        except csv.Error as cause:
            raise Place(self.path, line).error(cause) from cause

    @functools.cached_property
    def _values(self) -> list[set[str]]:
        values: list[set[str]] = [set() for _ in self.columns]
        for row in self.rows():
            for seen, cell in zip(values, row.cells, strict=True):
                seen.add(cell)
        return [seen - {""} for seen in values]

    def _only(self, columns: list[Column]) -> Column | None:
        if len(columns) > 1:
            titles = some_of(column.title for column in columns)
            raise self.error(f"the columns {titles} mean the same; keep one of them")
        return columns[0] if columns else None

    def _agree(self, columns: list[Column]) -> bool:
        for row in self.rows():
            if not any(map(row.has, columns)):
                continue
            try:
                times = [row.seconds(column) for column in columns]
            except LabelError:
                return False
            if max(times) - min(times) > _SAME_SECONDS:
                return False
        return True

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        width = len(self.columns)
        if any(cells[width:]) and not cells[0].startswith("# "):
            raise Place(self.path, line).error(
                f"has more fields than the header; quote any text that holds a {self.separator!r}"
            )
        return [*cells, *itertools.repeat("", width)][:width]

    def _check_quotes(self, cells: list[str], line: int) -> None:
        """A note may run over several lines, but must not have swallowed the rows below it."""
        for cell in cells:
            for swallowed in cell.split("\n")[1:]:
                fields = swallowed.split(self.separator)
                if len(fields) > 1 and any(map(is_value, fields)):
                    raise Place(self.path, line).error("a quotation mark is not closed")


@dataclass(frozen=True)
class _Header:
    CERTAIN = 4

    separator: str
    columns: tuple[Column, ...]

    @property
    def rank(self) -> int:
        """How sure it is that the line is a header, and not a title. 0 if it is none."""
        roles = [column.role for column in self.columns if column.role not in (None, "remark")]
        is_timed = "onset" in roles and ("offset" in roles or "duration" in roles)
        if self.separator == " ":
            # Any title has spaces, and may speak of audio, labels, starts and ends.
            is_plain = is_timed or self.columns[0].key == "filename"
            return int(is_plain and len(roles) >= max(2, len(self.columns) - 1))
        if is_timed:
            return self.CERTAIN
        if len(roles) > 1:
            return 3
        return 2 if "filename" in roles else 0


@functools.lru_cache(256)
def _parse_header(line: str) -> _Header | None:
    line = re.sub(r"^# +", "", line)  # As NumPy writes a header.
    headers = []
    for separator in SEPARATORS:
        titles = split_line(line, separator) if separator in line else []
        if sum(map(bool, titles)) > 1:
            columns = tuple(itertools.starmap(parse_title, enumerate(titles)))
            header = _Header(separator, columns)
            # The classes of a score file may be numbers.
            if header.rank == _Header.CERTAIN or (header.rank and not any(map(is_value, titles))):
                headers.append(header)
    return max(headers, key=lambda header: header.rank, default=None)
