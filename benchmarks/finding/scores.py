"""Scoring found events, where a hit shares 0.3 of its union with a label of its class."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import harken
from harken.events import Event
from harken.labels.sets import Recording
from harken.search.spans import overlaps, spans_of

HIT_OVERLAP = 0.3
# The length of each class's ranked list.
RANKED = 2000


class Result(NamedTuple):
    """Each is a mean over the classes."""

    # At a confidence of 0.5, and at the threshold that is best for each class.
    own_f1: float
    best_f1: float
    average_precision: float


def score_finding(like: Path, recordings: Sequence[Recording]) -> Result:
    """One ranked list gives every figure, as find's own threshold is a confidence of 0.5."""
    paths = [recording.path for recording in recordings]
    by_name = harken.find(paths, like=like, top=RANKED).events
    return score({path: by_name[path.name] for path in paths}, recordings)


def score(found: Mapping[Path, Sequence[Event]], recordings: Sequence[Recording]) -> Result:
    classes = sorted({label for recording in recordings for label in recording.classes})
    results = [_score_class(label, found, recordings) for label in classes]
    return Result(*np.mean(results, axis=0).tolist())


def _score_class(
    label: str, found: Mapping[Path, Sequence[Event]], recordings: Sequence[Recording]
) -> Result:
    outcomes = []  # Each event's confidence, and whether it is a hit.
    labelled = 0
    for recording in recordings:
        truth = spans_of(event for event in recording.events or () if event.label == label)
        labelled += len(truth)
        events = [event for event in found[recording.path] if event.label == label]
        events.sort(key=lambda event: -event.confidence)
        shares = overlaps(spans_of(events), truth)
        for event, row in zip(events, shares, strict=True):
            is_hit = row.max(initial=0) >= HIT_OVERLAP
            if is_hit:
                shares[:, row.argmax()] = 0  # A label is hit once.
            outcomes.append((event.confidence, is_hit))

    outcomes.sort(key=lambda outcome: -outcome[0])
    confidences, hits = np.array(outcomes[:RANKED]).reshape(-1, 2).T
    ranks = np.arange(1, len(hits) + 1)
    hits_so_far = np.cumsum(hits)
    f1 = np.append(0, 2 * hits_so_far / (ranks + labelled))
    average_precision = np.sum(hits * hits_so_far / ranks) / labelled
    return Result(f1[np.count_nonzero(confidences >= 0.5)], f1.max(), average_precision)
