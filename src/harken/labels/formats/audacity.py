"""Lists without a header: Audacity's labels, MAESTRO's soft labels, and sed_eval's layouts."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harken.audio import is_audio_name
from harken.errors import LabelError, some_of
from harken.events import Band
from harken.labels.contents import UNNAMED, LabelOptions, Labels, UnknownFormat
from harken.labels.detected import Detected, WriterOptions
from harken.labels.document import Document
from harken.labels.tables.cells import (
    escape,
    format_text,
    one_line,
    parse_number,
    parse_time,
    unescape,
)
from harken.labels.tables.delimited import (
    MOST_TITLE_LINES,
    SEPARATORS,
    Place,
    band_between,
    split_line,
)

_ADD_HEADER = "add a header, such as: filename, onset, offset, event_label"
# A pair of numbers is taken for a band only if it reaches what can be heard.
_LOWEST_HERTZ = 20

Line = tuple[int, str]


class _Entry(NamedTuple):
    """A line, divided at its times."""

    before: list[str]
    span: tuple[float, float] | None
    after: list[str]


def read(document: Document, options: LabelOptions) -> Labels | None:
    if document.json_items is not None:
        return None
    path = document.path
    lines = [
        (number, line)
        for number, line in enumerate(document.lines, 1)
        if line.strip(SEPARATORS + '"') and not line.startswith("# ")
    ]
    if not lines:
        return None if "#" in document.text else Labels(events={UNNAMED: []})
    separator = _find_separator(lines)
    if separator is None:
        return None

    labels = Labels(confidences="soft on a grid")
    name = UNNAMED
    # The first row with a confidence, and the first with something else in its place.
    fourth_fields: dict[bool, Place] = {}
    for number, line in lines[_count_titles(path, lines, separator) :]:
        place = Place(path, number)
        cells = _cells(line, separator)
        if cells[:1] == ["\\"]:
            _give_band(labels, name, cells[1:])
            continue
        entry = _divide(cells, separator)
        if entry is None:
            raise place.error(f"expected an onset, an offset and a label, got {line[:60]!r}")
        name = _recording(place, entry)
        labels.events.setdefault(name, [])
        if entry.span:
            label, confidence, band = _describe(place, entry.after, separator)
            labels.add(place, name, label, entry.span, options, confidence, band)
            if len(entry.after) == 2 and separator == "\t":
                fourth_fields.setdefault(parse_number(entry.after[1]) is not None, place)
    if len(fourth_fields) > 1:
        raise fourth_fields[False].error("has no number where other rows have their confidence")
    if UNNAMED not in labels.events:
        labels.confidences = "either"  # Audacity's files name no recording.
    elif len(labels.events) > 1:
        raise LabelError(f"{path}: some of its rows name a recording, and others do not")
    _check_not_measurements(path, labels)
    return labels


def _cells(line: str, separator: str) -> list[str]:
    cells = split_line(line, separator)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_separator(lines: list[Line]) -> str | None:
    """Labels may hold commas and spaces, so the rarest separator that gives times is the one."""
    sample = [line for _, line in lines[:MOST_TITLE_LINES]]
    for takes_points in (False, True):
        for separator in SEPARATORS:
            for line in sample:
                entry = _divide(_cells(line, separator), separator)
                if entry and entry.span and (takes_points or entry.span[0] != entry.span[1]):
                    return separator
    if all(is_audio_name(line.strip(SEPARATORS)) for _, line in lines):
        return "\t"
    return None


def _count_titles(path: Path, lines: list[Line], separator: str) -> int:
    """How many lines lie above the rows. A header that was not understood is no title."""
    above: list[str] = []
    index = 0
    for _, line in lines:
        cells = _cells(line, separator)
        # Where spaces separate, a title's year is a field too.
        leading = cells[: 2 if separator == " " else 4]
        # A line with a time for a field is a row, and is reported if it is damaged.
        if _divide(cells, separator) or any(parse_time(cell) is not None for cell in leading):
            break
        above = list(filter(None, cells))
        index += 1
    if not above:
        return index
    is_adjacent = lines[index][0] == lines[index - 1][0] + 1
    if separator == " ":
        is_header = is_adjacent and 2 <= len(above) <= max(len(cells), 3)
    else:
        is_header = len(above) >= max(2, min(3, len(cells)))
    if is_header:
        raise UnknownFormat(
            f"{path}:{lines[index - 1][0]}: harken does not understand the columns "
            f"{some_of(above)}; call them onset, offset and event_label, with times in seconds"
        )
    return index


def _divide(cells: list[str], separator: str) -> _Entry | None:
    """None if the line fits no layout."""
    if len(cells) == 1 and is_audio_name(cells[0]) and "\t" not in cells[0]:
        return _Entry(cells, None, [])
    # The times may follow a recording, and a scene after that.
    for start, cell in enumerate(cells[:3]):
        onset = parse_time(cell)
        if onset is None:
            continue
        offset = parse_time(cells[start + 1]) if start + 1 < len(cells) else None
        if offset is None:
            is_old_point = start == 0 and len(cells) <= 2 and separator == "\t"
            return _Entry([], (onset, onset), cells[1:]) if is_old_point else None
        if start and separator == " " and not is_audio_name(cells[0]):
            return None
        return _Entry(cells[:start], (onset, offset), cells[start + 2 :])
    return None


def _recording(place: Place, entry: _Entry) -> str:
    if not any(entry.before):
        return UNNAMED
    name = unescape(entry.before[0])
    if not name or not (entry.after or is_audio_name(name)):
        raise place.error(f"{some_of(entry.before)} could be a recording or a class; {_ADD_HEADER}")
    return name


def _describe(place: Place, cells: list[str], separator: str) -> tuple[str, float, Band | None]:
    """The label, confidence and band in the cells that follow the times."""
    band = None
    confidence = 1.0
    if len(cells) > 2:
        # Sonic Visualiser's boxes have their frequencies here.
        band = band_between(parse_number(cells[0]), parse_number(cells[1]))
        if band and band.high >= _LOWEST_HERTZ and parse_number(cells[2]) is None:
            cells = cells[2:]
        else:
            band = None
    if len(cells) > 1:
        last = parse_number(cells[-1])
        is_word = separator == " " and (last is None or not 0 < last < 1)
        if last is not None and not is_word and (len(cells) == 2 or separator == " "):
            confidence = last
            cells = cells[:-1]
    if len(cells) > 1 and (not cells[0] or parse_time(cells[0]) is not None):
        raise place.error(f"the class could be any of {some_of(cells)}; {_ADD_HEADER}")
    # Audacity ignores further columns. After a comma, they could be part of a label or a number.
    if len(cells) > 1 and separator not in "\t ":
        raise place.error(f"has too many fields; quote any text that holds a {separator!r}")
    label = " ".join(cells if separator == " " else cells[:1])
    return unescape(label), confidence, band


def _give_band(labels: Labels, name: str, cells: list[str]) -> None:
    """Audacity gives a label's frequencies in the next line, and reads only the first such line."""
    events = labels.events.get(name)
    if events and events[-1].band is None and len(cells) >= 2:
        band = band_between(parse_number(cells[0]), parse_number(cells[1]))
        events[-1] = replace(events[-1], band=band)


def _check_not_measurements(path: Path, labels: Labels) -> None:
    """Classes may be numbers, but not fractions that differ in every row or equal the lengths."""
    values = []
    are_lengths = True
    for events in labels.events.values():
        for event in events:
            value = parse_number(event.label)
            if value is None:
                return
            values.append(value)
            are_lengths &= math.isclose(value, event.offset - event.onset, abs_tol=0.002)
    all_differ = len(set(values)) == len(values) > 1
    if any(value % 1 for value in values) and (all_differ or are_lengths):
        raise LabelError(f"{path}: has measurements where the classes should be; {_ADD_HEADER}")


def write(recordings: Iterable[Detected], options: WriterOptions) -> Iterator[str]:
    for recording in recordings:
        for event in recording.ended():
            label = one_line(event.label)
            # Audacity knows no quoting, so only what a spreadsheet would misread gets any.
            cell = format_text(label) if label.startswith('"') else escape(label)
            lines = f"{event.onset:.6f}\t{event.offset:.6f}\t{cell}\n"
            band = recording.band_of(event)
            if band:
                lines += f"\\\t{band.low:.6f}\t{band.high:.6f}\n"
            yield lines
