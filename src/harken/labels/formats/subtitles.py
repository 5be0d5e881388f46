"""SubRip and WebVTT subtitles, with cues such as `[dog]`."""

import html
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from harken.labels.detected import Detected, WriterOptions

# Both in milliseconds. A shorter cue cannot be read, and a shorter gap makes a cue flicker.
SHORTEST_CUE = 1000
SHORTEST_GAP = 500

# SubRip has no escapes, and its players obey `<b>`, `{\an8}` and `\N`. Full-width forms are inert.
_FULL_WIDTH_OFFSET = 0xFEE0
_INERT = {ord(sign): ord(sign) + _FULL_WIDTH_OFFSET for sign in "<>{}\\"}


class Cue(NamedTuple):
    """Timed in milliseconds."""

    start: int
    end: int
    text: str


def write_srt(recordings: Iterable[Detected], options: WriterOptions) -> Iterator[str]:
    for recording in recordings:
        for number, cue in enumerate(cues(recording), 1):
            yield f"{number}\n{_timing(cue, ',')}\n{cue.text.translate(_INERT)}\n\n"


def write_vtt(recordings: Iterable[Detected], options: WriterOptions) -> Iterator[str]:
    yield "WEBVTT - sounds found by harken\n"
    for recording in recordings:
        for cue in cues(recording):
            yield f"\n{_timing(cue, '.')}\n{html.escape(cue.text, quote=False)}\n"


def cues(recording: Detected) -> list[Cue]:
    """In order of their starts. Cues of different classes may overlap."""
    by_text = defaultdict(list)
    for event in recording.ended():
        words = event.label.replace("_", " ").split()
        text = f"[{' '.join(words)}]"
        cue = Cue(round(event.onset * 1000), round(event.offset * 1000), text)
        by_text[text].append(_lengthened(cue, round(recording.duration * 1000)))
    return sorted(cue for same in by_text.values() for cue in _merged(same))


def _lengthened(cue: Cue, recording_end: int) -> Cue:
    if cue.end - cue.start >= SHORTEST_CUE:
        return cue
    start = cue.start
    if cue.end <= recording_end:
        # Players stop with the recording, so the last cue must start early to last long enough.
        start = max(0, min(start, recording_end - SHORTEST_CUE))
    return Cue(start, start + SHORTEST_CUE, cue.text)


def _merged(same: list[Cue]) -> list[Cue]:
    merged: list[Cue] = []
    for cue in sorted(same):
        if merged and cue.start - merged[-1].end < SHORTEST_GAP:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, cue.end))
        else:
            merged.append(cue)
    return merged


def _timing(cue: Cue, decimal_mark: str) -> str:
    return f"{_timestamp(cue.start, decimal_mark)} --> {_timestamp(cue.end, decimal_mark)}"


def _timestamp(milliseconds: int, decimal_mark: str) -> str:
    seconds, milliseconds = divmod(milliseconds, 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{seconds:02}{decimal_mark}{milliseconds:03}"
