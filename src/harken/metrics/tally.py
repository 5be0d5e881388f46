"""Every metric of one class, from one list of its runs."""

from collections.abc import Collection
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from harken.events import Floats
from harken.metrics import psds
from harken.metrics.bootstrap import Bootstrap
from harken.metrics.changes import Changes, Curve
from harken.metrics.collar import collar_changes
from harken.metrics.corpus import Corpus
from harken.metrics.error_rate import EventErrors, event_errors
from harken.metrics.intersection import Criteria, intersection_changes, swept_changes
from harken.metrics.result import Figures
from harken.metrics.runs import Detections, Frames, Runs
from harken.metrics.segments import roc_area, roc_corners

Metric = Literal["psds1", "psds2", "operating_points", "event", "intersection", "segment"]

INTERSECTION_F1 = Criteria(0.5, 0.5)
PARTIAL_FALSE_POSITIVE_RATE = 0.1


def f1(hits: Floats | float, false_alarms: Floats | float, references: Floats | float) -> Floats:
    return np.divide(2 * hits, hits + false_alarms + references)


class Tally:
    """`kept` flags the clips that PSDS, event F1 and intersection F1 are counted on."""

    def __init__(
        self,
        corpus: Corpus,
        column: int,
        threshold: float,
        kept: NDArray[np.bool_],
        bootstrap: Bootstrap | None,
    ) -> None:
        self._corpus, self._column, self._threshold = corpus, column, threshold
        self._kept, self._bootstrap = kept, bootstrap
        self._reference = reference = corpus.reference
        self._events = np.flatnonzero(reference.event_classes == column)
        self._events_by_clip = np.bincount(reference.event_clips[self._events], minlength=len(kept))
        self.figures: Figures = {"events": len(self._events)}
        # Hits, false alarms and references behind each F1, for the micro means.
        self.counts: dict[str, tuple[float, float, float]] = {}
        self.draws: dict[str, Floats] = {}
        self.rocs: dict[str, psds.Roc] = {}
        self.errors: EventErrors | None = None
        # The segments that were missed, and those that were falsely marked.
        self.segment_errors: NDArray[np.bool_] | None = None

    def measure(self, metrics: Collection[Metric], collar: float) -> "Tally":
        swept = isinstance(self._corpus.system, Frames)
        with np.errstate(divide="ignore", invalid="ignore"):
            for name, scenario in psds.SCENARIOS.items():
                if swept and name in metrics:
                    self._psds(name, scenario)
            if swept and "operating_points" in metrics:
                self._operating_points()
            if "event" in metrics:
                self._event(collar, swept)
            if "intersection" in metrics:
                changes = intersection_changes(
                    self._detections, self._reference, self._column, INTERSECTION_F1
                )
                self._f1("intersection_f1", changes.only(self._kept), self._events_by_clip)
            if "segment" in metrics:
                self._segment()
        for name in ("_scores", "_runs", "_detections"):
            vars(self).pop(
                name, None
            )  # Hundreds of classes' runs would not fit in memory together.
        return self

    @cached_property
    def _scores(self) -> Floats:
        assert isinstance(self._corpus.system, Frames)
        return self._corpus.system.scores(self._column)

    @cached_property
    def _runs(self) -> Runs:
        system = self._corpus.system
        return (
            system.runs(self._column)
            if isinstance(system, Detections)
            else system.runs_of(self._scores)
        )

    @cached_property
    def _detections(self) -> Runs:
        return self._runs.at(self._threshold)

    def _psds(self, name: str, scenario: psds.Scenario) -> None:
        assert isinstance(self._corpus.system, Frames)
        changes = swept_changes(
            self._corpus.system, self._reference, self._column, scenario.criteria
        ).only(self._kept)
        durations = self._reference.durations * self._kept
        cost = scenario.cross_trigger_cost / max(1, len(self._corpus.classes) - 1)
        # A draw can afford thresholds that the whole set cannot, so look further than the limit.
        furthest = (3 if self._bootstrap else 1) * psds.MOST_FALSE_PER_HOUR
        curve = changes.curve(furthest * durations.sum() / 3600 + 1)
        rates = psds.false_per_hour(curve.false_alarms, curve.cross_triggers, durations.sum(), cost)
        self._keep_roc(name, psds.class_roc(rates, curve.hits / len(self._events)))
        if draw := self._bootstrap:
            corners = psds.corners(rates, curve.hits, furthest)
            hits, false_alarms, crossings = draw.counts(
                changes, np.unique([np.inf, *curve.scores[corners]])[::-1]
            )
            rates = psds.false_per_hour(
                false_alarms, crossings, draw.total(durations)[:, None], cost
            )
            self.draws[name] = (
                psds.sampled_rocs(rates, hits) / draw.total(self._events_by_clip)[:, None]
            )

    def _operating_points(self) -> None:
        assert isinstance(self._corpus.system, Frames)
        runs = self._corpus.system.runs_of(psds.operating_point_levels(self._scores))
        for name, scenario in psds.SCENARIOS.items():
            criteria = scenario.criteria._replace(as_psds_eval=True)
            curve = intersection_changes(runs, self._reference, self._column, criteria).curve()
            cost = scenario.cross_trigger_cost / max(1, len(self._corpus.classes) - 1)
            rates = psds.false_per_hour(
                curve.false_alarms, curve.cross_triggers, self._reference.durations.sum(), cost
            )
            self._keep_roc(
                f"{name}_operating_points", psds.class_roc(rates, curve.hits / len(self._events))
            )

    def _keep_roc(self, name: str, roc: psds.Roc) -> None:
        self.rocs[name], self.figures[name] = roc, roc.area()

    def _event(self, collar: float, swept: bool) -> None:
        changes = collar_changes(self._runs, self._reference, self._column, collar).only(self._kept)
        hits, false_alarms, references = self._f1("event_f1", changes, self._events_by_clip)
        hours = (self._reference.durations * self._kept).sum() / 3600
        self.errors = event_errors(self._detections, self._reference, self._column, collar)
        self.figures |= {
            "precision": hits / (hits + false_alarms) if hits + false_alarms else None,
            "recall": hits / references,
            "misses": round(references - hits),
            "false_alarms": round(false_alarms),
            "misses_per_hour": (references - hits) / hours,
            "false_alarms_per_hour": false_alarms / hours,
            "event_error_rate": (references + self.errors.detections - 2 * len(self.errors.found))
            / references,
        }
        if swept:
            self._best_f1("best_event_f1", changes.curve(), references)

    def _segment(self) -> None:
        segments, reference, system = self._corpus.segments, self._reference, self._corpus.system
        events = self._events
        positive = segments.marked(
            reference.event_clips[events], reference.onsets[events], reference.offsets[events]
        )
        if isinstance(system, Detections):
            scores: Floats = np.where(
                segments.marked(self._runs.clips(), self._runs.onsets, self._runs.offsets),
                1.0,
                -np.inf,
            )
        else:
            highest, mean = segments.pooled(system, self._scores)
            scores = mean if self._corpus.chunked else highest
        changes = segments.changes(scores, positive)
        by_clip = [
            np.bincount(changes.clips[flags], minlength=len(self._kept))
            for flags in (positive, ~positive)
        ]
        hits, false_alarms, positives = self._f1("segment_f1", changes, by_clip[0])
        self.figures["segment_error_rate"] = (
            (false_alarms + positives - hits) / positives if positives else None
        )
        active = scores > self._threshold
        self.segment_errors = np.stack([positive & ~active, ~positive & active])
        if isinstance(system, Detections) or not positives:
            return
        negatives = segments.count - positives
        for area_suffix, f1_suffix, pooled in (
            ("_max_pooled", "", changes),
            ("", "_mean_pooled", segments.changes(mean, positive)),
        ):
            curve = pooled.curve()
            self._best_f1(f"best_segment_f1{f1_suffix}", curve, positives)
            for name, limit in (("mpauc", PARTIAL_FALSE_POSITIVE_RATE), ("mauc", 1.0)):
                area = roc_area(curve.hits, curve.false_alarms, positives, negatives, limit)
                self.figures[name + area_suffix] = float(area)
        if draw := self._bootstrap:
            hits_at, false_at, _ = draw.counts(
                pooled, roc_corners(curve, 3 * PARTIAL_FALSE_POSITIVE_RATE * negatives)
            )
            self.draws["mpauc"] = roc_area(
                hits_at,
                false_at,
                draw.total(by_clip[0]),
                draw.total(by_clip[1]),
                PARTIAL_FALSE_POSITIVE_RATE,
            )

    def _f1(
        self, name: str, changes: Changes, references_by_clip: NDArray[np.intp]
    ) -> tuple[float, float, float]:
        hits, false_alarms, _ = changes.at(self._threshold).tolist()
        counts = self.counts[name] = hits, false_alarms, float(references_by_clip.sum())
        self.figures[name] = float(f1(*counts)) if counts[2] else None
        if draw := self._bootstrap:
            drawn = draw.counts(changes, np.array([np.nextafter(self._threshold, np.inf)]))[:, :, 0]
            references = draw.total(references_by_clip)
            self.draws[name] = np.where(references > 0, f1(drawn[0], drawn[1], references), np.nan)
        return counts

    def _best_f1(self, name: str, curve: Curve, references: float) -> None:
        """The highest threshold wins a tie. It is reported midway to the next lower score."""
        values = f1(curve.hits, curve.false_alarms, references)
        best = int(np.argmax(values))
        self.counts[name] = float(curve.hits[best]), float(curve.false_alarms[best]), references
        self.figures[name] = float(values[best])
        self.figures[f"{name}_threshold"] = (
            float(curve.scores[best : best + 2].mean()) if best + 1 < len(values) else None
        )
