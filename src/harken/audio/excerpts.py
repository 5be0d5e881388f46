"""Stretches of a recording, at its own rate."""

import functools
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harken.audio.decoding import Part, decode_source, find_parts
from harken.audio.encoded.parts import EncodedPart, trusted_seconds
from harken.audio.mixing import mix
from harken.audio.mono import Mono, resample
from harken.audio.pcm.parts import PcmPart
from harken.audio.problems import Problems
from harken.audio.samples import Pieces, Samples
from harken.audio.sources import Pipe, Span, open_source

# Smaller files are surveyed anew for each excerpt, in about a millisecond.
_SMALLEST_REMEMBERED = 1 << 20

# Each part of a recording, with the time at which it begins.
_Layout = list[tuple[float, Part]]


@dataclass(frozen=True, eq=False)
class Excerpt:
    rate: int
    samples: Samples  # (samples, channels)

    def mono(self, channel: int | None = None) -> Mono:
        problems = Problems("the excerpt", quiet=True)
        pieces = [(self.rate, self.samples)] if len(self.samples) else []
        return Mono(problems.name, mix(iter(pieces), channel, problems))


def read_excerpt(path: Path, start: float, end: float, salvage: bool = False) -> Excerpt:
    """What the recording holds between two times, found by seeking.

    The samples are those that decoding from the start gives, but for the noise that some lossy
    codecs make up as they go.
    """
    problems = Problems(str(path), salvage, quiet=True)
    start = max(start, 0.0)
    with open_source(path) as source:
        if isinstance(source, Pipe):
            return next(_cut(decode_source(source, problems), 0.0, [(start, end)]))
        return _seek_and_cut(source, _layout(path, source, problems), problems, start, end)


def read_excerpts(
    path: Path, times: Sequence[tuple[float, float]], salvage: bool = False
) -> Iterator[Excerpt]:
    """An excerpt for each start and end, in order of start, with exactly its samples."""
    problems = Problems(str(path), salvage, quiet=True)
    with open_source(path) as source:
        if isinstance(source, Span):
            parts = find_parts(source, problems)
            if len(parts) == 1 and isinstance(parts[0], PcmPart):
                for start, end in times:
                    yield _seek_and_cut(source, [(0.0, parts[0])], problems, start, end)
                return
        yield from _cut(decode_source(source, problems), 0.0, times)


def _layout(path: Path, span: Span, problems: Problems) -> _Layout:
    if span.size < _SMALLEST_REMEMBERED:
        return _survey(span, problems)
    return _remembered_layout(path.absolute(), span.size, path.stat().st_mtime_ns, problems.salvage)


@functools.lru_cache(maxsize=256)
def _remembered_layout(path: Path, size: int, modified: int, salvage: bool) -> _Layout:
    with open_source(path) as span:
        assert isinstance(span, Span)
        return _survey(span, Problems(str(path), salvage, quiet=True))


def _survey(span: Span, problems: Problems) -> _Layout:
    if trusted_seconds(span, problems) is not None:
        return [(0.0, EncodedPart(0, span.size))]
    parts = find_parts(span, problems)
    lengths = [part.seconds(span, problems) for part in parts[:-1]]
    return list(zip(itertools.accumulate(lengths, initial=0.0), parts, strict=True))


def _seek_and_cut(
    span: Span, layout: _Layout, problems: Problems, start: float, end: float
) -> Excerpt:
    index = sum(begins <= start for begins, _ in layout) - 1
    begins, part = layout[index]
    position, pieces = part.pieces_from(span, problems, start - begins)
    later = (piece for _, part in layout[index + 1 :] for piece in part.pieces(span, problems))
    return next(_cut(itertools.chain(pieces, later), begins + position, [(start, end)]))


@dataclass
class _Cutting:
    start: float
    end: float
    kept: list[tuple[int, Samples]] = field(default_factory=list)


def _cut(pieces: Pieces, seconds: float, times: Iterable[tuple[float, float]]) -> Iterator[Excerpt]:
    """Cut excerpts, which may overlap, from pieces that begin at `seconds`."""
    waiting = deque(_Cutting(start, end) for start, end in times)
    begun = deque[_Cutting]()
    nothing = Excerpt(1, np.zeros((0, 1), np.float32))
    for rate, samples in pieces:
        nothing = Excerpt(rate, samples[:0])
        position = round(seconds * rate)
        seconds += len(samples) / rate
        while waiting and waiting[0].start < seconds:
            begun.append(waiting.popleft())
        for cutting in begun:
            first = max(0, round(cutting.start * rate) - position)
            stop = round(min(cutting.end, seconds) * rate) - position
            if first < stop:
                cutting.kept.append((rate, samples[first:stop]))
        while begun and begun[0].end <= seconds:
            yield _joined(begun.popleft().kept) or nothing
        if not waiting and not begun:
            return
    for cutting in (*begun, *waiting):
        yield _joined(cutting.kept) or nothing


def _joined(kept: list[tuple[int, Samples]]) -> Excerpt | None:
    """Where files of different formats meet, the excerpt gets the richer of each property."""
    if not kept:
        return None
    rate = max(rate for rate, _ in kept)
    channels = max(samples.shape[1] for _, samples in kept)
    runs = []
    for (own_rate, own_channels), run in itertools.groupby(kept, _format):
        samples = np.concatenate([samples for _, samples in run])
        if (own_rate, own_channels) != (rate, channels):
            blocks = list(resample([samples.mean(axis=1)], own_rate, rate))
            mono = np.concatenate(blocks) if blocks else samples[:0, 0]
            samples = np.tile(mono[:, None], (1, channels))
        runs.append(samples)
    return Excerpt(rate, runs[0] if len(runs) == 1 else np.concatenate(runs))


def _format(piece: tuple[int, Samples]) -> tuple[int, int]:
    rate, samples = piece
    return rate, samples.shape[1]
