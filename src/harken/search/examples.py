"""The marks and rejections of a set, and the audio around them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from harken.audio import Mono, Samples, read_excerpt
from harken.detection.options import AudioOptions
from harken.errors import LabelError, UsageError, suggestion
from harken.events import Event, in_time_order
from harken.labels.classes import match_classes
from harken.labels.contents import LabelOptions
from harken.labels.sets import Recording, read_set

Item = TypeVar("Item")

# A soft label below this is no example.
_LEAST_CONFIDENCE = 0.5
# A checked span up to this many times as long as a class's longest mark is one rejected sound.
_LONGEST_REJECTION = 3
# Long stretches are read piece by piece.
_PIECE_SAMPLES = 1 << 23


class Mark(NamedTuple):
    recording: Recording
    event: Event


def read_examples(
    like: Path, options: LabelOptions | None = None, audio: Path | None = None
) -> list[Recording]:
    """A set's recordings. Unless it or the options say, a class is checked to its last mark."""
    options = options or LabelOptions()
    if options.marked is None:
        options = options.model_copy(update={"marked": "until-last"})
    recordings = read_set(like, audio, options)
    if not marks_by_class(recordings):
        raise LabelError(f"{like}: marks no sound with an onset and an offset")
    return recordings


def marked_events(recording: Recording) -> list[Event]:
    events = recording.events or ()
    return in_time_order(event for event in events if event.confidence >= _LEAST_CONFIDENCE)


def marks_by_class(recordings: Sequence[Recording]) -> dict[str, list[Mark]]:
    marks = defaultdict(list)
    for recording in recordings:
        for event in marked_events(recording):
            marks[event.label].append(Mark(recording, event))
    return dict(sorted(marks.items()))


def checked_spans(recording: Recording, label: str) -> list[tuple[float, float]]:
    """Where every sound of the class is marked."""
    if recording.annotated is not None and label not in recording.annotated:
        return []
    if recording.events is None:
        tagged_without = recording.tags is not None and label not in recording.tags
        return [(0, math.inf)] if tagged_without else []
    if recording.checked is None:
        return [(0, math.inf)]
    return [(span.start, span.end) for span in recording.checked if span.label in (None, label)]


def rejections(recordings: Sequence[Recording], marks: Sequence[Mark]) -> list[Mark]:
    """The short spans that were checked for these marks' class, and hold none of them."""
    label = marks[0].event.label
    longest = _LONGEST_REJECTION * max(mark.event.offset - mark.event.onset for mark in marks)
    rejected = []
    for recording in recordings:
        own = [event for event in marked_events(recording) if event.label == label]
        middles = np.array([(event.onset + event.offset) / 2 for event in own])
        for start, end in checked_spans(recording, label):
            if 0 < end - start <= longest and not np.any((start < middles) & (middles < end)):
                rejected.append(Mark(recording, Event(label, start, end)))
    return rejected


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many items, evenly spaced among all."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def read_stretch(path: Path, start: float, end: float, options: AudioOptions) -> Mono:
    """The audio between two times, or as much of it as the recording has."""

    def pieces() -> Iterator[tuple[int, Samples]]:
        position = start
        seconds = 20.0  # Until the rate is known.
        while position < end:
            stop = min(position + seconds, end)
            excerpt = read_excerpt(path, position, stop, options.salvage)
            if len(excerpt.samples):
                yield from excerpt.mono(options.channel).pieces
            if len(excerpt.samples) < (stop - position) * excerpt.rate - 2:
                return
            position = stop
            seconds = max(1, _PIECE_SAMPLES // (excerpt.rate * excerpt.samples.shape[1]))

    return Mono(str(path), pieces())


def spelt_as_marked(names: Sequence[str], marked: Sequence[str], like: Path) -> set[str]:
    """The marked classes that these names mean. A name that means none is an error."""
    meant = match_classes(names, marked)
    for name in names:
        if name not in meant:
            raise UsageError(f"{like}: marks no {name!r}{suggestion(name, marked)}")
    return set(meant.values())
