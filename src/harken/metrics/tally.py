"""Every metric of one class."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from harken.events import Floats, Integers
from harken.metrics import psds
from harken.metrics.bootstrap import Bootstrap
from harken.metrics.changes import Changes, Curve, Flags, changes_from, curve_of
from harken.metrics.collar import collar_changes
from harken.metrics.corpus import Corpus
from harken.metrics.intersection import Criteria, intersection_changes
from harken.metrics.matching import EventErrors, event_errors
from harken.metrics.result import Figures
from harken.metrics.runs import Frames, Runs
from harken.metrics.segments import roc_area, roc_corners

Metric = Literal["psds1", "psds2", "operating_points", "event", "intersection", "segment"]

INTERSECTION_F1 = Criteria(0.5, 0.5)
PARTIAL_FALSE_POSITIVE_RATE = 0.1
# A bootstrap draw can afford thresholds that the whole set cannot, so it looks this much further.
_DRAW_REACH = 3


def f1(hits: Floats | float, false_alarms: Floats | float, references: Floats | float) -> Floats:
    return np.divide(2 * hits, hits + false_alarms + references)


class Counts(NamedTuple):
    """What an F1 is made of."""

    hits: float
    false_alarms: float
    references: float

    @property
    def misses(self) -> float:
        return self.references - self.hits

    @property
    def f1(self) -> float | None:
        return float(f1(*self)) if self.references else None


@dataclass(frozen=True)
class Plan:
    """What to count, for every class alike."""

    metrics: Collection[Metric]
    collar: float
    # The clips that PSDS, event F1 and intersection F1 are counted on.
    kept: Flags
    bootstrap: Bootstrap | None


@dataclass
class Tally:
    """One class's figures, and what the overall figures need of it. The keys name figures."""

    figures: Figures = field(default_factory=dict)
    counts: dict[str, Counts] = field(default_factory=dict)
    # A figure's value in each bootstrap draw. For PSDS, each draw has a sampled curve.
    draws: dict[str, Floats] = field(default_factory=dict)
    rocs: dict[str, psds.Roc] = field(default_factory=dict)
    event_errors: EventErrors | None = None
    # (2, segments): those that were missed, and those that were falsely marked.
    segment_errors: Flags | None = None


def tally_class(corpus: Corpus, column: int, threshold: float, plan: Plan) -> Tally:
    # A figure that divides by nothing is NaN, and is reported as None.
    with np.errstate(divide="ignore", invalid="ignore"):
        return _Counter(corpus, column, threshold, plan).count()


