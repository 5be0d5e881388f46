"""From a set to each class's pattern and its examples, reading only the audio around the marks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harken.detection.options import AudioOptions
from harken.errors import LabelError
from harken.events import Event, Floats
from harken.labels.sets import Recording
from harken.search.classifier import Examples
from harken.search.description import CONTEXT_LENGTHS
from harken.search.edges import EdgeTemplates, edge_patches
from harken.search.examples import (
    Mark,
    checked_spans,
    marked_events,
    read_stretch,
    rejections,
    spread,
)
from harken.search.frames import Frames
from harken.search.front_ends import Extent, band_groups
from harken.search.patterns import Pattern, coarse_shapes
from harken.search.spans import best_overlap, centres, intersections, lengths, spans_of
from harken.search.spectra import Chunk, FrontEnd, read_chunks

# The marks that are read, and as many rejections: in all, and at least for each class.
_MOST_MARKS = 400
_MARKS_PER_CLASS = 15
# Checked spans that hold no mark are sampled at this many places for each class.
_BACKGROUND_PLACES = 3
# The frames that are read in all, unless the marks need more.
_FRAMES_READ = 120_000
_LEAST_REACH_FRAMES = 400
_MOST_REACH_LENGTHS = 500

# A proposal lies on a mark from the first overlap, and is something else below the second.
_ON_MARK = 0.6
_OFF_MARK = 0.25
# How many examples of each kind a class keeps.
_MOST_MATCHES = 150
_MOST_RIVAL_MARKS = 100
_MOST_PROPOSALS = 180


class Stretch(NamedTuple):
    recording: Recording
    chunk: Chunk

    def holds(self, spans: Floats) -> Floats:
        """Which of these spans, in seconds, have their middle in the chunk's core."""
        middles = centres(spans)
        return (self.chunk.core_start <= middles) & (middles < self.chunk.core_end)

    def spans(self, marks: Sequence[Mark]) -> Floats:
        """In seconds, those of the marks that lie here."""
        spans = spans_of(mark.event for mark in marks if mark.recording is self.recording)
        return spans[self.holds(spans)]


@dataclass(frozen=True, eq=False)
class Gathered:
    pattern: Pattern
    edges: EdgeTemplates
    examples: Examples


