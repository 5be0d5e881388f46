"""Telling when labels that claim to be complete have left most of their sounds unmarked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from harken.detection.options import AudioOptions
from harken.errors import AudioError, LabelError
from harken.events import Event, Floats
from harken.labels.sets import Recording
from harken.parallel import one_blas_thread
from harken.search.classifier import similarity, twin_similarity
from harken.search.examples import Mark, marks_by_class, spread
from harken.search.frames import Frames
from harken.search.front_ends import choose_front_ends
from harken.search.patterns import Pattern
from harken.search.spans import best_overlap, intersections, lengths, spans_of, strongest_apart
from harken.search.stretches import Stretch, fit_patterns, read_around

# Only the rarest classes are tested, on a sample of their marks and of the recordings.
_MOST_CLASSES = 12
_MOST_MARKS = 300
_MARKS_READ = 8
_RECORDINGS_READ = 24

# It is plain from so many twins of the marks, and so many for each mark in the same audio.
_FEWEST_FOUND = 10
_FOUND_PER_MARK = 2.5


@dataclass(frozen=True)
class Unmarked:
    """A class with many sounds that are not marked. The counts are of the audio that was read."""

    label: str
    marked: int
    found: int
    # The likeliest few, each with its recording's name.
    examples: tuple[tuple[str, Event], ...]

    @property
    def is_plain(self) -> bool:
        return self.found >= max(_FEWEST_FOUND, _FOUND_PER_MARK * self.marked)

    def __str__(self) -> str:
        name, event = self.examples[0]
        marks = "1 mark" if self.marked == 1 else f"{self.marked} marks"
        return (
            f"beside {marks} of {self.label!r}, at least {self.found} sounds just like them are "
            f"not marked, as at {event.onset:.2f} s in {name}"
        )


def find_unmarked(
    recordings: Sequence[Recording], channel: int | None = None, salvage: bool = False
) -> list[Unmarked]:
    """The classes of which fully labelled recordings plainly hold many more than are marked."""
    complete = [
        recording
        for recording in recordings
        if recording.events is not None and recording.checked is None
    ]
    try:
        counts = count_unmarked(complete, AudioOptions(channel=channel, salvage=salvage))
    except (AudioError, LabelError):
        return []  # Whoever goes on to read the set reports this, with their own remedies.
    return [count for count in counts if count.is_plain]


@one_blas_thread()
def count_unmarked(recordings: Sequence[Recording], options: AudioOptions) -> list[Unmarked]:
    by_class = marks_by_class(recordings)
    rarest = sorted(by_class, key=lambda label: len(by_class[label]))[:_MOST_CLASSES]
    marks = {
        label: spread(by_class[label], _MARKS_READ)
        for label in rarest
        if len(by_class[label]) <= _MOST_MARKS
    }
    if not marks:
        return []
    starts = [Mark(each, Event("", 0, 1e-3)) for each in spread(recordings, _RECORDINGS_READ)]
    counts = []
    for front_end, extents in choose_front_ends(marks, options).items():
        places = [mark for extent in extents for mark in marks[extent.label]]
        stretches = read_around([*places, *starts], front_end, extents, options)
        patterns = fit_patterns(stretches, marks, front_end, extents)
        counts += _count(stretches, patterns, marks)
    return counts


def _count(
    stretches: Sequence[Stretch], patterns: Sequence[Pattern], marks: Mapping[str, Sequence[Mark]]
) -> list[Unmarked]:
    tallies = [_Tally(pattern) for pattern in patterns]
    for stretch in stretches:
        here = [stretch.spans(marks[pattern.label]) for pattern in patterns]
        if any(len(spans) for spans in here):
            frames = Frames(stretch.chunk)
            for tally, spans in zip(tallies, here, strict=True):
                tally.add_marks(frames, frames.to_positions(spans))
    for stretch in stretches:
        frames = Frames(stretch.chunk)
        for tally in tallies:
            tally.search(stretch, frames)
    return [tally.result() for tally in tallies]


class _Tally:
    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern
        self._marks: list[Floats] = []
        self._marked = 0
        self._found: list[tuple[str, Event]] = []

    def add_marks(self, frames: Frames, spans: Floats) -> None:
        if len(spans):
            self._marks += list(self._pattern.describe(frames, spans))

    def search(self, stretch: Stretch, frames: Frames) -> None:
        label = self._pattern.label
        recording = stretch.recording
        if recording.annotated is not None and label not in recording.annotated:
            return
        events = recording.events or ()
        own = spans_of(event for event in events if event.label == label)
        self._marked += int(stretch.holds(own).sum())

        spans, _ = self._pattern.propose(frames)
        seconds = frames.to_seconds(spans)
        # A sound in a mark of any class has been heard, and named as the labeller saw fit.
        in_marks = intersections(seconds, spans_of(events)).sum(axis=1) / lengths(seconds)
        spans = spans[
            stretch.holds(seconds) & (in_marks < 0.2) & (best_overlap(seconds, own) < 0.1)
        ]
        if not len(spans):
            return
        alike = similarity(self._pattern.describe(frames, spans), np.array(self._marks)).max(axis=1)
        least = twin_similarity(np.array(self._marks))
        for index in strongest_apart(spans, alike, frames.count):
            if alike[index] >= least:
                onset, offset = frames.to_seconds(spans[index]).tolist()
                event = Event(label, max(0, onset), offset, float(alike[index]))
                self._found.append((recording.name, event))

    def result(self) -> Unmarked:
        likeliest = sorted(self._found, key=lambda found: -found[1].confidence)[:3]
        return Unmarked(self._pattern.label, self._marked, len(self._found), tuple(likeliest))
