"""Choosing each class's post-processing on labelled scores."""

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from harken.events import Event, Floats, Integers, Scores
from harken.metrics import psds
from harken.metrics.changes import HITS
from harken.metrics.collar import collar_changes
from harken.metrics.corpus import build_corpus
from harken.metrics.evaluation import evaluate_corpus
from harken.metrics.intersection import intersection_changes
from harken.metrics.result import HEADLINES, Evaluation
from harken.metrics.runs import Frames
from harken.metrics.tally import f1
from harken.postprocess.cleaning import clean, cleaned
from harken.postprocess.settings import LONGEST_FILTER, METHODS, Method, Rule
from harken.terminal import tracked

FOLDS = 5
_THRESHOLDS = np.arange(39, 0, -1) / 40
# A class with this many events counts its own evidence and that of all classes equally.
_EVENTS_FOR_HALF_TRUST = 40
_MERGE_LIMITS = ((0.15, None), (0.3, None), (None, 1.5), (None, 3.0))


@dataclass(frozen=True)
class Tuning:
    rules: dict[str, Rule]
    # Each recording under rules that were chosen without it. None if there is only one recording.
    cross_validated: Evaluation | None
    # The same recordings at a threshold of 0.5, with no filter.
    untuned: Evaluation

    def summary(self) -> dict[str, object]:
        summary = {key: self.untuned.protocol[key] for key in ("recordings", "seconds", "collar")}
        for name, result in (("untuned", self.untuned), ("cross_validated", self.cross_validated)):
            summary[name] = result and {figure: result.figures[figure] for figure in HEADLINES}
        return summary


def tune(
    reference: Mapping[str, Sequence[Event]],
    scores: Mapping[str, Scores],
    collar: float | None = None,
    methods: Collection[Method] = METHODS,
) -> Tuning:
    """Choose a rule for each class that has events, by its PSDS1 plus its event F1. Scores must be unfiltered."""
    tuner = _Tuner(reference, scores, collar, methods)
    everything = np.ones(tuner.folds, bool)
    choices = [everything, *(~np.eye(tuner.folds, dtype=bool) if tuner.folds > 1 else ())]
    rules, *by_fold = (tuner.choose(folds) for folds in tracked(choices, "Tuning", len(choices)))

    held_out = None
    if by_fold:
        applied = {
            name: _applied(scores[name], by_fold[fold])
            for name, fold in zip(reference, tuner.fold_of, strict=True)
        }
        held_out = evaluate_corpus(
            build_corpus(reference, scores=applied, durations=tuner.durations), collar=tuner.collar
        )
        held_out.protocol["thresholds"] = (
            f"tuned, in {tuner.folds}-fold cross-validation over recordings"
        )
    return Tuning(
        rules, held_out, evaluate_corpus(tuner.corpus, collar=tuner.collar, intervals=False)
    )


