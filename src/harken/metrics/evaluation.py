"""From each class's tally to the figures of a whole evaluation."""

import math
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from typing import Any, Literal, get_args

import numpy as np

from harken.errors import some_of
from harken.events import Event, Floats, Integers
from harken.metrics import bootstrap, psds
from harken.metrics.collar import OFFSET_SHARE
from harken.metrics.corpus import Corpus
from harken.metrics.matching import DEFAULT_COLLAR, overall_error_rate
from harken.metrics.result import HEADLINES, Curves, Evaluation, Figures, mean_of_classes
from harken.metrics.runs import Frames
from harken.metrics.tally import (
    PARTIAL_FALSE_POSITIVE_RATE,
    Counts,
    Metric,
    Plan,
    Tally,
    tally_class,
)
from harken.parallel import in_order, one_blas_thread
from harken.terminal import tracked

Protocol = Literal["standard", "challenge"]

ALL_METRICS: tuple[Metric, ...] = get_args(Metric)
DEFAULT_THRESHOLD = 0.5
# The 11 of MAESTRO's 17 classes that DCASE 2024 scored.
MAESTRO_CLASSES = (
    "birds_singing",
    "brakes_squeaking",
    "car",
    "children voices",
    "cutlery and dishes",
    "footsteps",
    "large_vehicle",
    "metro approaching",
    "metro leaving",
    "people talking",
    "wind_blowing",
)
_PSDS = ("psds1", "psds2", "psds1_operating_points", "psds2_operating_points")
_F1 = (
    "event_f1",
    "segment_f1",
    "intersection_f1",
    "best_event_f1",
    "best_segment_f1",
    "best_segment_f1_mean_pooled",
)
_OTHER_MEANS = (
    "mpauc",
    "mauc",
    "mpauc_max_pooled",
    "mauc_max_pooled",
    "event_error_rate",
    "segment_error_rate",
)


def challenge_classes(reference: Mapping[str, Sequence[Event]]) -> Sequence[str] | None:
    """The classes that the challenge scores, if the reference is MAESTRO's."""
    present = {event.label for clip in reference.values() for event in clip}
    is_maestro = 2 * len(present & set(MAESTRO_CLASSES)) > len(present)
    return MAESTRO_CLASSES if is_maestro else None


def evaluate_corpus(
    corpus: Corpus,
    *,
    thresholds: Mapping[str, float] | None = None,
    collar: float = DEFAULT_COLLAR,
    protocol: Protocol = "standard",
    metrics: Collection[Metric] = ALL_METRICS,
    intervals: bool = True,
    threads: int = 1,
) -> Evaluation:
    """`thresholds` are by class, and for scores only. Left out, each is 0.5."""
    kept = np.ones(len(corpus.durations), bool)
    if protocol == "challenge":
        kept = np.diff(corpus.merged.clip_starts) > 0
    if thresholds is None or not isinstance(corpus.system, Frames):
        thresholds = dict.fromkeys(corpus.classes, DEFAULT_THRESHOLD)
    is_enough = bootstrap.is_enough(corpus.recording_of[corpus.sounds.clips])
    draws = bootstrap.Bootstrap(corpus.recording_of) if intervals and is_enough else None
    plan = Plan(metrics, collar, kept, draws)
    tallies, segment_errors = _tally_classes(corpus, thresholds, plan, threads)

    per_class = {label: _finite(tally.figures) for label, tally in tallies.items()}
    curves = _curves(tallies)
    figures: Figures = dict.fromkeys([*HEADLINES, *_PSDS])
    figures |= {name: curve.overall.area() for name, curve in curves.items()}
    figures |= {name: mean_of_classes(per_class, name) for name in (*_F1, *_OTHER_MEANS)}
    figures |= _pooled_figures(corpus, list(tallies.values()), segment_errors)
    return Evaluation(
        figures=figures,
        intervals={name: _interval(name, tallies.values()) for name in HEADLINES},
        per_class=per_class,
        protocol=_describe(corpus, protocol, plan, thresholds, is_enough),
        notes=_notes(corpus),
        curves=curves,
    )


