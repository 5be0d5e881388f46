"""Choosing each class's rule and threshold, going by some of the recordings."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harken.errors import UsageError
from harken.events import Floats, Integers
from harken.metrics import psds
from harken.metrics.changes import HITS, Changes, Flags
from harken.metrics.collar import collar_changes
from harken.metrics.intersection import intersection_changes
from harken.metrics.matching import DEFAULT_COLLAR
from harken.metrics.tally import f1
from harken.postprocess.calibration import calibrate
from harken.postprocess.candidates import candidates
from harken.postprocess.edges import NO_EDGE_SCORES
from harken.postprocess.hysteresis import sigmoid
from harken.postprocess.labelled import LabelledScores
from harken.postprocess.settings import Method, Postprocessing, Rule

MOST_FOLDS = 5
# Both fall. A strict limit on false alarms needs thresholds close to 1, and 1 always meets it.
_THRESHOLDS = np.arange(39, 0, -1) / 40
_FINE_THRESHOLDS = np.unique([1, *sigmoid(np.arange(-4.6, 9.2, 0.05)).round(4)])[::-1]
# A class with this many events counts its own evidence and that of all classes equally.
_EVENTS_FOR_HALF_TRUST = 40
_SMOOTHING = np.array([1, 2, 3, 2, 1]) / 9
# Paired edges suit most sounds, and among many rules another would often win by chance. So they get
# a head start: this much for an hour of audio, and more for less, as PSDS1 is then noisier.
_HEAD_START = 0.04
_MOST_HEAD_START = 0.15
# Small enough to decide only between equal merits.
_TIE_BREAK = 1e-6


class Goal(NamedTuple):
    """What may be chosen, and by what measure."""

    methods: Collection[Method]
    # None follows each class's events.
    collar: float | None = None
    # The most for each class. None asks for the best PSDS1 plus event F1.
    false_alarms_per_hour: float | None = None
    # The rules in use, which are tried too.
    current: Postprocessing | None = None


class _Evidence(NamedTuple):
    """How one class does under each rule."""

    events: int
    hours: float
    # Each is (rules,).
    psds1: Floats
    head_starts: Floats
    # As event F1 counts them. Each is (rules, thresholds).
    hits: Floats
    false_alarms: Floats


class Chooser:
    """Deals the recordings into folds, and chooses rules on any of those."""

    def __init__(self, labelled: LabelledScores, goal: Goal, labels: Sequence[str]) -> None:
        self._labelled = labelled
        self._corpus = corpus = labelled.corpus
        self._goal = goal
        self._columns = [corpus.classes.index(label) for label in labels]
        self._methods = set(goal.methods)
        if not any(map(labelled.has_edges, self._columns)):
            self._methods -= {"edges"}
            if not self._methods:
                raise UsageError(NO_EDGE_SCORES)
        limited = goal.false_alarms_per_hour is not None
        self._thresholds = _FINE_THRESHOLDS if limited else _THRESHOLDS
        self._fold_counts = functools.cache(self._count_by_fold)

        recordings = int(corpus.recording_of.max()) + 1
        order = np.random.default_rng(0).permutation(recordings)
        self.folds = min(MOST_FOLDS, recordings)
        self.fold_of: Integers = order[corpus.recording_of] % self.folds  # (clips,)
        # The figures are reported with one collar for all classes.
        everywhere = np.ones(len(self.fold_of), bool)
        longest = max(self._typical(column, everywhere) for column in range(len(corpus.classes)))
        self.collar = self._collar(longest)

    def choose(self, folds: Flags) -> dict[str, Rule]:
        """The best rule of each class that has events in the flagged folds."""
        clips = folds[self.fold_of]
        sounds = self._corpus.sounds
        columns = [each for each in self._columns if sounds.count_by_clip(each)[clips].any()]
        if not columns:
            return {}
        tried = self._rules_to_try(columns, clips)
        evidence = [
            self._weigh(column, rules, folds)
            for column, rules in zip(columns, tried.values(), strict=True)
        ]
        limit = self._goal.false_alarms_per_hour
        choices = _best_overall(evidence) if limit is None else _best_within(evidence, limit)
        return {
            label: rules[place].model_copy(update={"threshold": float(self._thresholds[level])})
            for (label, rules), (place, level) in zip(tried.items(), choices, strict=True)
        }

    def _rules_to_try(self, columns: Sequence[int], clips: Flags) -> dict[str, list[Rule]]:
        methods = self._methods
        tried = {}
        for column in columns:
            typical = self._typical(column, clips)
            tried[self._corpus.classes[column]] = candidates(typical, self._labelled.frame, methods)
        for place, example in enumerate(next(iter(tried.values()))):
            if example.method == "hysteresis":
                alike = {label: rules[place] for label, rules in tried.items()}
                for label, rule in calibrate(self._labelled, alike, clips).items():
                    tried[label][place] = rule
        if self._goal.current:
            for label, rules in tried.items():
                current = self._goal.current.rule(label)
                rules.insert(0, current if current.method in methods else rules[0])
        return tried

    def _weigh(self, column: int, rules: Sequence[Rule], folds: Flags) -> _Evidence:
        clips = folds[self.fold_of]
        seconds = self._labelled.known[column].seconds(self._corpus.durations)[clips].sum()
        hours = max(seconds, self._labelled.frame) / psds.SECONDS_PER_HOUR
        merged_events = self._corpus.merged.count_by_clip(column)[clips].sum()
        # A limit is on the false alarms that get reported, so it takes the collar of the report.
        collar = self.collar
        if self._goal.false_alarms_per_hour is None:
            collar = self._collar(self._typical(column, clips))

        areas = []
        matches = []
        for rule in rules:
            by_overlap, by_collar = self._fold_counts(column, rule, collar)
            hits, false_alarms, _ = by_overlap[folds].sum(axis=0).T
            areas.append(psds.class_roc(false_alarms / hours, hits / merged_events).area())
            matches.append(by_collar[folds].sum(axis=0))
        hits, false_alarms, _ = np.moveaxis(np.array(matches), -1, 0)
        events = int(self._corpus.sounds.count_by_clip(column)[clips].sum())
        head_start = min(_HEAD_START / math.sqrt(hours), _MOST_HEAD_START)
        head_starts = head_start * np.array([rule.method == "edges" for rule in rules])
        return _Evidence(events, hours, np.array(areas), head_starts, hits, false_alarms)

    def _count_by_fold(self, column: int, rule: Rule, collar: float) -> tuple[Floats, Floats]:
        """PSDS1's counts and event F1's, each (folds, thresholds, 3)."""
        corpus = self._corpus
        runs = self._labelled.runs(column, rule)
        flags = self._labelled.known[column].holds_half(runs.clips, runs.onsets, runs.offsets)
        criteria = psds.SCENARIOS["psds1"].criteria
        overlaps = intersection_changes(runs, flags, corpus.merged, column, criteria)
        matches = collar_changes(runs, flags, corpus.sounds, column, collar)

        def by_fold(changes: Changes, levels: Floats) -> Floats:
            return changes._replace(clips=self.fold_of[changes.clips]).by_clip(levels, self.folds)

        gains = np.unique([np.inf, *overlaps.scores[overlaps.amounts[:, HITS] > 0]])[::-1]
        return by_fold(overlaps, gains), by_fold(matches, np.nextafter(self._thresholds, 2))

    def _typical(self, column: int, clips: Flags) -> int:
        """A class's usual length in frames. It is a power of two, so folds mostly agree on it."""
        sounds = self._corpus.sounds
        own = (sounds.classes == column) & clips[sounds.clips]
        frames = np.median(sounds.offsets[own] - sounds.onsets[own]) / self._labelled.frame
        return int(2 ** max(0, round(math.log2(frames))))

    def _collar(self, typical: int) -> float:
        # The usual collar would not tell a well-placed syllable from its neighbour.
        fitting = max(2, typical / 4) * self._labelled.frame
        return self._goal.collar or round(min(DEFAULT_COLLAR, fitting), 6)