def candidates(typical: int, frame: float, methods: Collection[Method]) -> list[Rule]:
    """The rules to try for events of `typical` frames. Each place in the list means the same for every class."""

    def seconds(frames: int) -> float:
        return min(round(frames * frame, 6), LONGEST_FILTER)

    def odd(divisor: int) -> float:
        return seconds(max(1, typical // divisor) | 1)

    rules = [Rule(method="none", length=odd(2))]
    rules += [Rule(method="median", length=odd(divisor)) for divisor in (8, 4, 2, 1)]
    rules += [Rule(method="maximum", length=odd(8))]
    rules += [
        Rule(
            method="boxes",
            length=seconds(2 * max(1, typical // divisor)),
            merge_difference=difference,
            merge_ratio=ratio,
        )
        for divisor in (8, 4, 2)
        for difference, ratio in _MERGE_LIMITS
    ]
    return [rule for rule in rules if rule.method in methods]


class _Tuner:
    def __init__(
        self,
        reference: Mapping[str, Sequence[Event]],
        scores: Mapping[str, Scores],
        collar: float | None,
        methods: Collection[Method],
    ) -> None:
        self.durations = {name: float(clip.times[-1]) for name, clip in scores.items()}
        self.corpus = build_corpus(reference, scores=scores, durations=self.durations)
        self._clips, self._methods = [scores[name] for name in reference], methods
        self._frame = max(float(clip.times[1]) for clip in self._clips)
        events = self.corpus.reference
        self._lengths = events.offsets - events.onsets
        self._given_collar = collar
        typical = (
            self._typical(self._lengths[events.event_classes == column])
            for column in range(len(self.corpus.classes))
        )
        # The figures are reported with one collar for all classes.
        self.collar = self._collar(max(typical))
        recordings = int(self.corpus.recording_of.max()) + 1
        self.folds = min(FOLDS, recordings)
        self.fold_of: Integers = (
            np.random.default_rng(0).permutation(recordings)[self.corpus.recording_of] % self.folds
        )
        self._counts = functools.cache(self._count)

    def choose(self, folds: Integers) -> dict[str, Rule]:
        """The best rules, going by the flagged folds alone."""
        reference = self.corpus.reference
        seen = folds[self.fold_of[reference.event_clips]]
        seconds = reference.durations[folds[self.fold_of]].sum()
        options, areas, f1s, trust = {}, [], [], []
        for column, label in enumerate(self.corpus.classes):
            lengths = self._lengths[seen & (reference.event_classes == column)]
            if lengths.size == 0:
                continue
            typical = self._typical(lengths)
            options[label] = candidates(typical, self._frame, self._methods)
            counts = [
                [
                    each[folds].sum(axis=0).T
                    for each in self._counts(column, rule, self._collar(typical))
                ]
                for rule in options[label]
            ]
            areas.append(
                [
                    psds.class_roc(3600 * false / seconds, hits / lengths.size).area()
                    for (hits, false, _), _ in counts
                ]
            )
            f1s.append([f1(hits, false, lengths.size) for _, (hits, false, _) in counts])
            trust.append(lengths.size / (lengths.size + _EVENTS_FOR_HALF_TRUST))
        if not options:
            return {}

        # (classes, rules, thresholds). Smoothing picks the middle of a plateau, and not a lucky spike.
        merits = (
            _smoothed(np.array(f1s)) + np.array(areas)[..., None] - 1e-6 * np.abs(_THRESHOLDS - 0.5)
        )
        weights = np.array(trust)[:, None, None]
        merits = weights * merits + (1 - weights) * np.average(merits, axis=0, weights=trust)
        rules = {}
        for (label, tried), merit in zip(options.items(), merits, strict=True):
            rule, threshold = np.unravel_index(merit.argmax(), merit.shape)
            rules[label] = tried[rule].model_copy(
                update={"threshold": float(_THRESHOLDS[threshold])}
            )
        return rules

    def _typical(self, lengths: Floats) -> int:
        """The usual length in frames, as a power of two so that the folds mostly try the same rules."""
        return 2 ** max(0, round(math.log2(np.median(lengths) / self._frame)))

    def _collar(self, typical: int) -> float:
        # The usual 0.2 s would not tell a well-placed syllable from its neighbour.
        return self._given_collar or round(min(0.2, max(2, typical / 4) * self._frame), 6)

    def _count(self, column: int, rule: Rule, collar: float) -> tuple[Floats, Floats]:
        """PSDS1's counts and event F1's, each (folds, thresholds, 3)."""
        frames, reference = self.corpus.system, self.corpus.reference
        assert isinstance(frames, Frames)
        runs = frames.runs_of(self._cleaned(self.corpus.classes[column], rule))
        overlaps = intersection_changes(runs, reference, column, psds.SCENARIOS["psds1"].criteria)
        matches = collar_changes(runs, reference, column, collar)
        gains = np.unique([np.inf, *overlaps.scores[overlaps.amounts[:, HITS] > 0]])[::-1]
        return (
            overlaps._replace(clips=self.fold_of[overlaps.clips]).by_clip(gains, self.folds),
            matches._replace(clips=self.fold_of[matches.clips]).by_clip(
                np.nextafter(_THRESHOLDS, 1), self.folds
            ),
        )

    def _cleaned(self, label: str, rule: Rule) -> Floats:
        """One class's scores under a rule, clip after clip. Clips of one length are cleaned side by side."""
        column = self._clips[0].classes.index(label)
        by_length = defaultdict(list)
        for index, clip in enumerate(self._clips):
            by_length[len(clip.values)].append(index)
        by_clip: dict[int, Floats] = {}
        for indices in by_length.values():
            block = np.stack([self._clips[index].values[:, column] for index in indices], axis=1)
            by_clip.update(
                zip(
                    indices,
                    np.concatenate(list(clean([block], [rule] * len(indices), self._frame))).T,
                    strict=True,
                )
            )
        return np.concatenate([by_clip[index] for index in range(len(by_clip))], dtype=np.float64)


def _smoothed(values: Floats) -> Floats:
    padded = np.pad(values, ((0, 0), (0, 0), (2, 2)), mode="edge")
    return np.lib.stride_tricks.sliding_window_view(padded, 5, axis=-1) @ (
        np.array([1, 2, 3, 2, 1]) / 9
    )


def _applied(scores: Scores, rules: Mapping[str, Rule]) -> Scores:
    """Scores cleaned by the rules, and stretched so that each threshold falls on 0.5, where all folds can meet."""
    chosen = [rules.get(label, Rule(method="none")) for label in scores.classes]
    values = cleaned(scores, chosen).values.astype(np.float64)
    limits = np.array([rule.threshold for rule in chosen])
    return Scores(
        0.5 + 0.5 * (values - limits) / np.where(values > limits, 1 - limits, limits),
        scores.times,
        scores.classes,
    )