class _Counter:
    def __init__(self, corpus: Corpus, column: int, threshold: float, plan: Plan) -> None:
        self._corpus = corpus
        self._column = column
        self._threshold = threshold
        self._plan = plan
        self._bootstrap = plan.bootstrap
        self._known = corpus.knowledge.of(corpus.classes[column])
        self._seconds = self._known.seconds(corpus.durations)  # (clips,)
        self._merged_by_clip = corpus.merged.count_by_clip(column)
        self._sounds_by_clip = corpus.sounds.count_by_clip(column)
        self._tally = Tally({"events": int(self._sounds_by_clip.sum())})

    def count(self) -> Tally:
        metrics = self._plan.metrics
        system = self._corpus.system
        swept = self._sweep()
        for name in psds.SCENARIOS:
            if name in swept:
                self._psds(name, swept.pop(name))
        if "operating_points" in metrics and isinstance(system, Frames):
            self._operating_points(system)
        if "event" in metrics:
            self._event(swept.pop("event"))
        if "intersection" in metrics:
            self._intersection()
        if "segment" in metrics:
            self._segment()
        return self._tally

    @cached_property
    def _scores(self) -> Floats:
        assert isinstance(self._corpus.system, Frames)
        return self._corpus.system.scores(self._column)

    @cached_property
    def _detections(self) -> Runs:
        """The detections at the class's threshold, as runs of score 1."""
        system = self._corpus.system
        if not isinstance(system, Frames):
            return system.runs(self._column)
        return system.runs_of(np.where(self._scores > self._threshold, 1.0, -np.inf))

    def _can_be_false(self, runs: Runs) -> Flags:
        return self._known.holds_half(runs.clips, runs.onsets, runs.offsets)

    def _sweep(self) -> dict[str, list[Changes]]:
        """The counts at all thresholds, in parts, for the PSDS scenarios and for event F1."""
        corpus = self._corpus
        column = self._column
        metrics = self._plan.metrics
        has_scores = isinstance(corpus.system, Frames)
        scenarios = [name for name in psds.SCENARIOS if has_scores and name in metrics]
        if not scenarios and "event" not in metrics:
            return {}
        parts = defaultdict(list)
        for runs in corpus.system.runs_in_parts(column):
            flags = self._can_be_false(runs)
            for name in scenarios:
                criteria = psds.SCENARIOS[name].criteria
                changes = intersection_changes(runs, flags, corpus.merged, column, criteria)
                parts[name].append(changes.only(self._plan.kept))
            if "event" in metrics:
                changes = collar_changes(runs, flags, corpus.sounds, column, self._plan.collar)
                parts["event"].append(changes.only(self._plan.kept))
        return parts

    def _cross_trigger_cost(self, scenario: str) -> float:
        """Cross-triggers count by their mean over the other classes."""
        return psds.SCENARIOS[scenario].cross_trigger_cost / max(1, len(self._corpus.classes) - 1)

    def _psds(self, name: str, parts: list[Changes]) -> None:
        seconds = self._seconds * self._plan.kept
        cost = self._cross_trigger_cost(name)
        highest_rate = psds.MOST_FALSE_PER_HOUR * (_DRAW_REACH if self._bootstrap else 1)
        curve = curve_of(parts, highest_rate * seconds.sum() / psds.SECONDS_PER_HOUR + 1)
        rates = psds.false_per_hour(curve.false_alarms, curve.cross_triggers, seconds.sum(), cost)
        self._keep_roc(name, rates, curve)
        if self._bootstrap is None:
            return
        corners = psds.corners(rates, curve.hits, highest_rate)
        levels = np.unique([np.inf, *curve.scores[corners]])[::-1]
        changes = changes_from(parts, levels[-1])
        hits, false_alarms, cross_triggers = self._bootstrap.counts(changes, levels)
        drawn_seconds = self._bootstrap.total(seconds)[:, None]
        drawn_events = self._bootstrap.total(self._merged_by_clip)[:, None]
        rates = psds.false_per_hour(false_alarms, cross_triggers, drawn_seconds, cost)
        self._tally.draws[name] = psds.sampled_rocs(rates, hits) / drawn_events

    def _operating_points(self, frames: Frames) -> None:
        """PSDS as psds_eval counts it: on all clips, and only up to each one's duration."""
        corpus = self._corpus
        parts = defaultdict(list)
        for runs in frames.runs_in_parts(self._column, psds.operating_point_levels):
            flags = self._can_be_false(runs) & (runs.onsets < corpus.durations[runs.clips])
            for name, scenario in psds.SCENARIOS.items():
                criteria = scenario.criteria._replace(rounded=False)
                changes = intersection_changes(runs, flags, corpus.merged, self._column, criteria)
                parts[name].append(changes)
        for name in psds.SCENARIOS:
            curve = curve_of(parts[name])
            cost = self._cross_trigger_cost(name)
            seconds = self._seconds.sum()
            rates = psds.false_per_hour(curve.false_alarms, curve.cross_triggers, seconds, cost)
            self._keep_roc(f"{name}_operating_points", rates, curve)

    def _keep_roc(self, name: str, rates: Floats, curve: Curve) -> None:
        # With no known time at all, only the point without detections is left.
        rates[0] = 0
        roc = psds.class_roc(rates, curve.hits / self._merged_by_clip.sum())
        self._tally.rocs[name] = roc
        self._tally.figures[name] = roc.area()

    def _event(self, parts: list[Changes]) -> None:
        changes = changes_from(parts, self._threshold)
        counts = self._f1("event_f1", changes, self._threshold, self._sounds_by_clip)
        detections = counts.hits + counts.false_alarms
        hours = (self._seconds * self._plan.kept).sum() / psds.SECONDS_PER_HOUR
        errors = event_errors(
            self._detections,
            self._can_be_false(self._detections),
            self._corpus.sounds,
            self._column,
            self._plan.collar,
        )
        self._tally.event_errors = errors
        self._tally.figures |= {
            "hits": round(counts.hits),
            "misses": round(counts.misses),
            "false_alarms": round(counts.false_alarms),
            "precision": counts.hits / detections if detections else None,
            "recall": counts.hits / counts.references,
            "misses_per_hour": float(counts.misses / hours),
            "false_alarms_per_hour": float(counts.false_alarms / hours),
            "event_error_rate": errors.rate(counts.references),
        }
        if isinstance(self._corpus.system, Frames):
            # With more false alarms, even a hit on every event would not reach this F1.
            most = 2 * counts.references * (1 / counts.f1 - 1) + 1 if counts.f1 else np.inf
            self._best_f1("best_event_f1", curve_of(parts, most), counts.references)

    def _intersection(self) -> None:
        runs = self._detections
        changes = intersection_changes(
            runs, self._can_be_false(runs), self._corpus.merged, self._column, INTERSECTION_F1
        )
        self._f1("intersection_f1", changes.only(self._plan.kept), 0, self._merged_by_clip)

    def _segment(self) -> None:
        segments = self._corpus.segments
        system = self._corpus.system
        reference = self._corpus.merged
        own = reference.of_class(self._column)
        positive = segments.reached(
            reference.clips[own], reference.onsets[own], reference.offsets[own]
        )
        negative = ~positive & segments.checked(self._known)

        if not isinstance(system, Frames):
            runs = self._detections
            marked = segments.reached(runs.clips, runs.onsets, runs.offsets)
            self._segment_f1(np.where(marked, np.inf, -np.inf), positive, negative)
            return
        highest, mean = segments.pooled(system, self._scores)
        # Chunks overlap, and the DCASE 2024 recipe joins them by their means.
        scores = mean if self._corpus.chunked else highest
        self._segment_f1(scores, positive, negative)
        if not positive.any():
            return
        changes = segments.changes(scores, positive, negative)
        self._segment_curve(changes, positive, negative, "best_segment_f1", "_max_pooled")
        changes = segments.changes(mean, positive, negative)
        curve = self._segment_curve(changes, positive, negative, "best_segment_f1_mean_pooled", "")
        if self._bootstrap:
            limit = PARTIAL_FALSE_POSITIVE_RATE
            levels = roc_corners(curve, _DRAW_REACH * limit * negative.sum())
            hits, false_alarms, _ = self._bootstrap.counts(changes, levels)
            positives = self._bootstrap.total(self._segments_by_clip(positive))
            negatives = self._bootstrap.total(self._segments_by_clip(negative))
            self._tally.draws["mpauc"] = roc_area(hits, false_alarms, positives, negatives, limit)

    def _segments_by_clip(self, flags: Flags) -> Integers:
        return np.bincount(self._corpus.segments.clips[flags], minlength=len(self._seconds))

    def _segment_f1(self, scores: Floats, positive: Flags, negative: Flags) -> None:
        changes = self._corpus.segments.changes(scores, positive, negative)
        counts = self._f1("segment_f1", changes, self._threshold, self._segments_by_clip(positive))
        errors = counts.false_alarms + counts.misses
        rate = errors / counts.references if counts.references else None
        self._tally.figures["segment_error_rate"] = rate
        active = scores > self._threshold
        self._tally.segment_errors = np.stack([positive & ~active, negative & active])

    def _segment_curve(
        self, changes: Changes, positive: Flags, negative: Flags, best_f1: str, area_suffix: str
    ) -> Curve:
        """Note the best F1, and the areas under the ROC."""
        curve = changes.curve()
        positives = float(positive.sum())
        self._best_f1(best_f1, curve, positives)
        for name, limit in (("mpauc", PARTIAL_FALSE_POSITIVE_RATE), ("mauc", 1.0)):
            area = roc_area(curve.hits, curve.false_alarms, positives, negative.sum(), limit)
            self._tally.figures[name + area_suffix] = float(area)
        return curve

    def _f1(
        self, name: str, changes: Changes, threshold: float, references_by_clip: Integers
    ) -> Counts:
        hits, false_alarms, _ = changes.at(threshold).tolist()
        counts = Counts(hits, false_alarms, float(references_by_clip.sum()))
        self._tally.counts[name] = counts
        self._tally.figures[name] = counts.f1
        if self._bootstrap:
            level = np.array([np.nextafter(threshold, np.inf)])
            drawn_hits, drawn_false_alarms, _ = self._bootstrap.counts(changes, level)[:, :, 0]
            references = self._bootstrap.total(references_by_clip)
            values = f1(drawn_hits, drawn_false_alarms, references)
            self._tally.draws[name] = np.where(references > 0, values, np.nan)
        return counts

    def _best_f1(self, name: str, curve: Curve, references: float) -> None:
        """The highest threshold wins a tie. It is reported midway to the next lower score."""
        best = int(np.argmax(f1(curve.hits, curve.false_alarms, references)))
        counts = Counts(float(curve.hits[best]), float(curve.false_alarms[best]), references)
        has_lower = best + 1 < len(curve.scores)
        threshold = float(curve.scores[best : best + 2].mean()) if has_lower else None
        self._tally.counts[name] = counts
        self._tally.figures[name] = counts.f1
        self._tally.figures[f"{name}_threshold"] = threshold
