"""From each class's tally to the figures of a whole evaluation."""

import math
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from typing import Any, Literal, get_args

import numpy as np

from harken.events import Event, Floats
from harken.metrics import psds
from harken.metrics.bootstrap import DRAWS, Bootstrap, interval
from harken.metrics.collar import OFFSET_SHARE
from harken.metrics.corpus import Corpus
from harken.metrics.error_rate import overall_error_rate
from harken.metrics.result import HEADLINES, Evaluation, Figures
from harken.metrics.runs import Frames
from harken.metrics.tally import PARTIAL_FALSE_POSITIVE_RATE, Metric, Tally, f1
from harken.parallel import in_order
from harken.terminal import tracked

Protocol = Literal["standard", "challenge"]

ALL_METRICS: tuple[Metric, ...] = get_args(Metric)
# The 11 of MAESTRO's 17 classes that DCASE 2024 scored.
MAESTRO_CLASSES = (
    *(
        "birds_singing",
        "brakes_squeaking",
        "car",
        "children voices",
        "cutlery and dishes",
        "footsteps",
    ),
    *("large_vehicle", "metro approaching", "metro leaving", "people talking", "wind_blowing"),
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
    return MAESTRO_CLASSES if 2 * len(present & set(MAESTRO_CLASSES)) > len(present) else None


def evaluate_corpus(
    corpus: Corpus,
    *,
    thresholds: Mapping[str, float] | float = 0.5,
    collar: float = 0.2,
    protocol: Protocol = "standard",
    metrics: Collection[Metric] = ALL_METRICS,
    intervals: bool = True,
    threads: int = 1,
) -> Evaluation:
    reference = corpus.reference
    kept = (
        np.diff(reference.clip_starts) > 0
        if protocol == "challenge"
        else np.ones(len(reference.durations), bool)
    )
    limits = {
        label: thresholds[label] if isinstance(thresholds, Mapping) else thresholds
        for label in corpus.classes
    }
    bootstrap = Bootstrap(corpus.recording_of) if intervals and corpus.recording_of.any() else None

    def measure(column: int) -> Tally:
        return Tally(corpus, column, limits[corpus.classes[column]], kept, bootstrap).measure(
            metrics, collar
        )

    tallies, segment_errors = [], np.zeros((2, corpus.segments.count), np.int32)
    with closing(in_order(measure, range(len(limits)), threads, ahead=len(limits))) as measured:
        for tally in tracked(measured, "Evaluating", len(limits)):
            if tally.segment_errors is not None:
                segment_errors += tally.segment_errors
                tally.segment_errors = None
            tallies.append(tally)

    per_class = {
        label: _finite(tally.figures) for label, tally in zip(corpus.classes, tallies, strict=True)
    }
    curves = {
        name: (psds.overall_roc(list(rocs.values())), rocs)
        for name in _PSDS
        if (
            rocs := {
                label: each.rocs[name]
                for label, each in zip(corpus.classes, tallies, strict=True)
                if name in each.rocs
            }
        )
    }
    figures: Figures = {name: curves[name][0].area() if name in curves else None for name in _PSDS}
    for name in (*_F1, *_OTHER_MEANS):
        values = [value for each in per_class.values() if (value := each.get(name)) is not None]
        figures[name] = sum(values) / len(values) if values else None
    totals = {
        name: np.sum([each.counts.get(name, (0, 0, 0)) for each in tallies], axis=0) for name in _F1
    }
    figures |= {
        f"{name}_micro": float(f1(*total)) if total[2] else None for name, total in totals.items()
    }
    errors, positives = [each.errors for each in tallies if each.errors], totals["segment_f1"][2]
    figures["event_error_rate_overall"] = overall_error_rate(errors, reference) if errors else None
    # In a segment, a miss and a false alarm make one substitution.
    figures["segment_error_rate_overall"] = (
        float(segment_errors.max(axis=0).sum() / positives) if positives else None
    )

    return Evaluation(
        dict.fromkeys(HEADLINES) | figures,
        {
            name: _interval(name, [each.draws[name] for each in tallies if name in each.draws])
            for name in HEADLINES
        },
        per_class,
        _describe(corpus, protocol, int(kept.sum()), limits, collar),
        corpus.notes,
        curves,
    )


def _finite(figures: Figures) -> Figures:
    return {
        name: value if value is not None and math.isfinite(value) else None
        for name, value in figures.items()
    }


def _interval(name: str, classes: Sequence[Floats]) -> tuple[float, float] | None:
    """A class that a draw has no events of is NaN there, and is left out of that draw's mean."""
    if not classes:
        return None
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        means = np.nanmean(classes, axis=0)
        return interval(
            np.maximum(0, means - np.nanstd(classes, axis=0)).mean(axis=1)
            if name in _PSDS
            else means
        )


def _describe(
    corpus: Corpus, protocol: Protocol, kept: int, thresholds: Mapping[str, float], collar: float
) -> dict[str, Any]:
    swept, seconds = isinstance(corpus.system, Frames), float(corpus.reference.durations.sum())
    return {
        "name": protocol,
        "input": "scores" if swept else "events",
        "clips": len(corpus.recording_of),
        "recordings": int(corpus.recording_of.max()) + 1,
        "seconds": seconds if math.isfinite(seconds) else None,
        "clips_without_events_dropped": len(corpus.recording_of) - kept,
        "chunks_joined": corpus.chunked,
        "classes_without_references": list(corpus.unreferenced),
        "thresholds": dict(thresholds) if swept else None,
        "collar": collar,
        "offset_share": OFFSET_SHARE,
        "segment_seconds": 1.0,
        "psds_thresholds": "all; 0.01, 0.03, ..., 0.99 for the operating_points figures",
        "mpauc": f"staircase to a false positive rate of {PARTIAL_FALSE_POSITIVE_RATE}, on mean-pooled segments",
        "bootstrap_draws": DRAWS,
    }
