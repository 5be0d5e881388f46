"""Lists without a header: Audacity's labels, MAESTRO's soft labels, and the layouts that sed_eval reads."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from harken.audio import is_audio_name
from harken.errors import LabelError
from harken.labels.cells import escape, format_text, one_line
from harken.labels.contents import UNNAMED, LabelOptions, Labels
from harken.labels.delimited import SEPARATORS, Row, parse_number, split_line, unescape
from harken.labels.detected import Detected, WriterOptions

_MOST_TITLE_LINES = 30


def read_list(path: Path, text: str, options: LabelOptions) -> Labels:
    lines = [
        (number, line)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip(SEPARATORS + '"')
    ]
    if not lines:
        return Labels(events={UNNAMED: []})
    first, separator = _first_row(path, lines)
    rows = []
    for number, line in lines[first:]:
        cells = _layout(line, separator)
        if cells is None:
            raise LabelError(
                f"{path}:{number}: expected an onset, an offset and a label, got {line[:60]!r}"
            )
        rows.append(Row(path, number, cells))
    labels, name = Labels(), UNNAMED
    for row in rows:
        if "low" in row.cells:
            labels.add_band(name, row.number("low"), row.number("high"))
            continue
        name = row.text("filename") if "filename" in row.cells else UNNAMED
        labels.events.setdefault(name, [])
        if "onset" in row.cells:
            confidence = row.number("confidence") if "confidence" in row.cells else 1.0
            label = unescape(row.cells.get("label", ""))
            labels.add(
                row, name, label, (row.number("onset"), row.number("offset")), options, confidence
            )
    return labels


def _first_row(path: Path, lines: list[tuple[int, str]]) -> tuple[int, str]:
    """The index of the first line that is data and not a title, and the separator that the list uses."""
    sample = lines[:_MOST_TITLE_LINES]
    # Labels may hold commas and spaces, so the rarest separator that gives two times is the true one.
    for points in (False, True):
        for separator in SEPARATORS:
            layouts = [_layout(line, separator) for _, line in sample]
            if any(
                cells and "onset" in cells and (points or cells["onset"] != cells["offset"])
                for cells in layouts
            ):
                first = next(index for index, cells in enumerate(layouts) if cells)
                # A line with a number for a field is no title but a damaged row, and is reported as one.
                fields = [split_line(line, separator) for _, line in sample[:first]]
                damaged = (
                    index
                    for index, cells in enumerate(fields)
                    if _looks_like_data(cells, separator)
                )
                return next(damaged, first), separator
    if all(is_audio_name(line.strip(SEPARATORS)) for _, line in lines):
        return 0, "\t"
    raise LabelError(
        f"{path}:{lines[0][0]}: is not a label file that harken knows; a table needs the columns "
        "filename, onset, offset and event_label, or filename and event_labels"
    )


def _looks_like_data(cells: list[str], separator: str) -> bool:
    # Where spaces separate, a title's year is a field too.
    return any(parse_number(cell) is not None for cell in cells[: 2 if separator == " " else 4])


def _layout(line: str, separator: str) -> dict[str, str] | None:
    """A line's fields by name, going by which of them are numbers, or None if it fits no layout."""
    cells = split_line(line, separator)
    while cells and not cells[-1]:
        cells.pop()
    numeric = [parse_number(cell) is not None for cell in cells]
    if cells[:1] == ["\\"] and numeric == [False, True, True]:
        return {"low": cells[1], "high": cells[2]}
    if len(cells) == 1 and is_audio_name(cells[0]) and "\t" not in cells[0]:
        return {"filename": cells[0]}
    if numeric in ([True], [True, False]) and separator == "\t":  # Audacity's old points.
        return dict(zip(("onset", "offset", "label"), [cells[0], *cells], strict=False))
    start = next((index for index in range(3) if numeric[index : index + 2] == [True, True]), None)
    if (
        start is None
        or any(numeric[:start])
        or (start and separator == " " and not is_audio_name(cells[0]))
    ):
        return None
    fields = {"filename": cells[0]} if start else {}
    fields |= {"onset": cells[start], "offset": cells[start + 1]}
    rest = cells[start + 2 :]
    if separator == " ":
        rest = [" ".join(rest)] if rest else []
    if len(rest) == 2 and numeric[-1]:
        fields["confidence"] = rest.pop()
    # Audacity ignores further columns. With other separators they would be part of a label or of a number.
    if len(rest) > 1 and separator != "\t":
        return None
    return fields | ({"label": rest[0]} if rest and rest[0] else {})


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