@one_blas_thread()
def _tally_classes(
    corpus: Corpus, thresholds: Mapping[str, float], plan: Plan, threads: int
) -> tuple[dict[str, Tally], Integers]:
    """Each class's tally, and (2, segments): how many classes each segment misses and adds."""

    def count(column: int) -> Tally:
        return tally_class(corpus, column, thresholds[corpus.classes[column]], plan)

    tallies = []
    segment_errors = np.zeros((2, corpus.segments.count), np.int32)
    columns = range(len(corpus.classes))
    with closing(in_order(count, columns, threads, ahead=2 * threads)) as counted:
        for tally in tracked(counted, "Evaluating", len(columns)):
            if tally.segment_errors is not None:
                segment_errors += tally.segment_errors
                tally.segment_errors = None  # Those of hundreds of classes would fill the memory.
            tallies.append(tally)
    return dict(zip(corpus.classes, tallies, strict=True)), segment_errors


def _finite(figures: Figures) -> Figures:
    return {
        name: value if value is not None and math.isfinite(value) else None
        for name, value in figures.items()
    }


def _curves(tallies: Mapping[str, Tally]) -> dict[str, Curves]:
    curves = {}
    for name in _PSDS:
        rocs = {label: tally.rocs[name] for label, tally in tallies.items() if name in tally.rocs}
        if rocs:
            curves[name] = Curves(psds.overall_roc(list(rocs.values())), rocs)
    return curves


def _pooled_figures(corpus: Corpus, tallies: Sequence[Tally], segment_errors: Integers) -> Figures:
    """The figures in which all classes' counts are added up first."""

    def total(name: str) -> Counts:
        counts = [tally.counts.get(name, (0, 0, 0)) for tally in tallies]
        return Counts(*np.sum(counts, axis=0).tolist())

    figures: Figures = {f"{name}_micro": total(name).f1 for name in _F1}
    figures |= dict.fromkeys(["event_error_rate_overall", "segment_error_rate_overall"])
    event_errors = [tally.event_errors for tally in tallies if tally.event_errors]
    if event_errors:
        figures["event_error_rate_overall"] = overall_error_rate(event_errors, corpus.sounds)
    positives = total("segment_f1").references
    if positives:
        # In a segment, a miss and a false alarm make one substitution.
        figures["segment_error_rate_overall"] = float(segment_errors.max(axis=0).sum() / positives)
    return figures


def _interval(name: str, tallies: Collection[Tally]) -> bootstrap.Interval | None:
    """A class that a draw has no events of is NaN there, and is left out of that draw's mean."""
    by_class: list[Floats] = [tally.draws[name] for tally in tallies if name in tally.draws]
    if not by_class:
        return None
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        draws = np.nanmean(by_class, axis=0)
        if name in _PSDS:
            curves = np.maximum(0, draws - np.nanstd(by_class, axis=0))  # (draws, rates)
            draws = curves.mean(axis=1)
    return bootstrap.interval(draws)


def _notes(corpus: Corpus) -> tuple[str, ...]:
    if not corpus.unreferenced:
        return corpus.notes
    left_out = f"these classes have no labels, and are not scored: {some_of(corpus.unreferenced)}"
    return (*corpus.notes, left_out)


def _describe(
    corpus: Corpus, protocol: Protocol, plan: Plan, thresholds: Mapping[str, float], is_enough: bool
) -> dict[str, Any]:
    has_scores = isinstance(corpus.system, Frames)
    seconds = float(corpus.durations.sum())
    limit = PARTIAL_FALSE_POSITIVE_RATE
    return {
        "name": protocol,
        "input": "scores" if has_scores else "events",
        "clips": len(corpus.recording_of),
        "recordings": int(corpus.recording_of.max()) + 1,
        "seconds": seconds if math.isfinite(seconds) else None,
        "clips_without_events_dropped": int((~plan.kept).sum()),
        "clips_partly_checked": corpus.knowledge.partly_checked_clips,
        "chunks_joined": corpus.chunked,
        "classes_without_references": list(corpus.unreferenced),
        "thresholds": {name: thresholds[name] for name in corpus.classes} if has_scores else None,
        "collar": plan.collar,
        "offset_share": OFFSET_SHARE,
        "segment_seconds": 1.0,
        "psds_thresholds": "all; 0.01, 0.03, ..., 0.99 for the operating_points figures",
        "mpauc": f"staircase to a false positive rate of {limit}, on mean-pooled segments",
        "bootstrap_draws": bootstrap.DRAWS,
        "enough_for_intervals": is_enough,
    }
