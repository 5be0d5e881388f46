"""A model's unfiltered scores beside their labels, to try rules on."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from harken.events import Event, Floats, Integers, Scores
from harken.metrics.changes import Flags
from harken.metrics.corpus import Corpus, build_corpus
from harken.metrics.partial import CheckedSpans, Known
from harken.metrics.runs import Frames, Runs
from harken.postprocess.cleaning import clean
from harken.postprocess.hysteresis import chance, evidence
from harken.postprocess.settings import Rule


class WholeEvents(NamedTuple):
    """The events of one class under a hysteresis rule, before any is dropped."""

    runs: Runs  # Each is born at its peak.
    evidence: Floats  # (events, 4)
    # Whether at least half of it lies on labels of its class, and whether that can be told.
    right: Flags
    judged: Flags


class LabelledScores:
    """Classes are given by their columns in `corpus`."""

    def __init__(
        self,
        reference: Mapping[str, Sequence[Event]],
        scores: Mapping[str, Scores],
        checked: CheckedSpans | None = None,
    ) -> None:
        self._reference = reference
        self._checked = checked
        self._durations = {name: float(clip.times[-1]) for name, clip in scores.items()}
        self.corpus = self.corpus_of(scores)
        self.clips = {name: scores[name] for name in reference}
        self._first_clip = next(iter(self.clips.values()))
        self._layers = {name: clip.layers for name, clip in self.clips.items()}
        # In seconds. A clip of a single frame may be shorter.
        self.frame = max(float(clip.times[1] - clip.times[0]) for clip in self.clips.values())
        self.known = [self.corpus.knowledge.of(label) for label in self.corpus.classes]
        assert isinstance(self.corpus.system, Frames)
        self._frames = self.corpus.system
        self._cached_events = functools.cache(self._list_events)
        self._last_filtered = functools.lru_cache(maxsize=1)(self._cleaned)

    def has_edges(self, column: int) -> bool:
        """Whether the model scores a class's onsets and offsets. In an ensemble, it may not."""
        own_column = self._first_clip.classes.index(self.corpus.classes[column])
        return any(layers[:, 1:, own_column].any() for layers in self._layers.values())

    def corpus_of(self, scores: Mapping[str, Scores]) -> Corpus:
        """The same labels beside other scores."""
        return build_corpus(
            self._reference, scores=scores, durations=self._durations, checked=self._checked
        )

    def runs(self, column: int, rule: Rule) -> Runs:
        """The detections that a rule gives at every threshold."""
        if rule.method != "hysteresis":
            return self._frames.runs_of(self._cleaned(column, rule))
        events = self.whole_events(column, rule)
        if rule.calibration is None:
            return events.runs
        return events.runs._replace(births=chance(rule.calibration, events.evidence))

    def whole_events(self, column: int, rule: Rule) -> WholeEvents:
        return self._cached_events(column, rule.length, rule.low, rule.gap, rule.longest)

    def _list_events(
        self, column: int, length: float, low: float, gap: float, longest: float
    ) -> WholeEvents:
        """What `Hysteresis` finds in a stream, for all clips at once.

        An event longer than `longest` is judged here by all of its scores, and not by its start.
        """
        scores = self._last_filtered(column, Rule(method="median", length=length))
        # Scores are float32 in a stream, where `low` is rounded to that before they are compared.
        active = np.flatnonzero(scores > self._first_clip.values.dtype.type(low))
        clips = np.searchsorted(self._frames.starts, active, side="right") - 1
        after_gap = np.diff(active, prepend=-1) > round(gap / self.frame) + 1
        firsts = np.flatnonzero(after_gap | (np.diff(clips, prepend=-1) > 0))  # Into `active`.
        counts = np.diff(firsts, append=len(active))

        clips = clips[firsts]
        onsets = self._frames.times[active[firsts] + clips]
        offsets = self._frames.times[active[firsts + counts - 1] + clips + 1]
        peaks = np.maximum.reduceat(scores[active], firsts)
        means = np.add.reduceat(scores[active], firsts) / counts
        right = self._mostly_labelled(column, clips, onsets, offsets)
        return WholeEvents(
            runs=Runs.lasting(onsets, offsets, peaks, clips),
            evidence=evidence(peaks, means, np.minimum(counts * self.frame, longest)),
            right=right,
            judged=right | self.known[column].holds_half(clips, onsets, offsets),
        )

    def _mostly_labelled(
        self, column: int, clips: Integers, onsets: Floats, offsets: Floats
    ) -> Flags:
        labels = self.corpus.merged
        own = labels.of_class(column)
        spans = zip(labels.clips[own], labels.onsets[own], labels.offsets[own], strict=True)
        nowhere_else = np.zeros(len(self.clips), bool)
        return Known(spans, nowhere_else).holds_half(clips, onsets, offsets)

    def _cleaned(self, column: int, rule: Rule) -> Floats:
        """One class's scores under a rule, clip after clip."""
        own_column = self._first_clip.classes.index(self.corpus.classes[column])
        own = [self._layers[name][:, :, own_column] for name in self.clips]
        by_length = defaultdict(list)
        for index, scores in enumerate(own):
            by_length[len(scores)].append(index)
        # Clips of one length are cleaned side by side, as if they were classes.
        for indices in by_length.values():
            block = np.stack([own[index] for index in indices], axis=-1)
            pieces = clean([block], [rule] * len(indices), self.frame)
            for index, scores in zip(indices, np.concatenate(list(pieces)).T, strict=True):
                own[index] = scores
        return np.concatenate(own, dtype=np.float64)