def gather(
    recordings: Sequence[Recording],
    marks: Mapping[str, Sequence[Mark]],
    front_end: FrontEnd,
    extents: Sequence[Extent],
    options: AudioOptions,
) -> list[Gathered]:
    """What is needed to learn each of one front end's classes."""
    most = max(_MARKS_PER_CLASS, _MOST_MARKS // len(marks))
    chosen = {extent.label: spread(marks[extent.label], most) for extent in extents}
    rejected = {label: spread(rejections(recordings, marks[label]), most) for label in chosen}
    places = [mark for own in (*chosen.values(), *rejected.values()) for mark in own]
    for label in chosen:
        places += _background_places(recordings, label)
    stretches = read_around(places, front_end, extents, options)

    patterns = fit_patterns(stretches, chosen, front_end, extents)
    collectors = [_Collector(pattern, patterns, chosen, rejected) for pattern in patterns]
    for stretch in stretches:
        frames = Frames(stretch.chunk)
        for collector in collectors:
            collector.add(stretch, frames)
    return [collector.finish() for collector in collectors]


def read_around(
    places: Sequence[Mark], front_end: FrontEnd, extents: Sequence[Extent], options: AudioOptions
) -> list[Stretch]:
    """The audio around these places: the fewer they are, the more of it."""
    longest = max(extent.seconds for extent in extents)
    reach = _FRAMES_READ / (2 * len(places)) * front_end.frame_seconds
    reach = min(reach, _MOST_REACH_LENGTHS * longest)
    reach = max(reach, least_reach(front_end, longest))

    by_recording = defaultdict(list)
    for place in places:
        by_recording[id(place.recording)].append(place)
    stretches = []
    for own in by_recording.values():
        recording = own[0].recording
        for start, end in _merged(spans_of(place.event for place in own), reach):
            blocks = read_stretch(recording.path, start, end, options).at(front_end.rate)
            chunks = read_chunks(blocks, [front_end], start)
            stretches += [Stretch(recording, chunk) for chunk in chunks]
    return stretches


def least_reach(front_end: FrontEnd, usual_seconds: float) -> float:
    """The seconds on each side of a span that give its context and its background."""
    return max(CONTEXT_LENGTHS * usual_seconds, _LEAST_REACH_FRAMES * front_end.frame_seconds)


def fit_patterns(
    stretches: Sequence[Stretch],
    marks: Mapping[str, Sequence[Mark]],
    front_end: FrontEnd,
    extents: Sequence[Extent],
) -> list[Pattern]:
    groups = {extent.label: band_groups(front_end, extent) for extent in extents}
    shapes = defaultdict(list)
    for stretch in stretches:
        here = {label: stretch.spans(marks[label]) for label in groups}
        here = {label: spans for label, spans in here.items() if len(spans)}
        if not here:
            continue
        frames = Frames(stretch.chunk)
        for label, spans in here.items():
            shapes[label].append(coarse_shapes(frames, frames.to_positions(spans), groups[label]))

    patterns = []
    for extent in extents:
        label = extent.label
        if not shapes[label]:
            path = marks[label][0].recording.path
            raise LabelError(f"{path}: the marks of {label!r} run far past the recording's end")
        frame_counts = lengths(spans_of(mark.event for mark in marks[label]))
        frame_counts /= front_end.frame_seconds
        patterns.append(
            Pattern.fit(label, extent.bounds, groups[label], frame_counts, shapes[label])
        )
    return patterns


def _background_places(recordings: Sequence[Recording], label: str) -> list[Mark]:
    """The starts of some recordings that were checked throughout, and hold none of the class."""
    empty = [
        recording
        for recording in recordings
        if label not in recording.classes and (0, np.inf) in checked_spans(recording, label)
    ]
    return [Mark(recording, Event(label, 0, 1)) for recording in spread(empty, _BACKGROUND_PLACES)]


def _merged(spans: Floats, reach: float) -> Iterator[tuple[float, float]]:
    """The spans, each widened by `reach`, with those that then overlap as one."""
    (start, end), *later = sorted(spans.tolist())
    for onset, offset in later:
        if onset - end > 2 * reach:
            yield max(0, start - reach), end + reach
            start = onset
        end = max(end, offset)
    yield max(0, start - reach), end + reach


class _Sample:
    """A bounded sample of proposals: those that fit the template best, and others at random."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._random = np.random.default_rng(0)
        self._keys = np.zeros((0, 2))  # The correlation, and a random number.
        self._kept: list[Floats] = []

    def add(self, frames: Frames, pattern: Pattern, spans: Floats, correlations: Floats) -> None:
        new_keys = np.column_stack([correlations, self._random.random(len(spans))])
        keys = np.concatenate([self._keys, new_keys])
        ranked = np.argsort(-keys, axis=0, kind="stable")
        chosen = np.union1d(ranked[: self._most // 2, 0], ranked[: self._most // 2, 1])
        earlier = chosen[chosen < len(self._keys)]
        new = chosen[len(earlier) :] - len(self._keys)
        self._kept = [self._kept[index] for index in earlier]
        if len(new):
            self._kept += [row.copy() for row in pattern.describe(frames, spans[new])]
        self._keys = keys[chosen]

    def descriptions(self, width: int) -> Floats:
        return np.array(self._kept, np.float32).reshape(-1, width)


class _Collector:
    """Sorts one class's marks and proposals into kinds of example, stretch by stretch."""

    def __init__(
        self,
        pattern: Pattern,
        patterns: Sequence[Pattern],
        marks: Mapping[str, Sequence[Mark]],
        rejected: Mapping[str, Sequence[Mark]],
    ) -> None:
        self._pattern = pattern
        self._rivals = {
            other.label
            for other in patterns
            if other is not pattern and pattern.shares_band_with(other)
        }
        self._marks = marks[pattern.label]
        rival_marks = [mark for label in sorted(self._rivals) for mark in marks[label]]
        self._refusals = [*rejected[pattern.label], *spread(rival_marks, _MOST_RIVAL_MARKS)]

        self._described_marks: list[Floats] = []
        self._described_refusals: list[Floats] = []
        self._edge_patches: list[Floats] = []
        self._matches = _Sample(_MOST_MATCHES)
        self._absent = _Sample(_MOST_PROPOSALS)
        self._unknown = _Sample(_MOST_PROPOSALS)

    def add(self, stretch: Stretch, frames: Frames) -> None:
        pattern = self._pattern
        events = [
            event
            for event in marked_events(stretch.recording)
            if event.offset > stretch.chunk.start and event.onset < frames.to_seconds(frames.count)
        ]
        own = spans_of(event for event in events if event.label == pattern.label)
        rivals = spans_of(event for event in events if event.label in self._rivals)

        marks = frames.to_positions(stretch.spans(self._marks))
        if len(marks):
            self._described_marks.append(pattern.describe(frames, marks))
            self._edge_patches.append(edge_patches(frames, marks, pattern))
        refusals = stretch.spans(self._refusals)
        refusals = refusals[best_overlap(refusals, own) < _OFF_MARK]
        if len(refusals):
            self._described_refusals.append(pattern.describe(frames, frames.to_positions(refusals)))

        spans, correlations = pattern.propose(frames)
        seconds = frames.to_seconds(spans)
        on_own = best_overlap(seconds, own)
        checked = np.array(checked_spans(stretch.recording, pattern.label)).reshape(-1, 2)
        known = intersections(seconds, checked).sum(axis=1) > 0.5 * lengths(seconds)
        known |= best_overlap(seconds, rivals) > 0.5
        for sample, wanted in (
            (self._matches, on_own > _ON_MARK),
            (self._absent, (on_own < _OFF_MARK) & known),
            (self._unknown, (on_own < _OFF_MARK) & ~known),
        ):
            wanted &= stretch.holds(seconds)
            sample.add(frames, pattern, spans[wanted], correlations[wanted])

    def finish(self) -> Gathered:
        marks = np.concatenate(self._described_marks)
        width = marks.shape[1]
        examples = Examples(
            marks=marks,
            matches=self._matches.descriptions(width),
            refused=np.concatenate([marks[:0], *self._described_refusals]),
            absent=self._absent.descriptions(width),
            unknown=self._unknown.descriptions(width),
        )
        return Gathered(self._pattern, EdgeTemplates.fit(self._edge_patches), examples)
