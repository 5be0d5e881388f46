"""Learning from a few marks, and finding their like in a stream."""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from harken.audio import Mono
from harken.detection.options import AudioOptions
from harken.errors import LabelError
from harken.events import Event, Floats, Integers
from harken.labels.sets import Recording
from harken.parallel import in_order, one_blas_thread
from harken.search import scoring
from harken.search.classifier import Classifier, Examples
from harken.search.edges import EdgeTemplates
from harken.search.examples import Mark, checked_spans, marks_by_class, rejections
from harken.search.frames import Frames
from harken.search.front_ends import BOUT_LENGTHS, choose_front_ends
from harken.search.gathering import Gathered, gather
from harken.search.patterns import Pattern
from harken.search.spans import centres, intersections, lengths, spans_of, strongest_apart
from harken.search.spectra import Chunk, FrontEnd, read_chunks

log = logging.getLogger(__name__)

# How much a span's neighbours count, if every mark has another in its bout.
_BOUT_WEIGHT = 0.5
# A span is a sound that is already known if they share this much of the shorter one.
_KNOWN_SHARE = 0.5
# At most this many spans of a class reach over the border of a chunk.
_SPANS_AT_BORDER = 4
# So many spans are described at once, which keeps them in the processor's cache.
_BATCH_SPANS = 512


@dataclass(frozen=True, eq=False)
class Model:
    """All that was learnt of one class."""

    front_end: FrontEnd
    pattern: Pattern
    edges: EdgeTemplates
    classifier: Classifier
    bout_weight: float

    @property
    def label(self) -> str:
        return self.pattern.label


@dataclass(frozen=True, eq=False)
class Found:
    """Spans of one class, in time order."""

    model: Model
    spans: Floats  # (spans, 2), in seconds
    descriptions: Floats  # (spans, features)
    # The classifier's own, and what is left of it beside other classes and the neighbours.
    own_scores: Floats
    scores: Floats

    @property
    def confidences(self) -> Floats:
        return scoring.confidence(self.scores, self.model.classifier.threshold)

    @staticmethod
    def join(parts: Sequence["Found"]) -> "Found":
        return Found(
            parts[0].model,
            np.concatenate([part.spans for part in parts]),
            np.concatenate([part.descriptions for part in parts]),
            np.concatenate([part.own_scores for part in parts]),
            np.concatenate([part.scores for part in parts]),
        )

    def surest(self, count: int) -> Integers:
        """The indices of the spans with the highest scores, in their present order."""
        return np.sort(np.argsort(-self.scores, kind="stable")[:count])

    def select(self, which: NDArray[Any]) -> "Found":
        arrays = (self.spans, self.descriptions, self.own_scores, self.scores)
        return Found(self.model, *(array[which] for array in arrays))

    def events(self) -> Iterator[Event]:
        pattern = self.model.pattern
        rows = np.column_stack([self.spans, self.confidences])
        for onset, offset, confidence in rows.tolist():
            yield Event(pattern.label, onset, offset, confidence, pattern.band)


@dataclass(frozen=True, eq=False)
class Finder:
    models: tuple[Model, ...]
    # The marks and the rejected spans, by their recording's real path.
    marks: dict[Path, list[Event]]
    rejected: dict[Path, list[Event]]
    options: AudioOptions

    @classmethod
    @one_blas_thread()
    def learn(
        cls, recordings: Sequence[Recording], channel: int | None = None, salvage: bool = False
    ) -> Self:
        marks = marks_by_class(recordings)
        if not marks:
            raise LabelError("no sound is marked with an onset and an offset")
        options = AudioOptions(channel=channel, salvage=salvage)
        models = []
        for front_end, extents in choose_front_ends(marks, options).items():
            for own in gather(recordings, marks, front_end, extents, options):
                _warn_if_faint(own)
                classifier = Classifier.fit(_credible(own.examples, own.pattern.label))
                bout_weight = _BOUT_WEIGHT * _share_in_bouts(marks[own.pattern.label])
                models.append(Model(front_end, own.pattern, own.edges, classifier, bout_weight))
        models.sort(key=lambda model: model.label)
        marked = [mark for own in marks.values() for mark in own]
        rejected = [mark for own in marks.values() for mark in rejections(recordings, own)]
        return cls(tuple(models), _by_path(marked), _by_path(rejected), options)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(model.label for model in self.models)

    @property
    def highest_frequency(self) -> float:
        return max(model.front_end.band.high for model in self.models)

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever an event could."""
        digest = hashlib.sha256(repr([self.marks, self.rejected]).encode())
        for model in self.models:
            digest.update(repr([model.front_end, model.label, model.bout_weight]).encode())
            digest.update(model.classifier.examples.tobytes())
        return digest.hexdigest()

    def marks_in(self, path: str | Path) -> list[Event]:
        return self.marks.get(_real(path), [])

    def events(self, mono: Mono, threshold: float = scoring.EVEN) -> Iterator[Event]:
        """The sounds whose confidence reaches the threshold, but for those already decided."""
        for found in self.scan(mono, threshold):
            yield from found.events()

    def scan(
        self, mono: Mono, threshold: float, most: int | None = None, threads: int = 1
    ) -> Iterator[Found]:
        """The same sounds with their descriptions, for one chunk and class after another.

        With `most`, a sound may be left out if it is not among that many surest of its class.
        """
        front_ends = list(dict.fromkeys(model.front_end for model in self.models))
        chunks = read_chunks(mono.at(front_ends[0].rate), front_ends)
        decided = [*self.marks_in(mono.name), *self.rejected.get(_real(mono.name), [])]
        known = {
            label: spans_of(event for event in decided if event.label == label)
            for label in self.classes
        }

        def search(chunk: Chunk) -> list[Found]:
            frames = Frames(chunk)
            kept = []
            for found in self._search(frames):
                seconds = frames.to_seconds(found.spans)
                wanted = (seconds[:, 1] > chunk.core_start) & (seconds[:, 0] < chunk.core_end)
                wanted &= found.confidences >= threshold
                wanted[wanted] = _are_new(seconds[wanted], known[found.model.label])
                found = found.select(wanted)
                if most:
                    found = found.select(found.surest(most + _SPANS_AT_BORDER))
                kept.append(_with_fitted_edges(found, frames))
            return kept

        results = in_order(search, chunks, threads, threads) if threads > 1 else map(search, chunks)
        # A sound at the border of two chunks is found in both.
        latest = dict.fromkeys(self.classes, spans_of([]))
        for in_chunk in results:
            for found in in_chunk:
                label = found.model.label
                new = found.select(_are_new(found.spans, latest[label]))
                latest[label] = new.spans[-_SPANS_AT_BORDER:]
                yield new

    def _search(self, frames: Frames) -> list[Found]:
        """Each class's best spans with their final scores. They are still in frames."""
        models = [model for model in self.models if model.front_end == frames.chunk.front_end]
        best = [_best_spans(model, frames) for model in models]
        return [replace(found, scores=_in_company(found, best)) for found in best]


