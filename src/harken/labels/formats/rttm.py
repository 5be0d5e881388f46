"""NIST's RTTM, in which diarisation tools say who speaks when. The speaker is the class."""

import re

from harken.labels.contents import LabelOptions, Labels
from harken.labels.document import Document
from harken.labels.tables.cells import DECIMALS
from harken.labels.tables.columns import Column
from harken.labels.tables.delimited import MOST_TITLE_LINES, Row, split_line

# A row's type, and the separator after it, which a spreadsheet may have changed.
_ROW = re.compile(
    r' *"?(SPEAKER|NON-SPEECH|SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|FILLER'
    r'|EDIT|IP|SU|CB|A/P)"?([;,\s])'
)
_FILE = Column(1, "file")
_ONSET = Column(3, "onset")
_DURATION = Column(4, "duration")
# The types of row that are events, and the field that has the class of each.
_CLASS_FIELDS = {"SPEAKER": Column(7, "speaker"), "NON-SPEECH": Column(6, "subtype")}
_FEWEST_FIELDS = 8


def read(document: Document, options: LabelOptions) -> Labels | None:
    first = _first_row(document.lines)
    if first is None:
        return None
    labels = Labels()
    for number, line in enumerate(document.lines[first:], first + 1):
        if not line.strip('\t;, "') or line.lstrip(' "').startswith((";;", "#")):
            continue
        row = Row(document.path, number, _fields(line))
        if len(row.cells) < _FEWEST_FIELDS:
            raise row.error(f"expected a row of RTTM, got {line[:60]!r}")
        name = row.text(_FILE)
        labels.events.setdefault(name, [])
        kind = row.cells[0]
        if kind in _CLASS_FIELDS:
            onset = row.seconds(_ONSET)
            offset = round(onset + row.seconds(_DURATION), DECIMALS)
            label = row.text(_CLASS_FIELDS[kind])
            labels.add(row, name, "" if label == "<NA>" else label, (onset, offset), options)
        elif kind != "SPKR-INFO":
            labels.repairs[f"rows of the type {kind} left out"] += 1
    return labels


def _first_row(lines: list[str]) -> int | None:
    for index, line in enumerate(lines[:MOST_TITLE_LINES]):
        if "<NA>" in line and len(_fields(line)) >= _FEWEST_FIELDS:
            return index
    return None


def _fields(line: str) -> list[str]:
    start = _ROW.match(line)
    if start is None:
        return []
    if start[2].isspace():
        return line.replace('"', "").split()  # A spreadsheet may quote each field, or the row.
    return split_line(line, start[2])
