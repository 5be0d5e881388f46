"""From a set to each class's pattern and the examples that its classifier learns from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from harken.detection.options import AudioOptions
from harken.events import Event, Floats
from harken.labels.sets import Recording
from harken.search.classifier import Examples
from harken.search.edges import EdgeTemplates, edge_patches
from harken.search.examples import (
    Mark,
    checked_spans,
    marked_events,
    rejections,
    spread,
)
from harken.search.frames import Frames
from harken.search.front_ends import Extent
from harken.search.patterns import Pattern
from harken.search.spans import best_overlap, intersections, lengths, spans_of
from harken.search.spectra import BANDS, FrontEnd
from harken.search.stretches import Stretch, fit_patterns, read_around

# The marks that are read, and as many rejections: in all, and at least for each class.
_MOST_MARKS = 400
_MARKS_PER_CLASS = 15
# Checked spans that hold no mark are sampled at this many places for each class.
_BACKGROUND_PLACES = 3
# Beside the stretches around its own marks, a class learns from at most so many.
_MOST_SHARED_STRETCHES = 100

# A proposal lies on a mark from the first overlap, and is something else below the second.
_ON_MARK = 0.6
_OFF_MARK = 0.25
_ON_REFUSAL = 0.5
# How many examples of each kind a class keeps.
_MOST_MATCHES = 150
_MOST_RIVAL_MARKS = 100
_MOST_PROPOSALS = 160
_MOST_ON_REFUSALS = 100
_MOST_VARIED = 10
# The next sound may be so many bands higher, and last so many times as long.
_VARIATIONS = ((2, 1.0), (-2, 1.0), (0, 1.7), (0, 0.6))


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
    shared = set(spread(range(len(stretches)), _MOST_SHARED_STRETCHES))
    for index, stretch in enumerate(stretches):
        frames = Frames(stretch.chunk)
        end = stretch.chunk.start + frames.count * front_end.frame_seconds
        events = marked_events(stretch.recording)
        here = [
            event for event in events if event.offset > stretch.chunk.start and event.onset < end
        ]
        for collector in collectors:
            if index in shared or collector.has_decisions_in(stretch):
                collector.add(stretch, frames, here)
        varying = [each for each in collectors if len(stretch.spans(each.marks_to_vary))]
        for bands, slowing in _VARIATIONS if varying else ():
            frames = _varied(stretch, bands, slowing)
            for collector in varying:
                collector.add_varied(stretch, frames, slowing)
    return [collector.finish() for collector in collectors]


def _varied(stretch: Stretch, bands: int, slowing: float) -> Frames:
    powers = stretch.chunk.powers
    frames = (np.arange(len(powers) * slowing) / slowing).astype(int)
    sources = np.clip(np.arange(BANDS) - bands, 0, BANDS - 1)
    varied = powers.take(frames, axis=0, mode="clip").take(sources, axis=1)
    return Frames(replace(stretch.chunk, powers=varied))


def _background_places(recordings: Sequence[Recording], label: str) -> list[Mark]:
    """The starts of some recordings that were checked throughout, and hold none of the class."""
    empty = [
        recording
        for recording in recordings
        if label not in recording.classes and (0, np.inf) in checked_spans(recording, label)
    ]
    return [Mark(recording, Event(label, 0, 1)) for recording in spread(empty, _BACKGROUND_PLACES)]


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
        self.marks_to_vary = spread(self._marks, _MOST_VARIED)
        self._rejected = rejected[pattern.label]
        rival_marks = [mark for label in sorted(self._rivals) for mark in marks[label]]
        self._refusals = [*self._rejected, *spread(rival_marks, _MOST_RIVAL_MARKS)]

        self._described_marks: list[Floats] = []
        self._described_refusals: list[Floats] = []
        self._varied: list[Floats] = []
        self._edge_patches: list[Floats] = []
        self._matches = _Sample(_MOST_MATCHES)
        self._on_refusals = _Sample(_MOST_ON_REFUSALS)
        self._absent = _Sample(_MOST_PROPOSALS)
        self._unknown = _Sample(_MOST_PROPOSALS)

    def has_decisions_in(self, stretch: Stretch) -> bool:
        return len(stretch.spans([*self._marks, *self._rejected])) > 0

    def add(self, stretch: Stretch, frames: Frames, events: Sequence[Event]) -> None:
        """`events` are all that are marked in the stretch, of any class."""
        pattern = self._pattern
        own = spans_of(event for event in events if event.label == pattern.label)
        rivals = spans_of(event for event in events if event.label in self._rivals)
        self._add_marks(stretch, frames, own)

        spans, correlations = pattern.propose(frames)
        seconds = frames.to_seconds(spans)
        on_own = best_overlap(seconds, own)
        off_marks = on_own < _OFF_MARK
        refusals = np.concatenate([rivals, stretch.spans(self._rejected)])
        refused = best_overlap(seconds, refusals) > _ON_REFUSAL
        checked = np.array(checked_spans(stretch.recording, pattern.label)).reshape(-1, 2)
        # A proposal that is partly on a rejected span may be the same sound with better edges.
        checked = checked[best_overlap(checked, refusals) < 1]
        absent = intersections(seconds, checked).sum(axis=1) > lengths(seconds) / 2
        for sample, wanted in (
            (self._matches, on_own > _ON_MARK),
            (self._on_refusals, off_marks & refused),
            (self._absent, off_marks & ~refused & absent),
            (self._unknown, off_marks & ~refused & ~absent),
        ):
            wanted &= stretch.holds(seconds)
            sample.add(frames, pattern, spans[wanted], correlations[wanted])

    def add_varied(self, stretch: Stretch, frames: Frames, slowing: float) -> None:
        marks = frames.to_positions(stretch.spans(self.marks_to_vary))
        self._varied.append(self._pattern.describe(frames, marks * slowing))

    def _add_marks(self, stretch: Stretch, frames: Frames, own: Floats) -> None:
        pattern = self._pattern
        marks = frames.to_positions(stretch.spans(self._marks))
        if len(marks):
            self._described_marks.append(pattern.describe(frames, marks))
            self._edge_patches.append(edge_patches(frames, marks, pattern.groups))
        refusals = stretch.spans(self._refusals)
        refusals = frames.to_positions(refusals[best_overlap(refusals, own) < _OFF_MARK])
        if len(refusals):
            self._described_refusals.append(pattern.describe(frames, refusals))

    def finish(self) -> Gathered:
        marks = np.concatenate(self._described_marks)
        width = marks.shape[1]
        examples = Examples(
            marks=marks,
            matches=self._matches.descriptions(width),
            varied=np.concatenate([marks[:0], *self._varied]),
            refused=np.concatenate(
                [*self._described_refusals, self._on_refusals.descriptions(width)]
            ),
            absent=self._absent.descriptions(width),
            unknown=self._unknown.descriptions(width),
        )
        edges = EdgeTemplates.fit(np.concatenate(self._edge_patches))
        return Gathered(self._pattern, edges, examples)
