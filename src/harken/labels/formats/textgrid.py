"""Praat's TextGrid, in its long and its short text form."""

import re
from collections import defaultdict
from typing import NamedTuple

from harken.labels.contents import UNNAMED, LabelOptions, Labels
from harken.labels.document import Document
from harken.labels.label_columns import ALL_TIERS, choose_tiers, is_named
from harken.labels.tables.cells import parse_number
from harken.labels.tables.delimited import Place

_OPENING = re.compile(r'\s*File type ?= ?"ooTextFile')
# Praat reads only texts in quotes, and numbers that stand alone. The long form's other words are
# comments, as is the rest of a line after `!`. So both forms give the same tokens.
_TOKEN = re.compile(r'"((?:[^"]|"")*)"|!.*|(?<![^\s=])([-+.\d][-+.,\deE]*)(?!\S)')


class _Interval(NamedTuple):
    place: Place
    span: tuple[float, float]
    text: str


def read(document: Document, options: LabelOptions) -> Labels | None:
    if not _OPENING.match(document.text):
        return None
    tiers, point_tiers = _parse(_Tokens(document))
    labels = Labels(events={UNNAMED: []}, columns=[*tiers, ALL_TIERS])
    if options.point_width is None and any(tiers[tier] for tier in tiers.keys() - point_tiers):
        for tier in point_tiers:
            if tiers[tier] and not is_named(tier, options):
                repair = "points left out; `point_width=SECONDS` takes them in"
                labels.repairs[repair] += len(tiers.pop(tier))
    texts = {tier: {interval.text for interval in tiers[tier]} for tier in tiers}
    for tier in choose_tiers(document.path, texts, options):
        for place, span, text in tiers[tier]:
            labels.add(place, UNNAMED, text, span, options)
    return labels


class _Tokens:
    def __init__(self, document: Document) -> None:
        self._text = document.text
        self._matches = (match for match in _TOKEN.finditer(self._text) if match.lastindex)
        self._position = 0
        self._line = 1
        self._path = document.path

    @property
    def place(self) -> Place:
        return Place(self._path, self._line)

    def text(self) -> str:
        text = self._next()[1]
        if text is None:
            raise self.place.error("expected a text in quotes")
        return " ".join(text.replace('""', '"').split())

    def number(self) -> float:
        value = parse_number(self._next()[2] or "")
        if value is None:
            raise self.place.error("expected a number")
        return value

    def check_end(self) -> None:
        if next(self._matches, None):
            raise self.place.error("more intervals follow than the TextGrid says it has")

    def _next(self) -> re.Match[str]:
        match = next(self._matches, None)
        if match is None:
            raise self.place.error("the TextGrid is cut short")
        self._line += self._text.count("\n", self._position, match.start())
        self._position = match.start()
        return match


def _parse(tokens: _Tokens) -> tuple[dict[str, list[_Interval]], set[str]]:
    """What is marked on each tier, and which tiers hold points."""
    tokens.text()  # The file's type.
    kind = tokens.text()
    if kind != "TextGrid":
        raise tokens.place.error(f"is Praat's {kind}, and harken reads only its TextGrid")
    _skip_span(tokens)
    tiers: dict[str, list[_Interval]] = defaultdict(list)
    point_tiers = set()
    for _ in range(int(tokens.number())):
        has_points = tokens.text() == "TextTier"
        name = tokens.text()
        _skip_span(tokens)
        marked = tiers[name]
        if has_points:
            point_tiers.add(name)
        for _ in range(int(tokens.number())):
            onset = tokens.number()
            place = tokens.place
            offset = onset if has_points else tokens.number()
            text = tokens.text()
            # Intervals fill their tier, so one without text is a gap between sounds.
            if text or has_points:
                marked.append(_Interval(place, (onset, offset), text))
    tokens.check_end()
    return tiers, point_tiers


def _skip_span(tokens: _Tokens) -> None:
    tokens.number()
    tokens.number()
