"""The audio around a set's marks. No more of a long recording is read."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harken.detection.options import AudioOptions
from harken.errors import LabelError
from harken.events import Floats, merge_spans
from harken.labels.sets import Recording
from harken.search.description import CONTEXT_LENGTHS
from harken.search.examples import Mark, read_stretch
from harken.search.frames import Frames
from harken.search.front_ends import Extent, band_groups
from harken.search.patterns import Pattern, coarse_shapes
from harken.search.spans import centres, lengths, spans_of
from harken.search.spectra import Chunk, FrontEnd, read_chunks

# The frames that are read in all, unless the marks need more.
_FRAMES_READ = 120_000
# How far reading reaches to each side of a mark.
_LEAST_REACH_FRAMES = 400
_MOST_REACH_LENGTHS = 500


class Stretch(NamedTuple):
    recording: Recording
    chunk: Chunk

    def holds(self, spans: Floats) -> NDArray[np.bool_]:
        """Which of these spans, in seconds, have their middle in the chunk's core."""
        middles = centres(spans)
        return (self.chunk.core_start <= middles) & (middles < self.chunk.core_end)

    def spans(self, marks: Sequence[Mark]) -> Floats:
        """In seconds, those of the marks that lie here."""
        spans = spans_of(mark.event for mark in marks if mark.recording is self.recording)
        return spans[self.holds(spans)]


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
        spans = [(place.event.onset, place.event.offset) for place in own]
        for onset, offset in merge_spans(spans, gap=2 * reach):
            start = max(0, onset - reach)
            end = offset + reach
            chunks = chunks_between(recording.path, start, end, front_end, options)
            stretches += [Stretch(recording, chunk) for chunk in chunks]
    return stretches


def chunks_between(
    path: Path, start: float, end: float, front_end: FrontEnd, options: AudioOptions
) -> Iterator[Chunk]:
    """There are none past the recording's end."""
    mono = read_stretch(path, start, end, options)
    first = next(mono.pieces, None)
    if first:
        whole = replace(mono, pieces=itertools.chain([first], mono.pieces))
        yield from read_chunks(whole.at(front_end.rate), [front_end], start)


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
            Pattern.fit(
                label, extent.bounds, groups[label], frame_counts, shapes[label], len(extents)
            )
        )
    return patterns