def _best_overall(classes: Sequence[_Evidence]) -> list[tuple[int, int]]:
    """For each class, the indices of the rule and threshold with the best PSDS1 plus event F1."""
    f1s = np.array([f1(each.hits, each.false_alarms, each.events) for each in classes])
    # Smoothing over thresholds picks the middle of a plateau, and not a lucky spike.
    padded = np.pad(f1s, ((0, 0), (0, 0), (2, 2)), mode="edge")
    merits = sliding_window_view(padded, len(_SMOOTHING), axis=-1) @ _SMOOTHING
    merits += np.array([each.psds1 + each.head_starts for each in classes])[..., None]
    merits -= _TIE_BREAK * np.abs(_THRESHOLDS - 0.5)
    merits = _drawn_together(merits, classes)  # (classes, rules, thresholds)
    return [divmod(int(merit.argmax()), len(_THRESHOLDS)) for merit in merits]


def _best_within(classes: Sequence[_Evidence], limit: float) -> list[tuple[int, int]]:
    """The same indices for the most hits with at most `limit` false alarms an hour."""
    merits = []  # (classes, rules, thresholds)
    for each in classes:
        recall = (each.hits - _TIE_BREAK * each.false_alarms.astype(np.float64)) / each.events
        merits.append(np.where(each.false_alarms <= limit * each.hours, recall, -1))
    places = _drawn_together(np.max(merits, axis=-1), classes).argmax(axis=1)
    choices = []
    for merit, place in zip(merits, places.tolist(), strict=True):
        equally_good = np.flatnonzero(merit[place] == merit[place].max())
        choices.append((place, int(equally_good[len(equally_good) // 2])))
    return choices


def _drawn_together(merits: Floats, classes: Sequence[_Evidence]) -> Floats:
    """Each class's merits, moved towards those of all classes as far as it lacks events."""
    events = np.array([each.events for each in classes])
    trust = events / (events + _EVENTS_FOR_HALF_TRUST)
    shared = np.average(merits, axis=0, weights=trust)
    return shared + np.einsum("c,c...->c...", trust, merits - shared)
