"""A file that may hold labels, in the shapes that readers ask for."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from harken.errors import LabelError, some_of
from harken.labels.tables import workbooks
from harken.labels.tables.delimited import Table
from harken.labels.text import read_text

_JSON_START = re.compile(r'\s*(\[\s*[\[\]{"\d]|\{\s*["}])')
_NOT_SPACE = re.compile(r"\S")


@dataclass(frozen=True)
class Document:
    path: Path
    text: str

    @classmethod
    def read(cls, path: Path) -> Self:
        """A text file, or the sheet of a workbook that has the table."""
        if not workbooks.is_workbook(path):
            return cls(path, read_text(path))
        sheets = {name: cls(path, text) for name, text in workbooks.read_sheets(path).items()}
        tables = {name: sheet for name, sheet in sheets.items() if sheet.table} or sheets
        if len(tables) > 1:
            raise LabelError(
                f"{path}: the sheets {some_of(tables)} could each hold the labels; "
                "hide the others, or save one by itself"
            )
        return next(iter(tables.values()), cls(path, ""))

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def table(self) -> Table | None:
        """None if the text has no header that is understood."""
        if _JSON_START.match(self.text):
            return None
        return Table.find(self.path, self.lines)

    @cached_property
    def json_items(self) -> list[Any] | None:
        """The items of a JSON list, or the values of JSON Lines. None if the text is no JSON."""
        if not _JSON_START.match(self.text):
            return None
        decoder = json.JSONDecoder()
        items = []
        end = 0
        try:
            while start := _NOT_SPACE.search(self.text, end):
                value, end = decoder.raw_decode(self.text, start.start())
                items += value if isinstance(value, list) else [value]
        except json.JSONDecodeError as cause:
            raise LabelError(
                f"{self.path}:{cause.lineno}: is not valid JSON: {cause.msg}"
            ) from cause
        except (RecursionError, ValueError) as cause:
            raise LabelError(f"{self.path}: is JSON that is too deep or large to read") from cause
        return items