def _warn_if_faint(gathered: Gathered) -> None:
    if not len(gathered.examples.matches):
        log.warning(
            "The marks of %r do not stand out from the audio around them, so their like will be "
            "missed; mark clearer sounds, with some quieter audio on each side",
            gathered.pattern.label,
        )


def _credible(examples: Examples, label: str) -> Examples:
    """Somebody who marks a few clear sounds here and there has not checked what lies between."""
    if not examples.contradict_marks():
        return examples
    log.info(
        "Many sounds like the marks of %r lie unmarked between them, so that audio is taken as "
        "unchecked",
        label,
    )
    return examples.unchecked()


def _best_spans(model: Model, frames: Frames) -> Found:
    """The best proposal at each place."""
    spans, _ = model.pattern.propose(frames)
    batches = np.array_split(spans, 1 + len(spans) // _BATCH_SPANS)
    descriptions = [model.pattern.describe(frames, batch) for batch in batches]
    scores = np.concatenate([model.classifier.scores(batch) for batch in descriptions], dtype=float)
    found = Found(model, spans, np.concatenate(descriptions), scores, scores)
    return found.select(strongest_apart(spans, scores, frames.count))


def _in_company(found: Found, everything: Sequence[Found]) -> Floats:
    """The scores once the other classes and the neighbours have been heard."""
    pattern = found.model.pattern
    rivals = np.zeros(len(found.spans))
    for other in everything:
        if other is not found and pattern.shares_band_with(other.model.pattern):
            scoring.raise_to_rivals(rivals, found.spans, other.spans, other.own_scores)
    scores = scoring.against_rivals(found.own_scores, rivals)
    reach = BOUT_LENGTHS * pattern.usual_length
    neighbours = scoring.neighbour_scores(centres(found.spans), scores, reach)
    return scoring.within_bouts(scores, neighbours, found.model.bout_weight)


def _with_fitted_edges(found: Found, frames: Frames) -> Found:
    """With its spans in seconds, inside the recording and clear of each other."""
    model = found.model
    shortest = np.maximum(1, lengths(found.spans) / 4)
    spans = found.spans
    if len(spans):
        spans = np.clip(model.edges.refine(frames, spans, model.pattern.groups), 0, frames.count)
        # Where two overlap, the less sure one gives way.
        earlier_wins = found.scores[:-1] >= found.scores[1:]
        borders = np.where(earlier_wins, spans[:-1, 1], spans[1:, 0])
        spans[:-1, 1] = np.minimum(spans[:-1, 1], borders)
        spans[1:, 0] = np.maximum(spans[1:, 0], borders)
    return replace(found, spans=frames.to_seconds(spans)).select(lengths(spans) >= shortest)


def _are_new(spans: Floats, known: Floats) -> NDArray[np.bool_]:
    if len(spans):
        known = known[(known[:, 1] > spans.min()) & (known[:, 0] < spans.max())]
    shorter = np.minimum(lengths(spans)[:, None], lengths(known))
    return np.all(intersections(spans, known) <= _KNOWN_SHARE * shorter, axis=1)


def _share_in_bouts(marks: Sequence[Mark]) -> float:
    """The share of marks that have another close by. They come by recording, in time order."""
    # A sound that was accepted in a review stands alone only because its neighbours are unknown.
    thorough = [mark for mark in marks if _is_in_checked_audio(mark)]
    marks = thorough or marks
    spans = spans_of(mark.event for mark in marks)
    close = np.diff(centres(spans)) < BOUT_LENGTHS * np.median(lengths(spans)) / 2
    close &= np.diff([id(mark.recording) for mark in marks]) == 0
    return float(np.mean(np.append(close, False) | np.insert(close, 0, False)))


def _is_in_checked_audio(mark: Mark) -> bool:
    middle = (mark.event.onset + mark.event.offset) / 2
    spans = checked_spans(mark.recording, mark.event.label)
    return any(start < middle < end for start, end in spans)


def _by_path(marks: Sequence[Mark]) -> dict[Path, list[Event]]:
    events = defaultdict(list)
    for mark in marks:
        events[mark.recording.path].append(mark.event)
    return {_real(path): own for path, own in events.items()}


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
