"""ELAN's tab-delimited export without a header: a tier, a participant, times and a text."""

import math
from typing import NamedTuple

from harken.audio import is_audio_name
from harken.labels.contents import UNNAMED, LabelOptions, Labels
from harken.labels.document import Document
from harken.labels.label_columns import ALL_TIERS, choose_tiers
from harken.labels.tables.cells import parse_time
from harken.labels.tables.delimited import Place, split_line

_SEPARATORS = "\t;,"
_TOLERANCE_SECONDS = 0.002  # Each time is rounded to a millisecond.


class _Annotation(NamedTuple):
    tier: str
    span: tuple[float, float]
    text: str


def read(document: Document, options: LabelOptions) -> Labels | None:
    annotations = _parse(document)
    if not annotations:
        return None
    tiers: dict[str, set[str]] = {}
    for annotation in annotations.values():
        tiers.setdefault(annotation.tier, set()).add(annotation.text)
    chosen = choose_tiers(document.path, tiers, options)
    labels = Labels(events={UNNAMED: []}, columns=[*tiers, ALL_TIERS])
    for line, (tier, span, text) in annotations.items():
        if tier in chosen:
            labels.add(Place(document.path, line), UNNAMED, text, span, options)
    return labels


def _parse(document: Document) -> dict[int, _Annotation] | None:
    """The annotation on each line, or None unless all lines below any title have one."""
    annotations: dict[int, _Annotation] = {}
    for number, line in enumerate(document.lines, 1):
        separator = next((each for each in _SEPARATORS if each in line), "\t")
        cells = split_line(line, separator)
        filled = sum(map(bool, cells))
        if filled == 0 or (filled < 3 and not annotations and parse_time(cells[0]) is None):
            continue
        annotation = _parse_row(cells)
        if annotation is None:
            return None
        annotations[number] = annotation
    return annotations


def _parse_row(cells: list[str]) -> _Annotation | None:
    tier = cells[0]
    if len(cells) < 4 or not tier or is_audio_name(tier) or parse_time(tier) is not None:
        return None
    has_participant = parse_time(cells[1]) is None
    rest = cells[2:] if has_participant else cells[1:]
    numbers = []
    for cell in rest[:-1]:
        time = parse_time(cell)
        if time is None:
            break
        numbers.append(time)
    # By default, each time is given twice: as h:mm:ss and in seconds.
    is_doubled = len(numbers) >= 4 and all(map(_same, numbers[::2], numbers[1::2]))
    step = 2 if is_doubled else 1
    times = numbers[: len(numbers) - len(numbers) % step : step]
    if len(times) < 2:
        return None
    onset, offset = times[:2]
    has_duration = len(times) > 2 and _same(times[2], offset - onset)
    # Only a duration or an empty participant tells a row from `file onset offset label`.
    if cells[1] and not has_duration:
        return None
    text, *further = rest[step * (3 if has_duration else 2) :]
    if parse_time(text) is not None and any(further):
        return None  # A number before the text that is no duration.
    return _Annotation(tier, (onset, offset), text)


def _same(first: float, second: float) -> bool:
    return math.isclose(first, second, abs_tol=_TOLERANCE_SECONDS)
