"""The event-based error rate as sed_eval counts it, which compares times without rounding them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harken.metrics.collar import close_pairs
from harken.metrics.reference import Reference
from harken.metrics.runs import Runs


class EventErrors(NamedTuple):
    """One class's outcome at one threshold."""

    detections: int
    found: set[int]  # Indices of reference events.
    # A reference event of another class, and an unmatched detection (onset, class) with the same times.
    confusions: list[tuple[int, tuple[float, int]]]


def event_errors(detections: Runs, reference: Reference, column: int, collar: float) -> EventErrors:
    runs, events = close_pairs(detections, reference, -1, collar, True)
    order = np.lexsort((detections.onsets[runs], events))
    pairs = list(zip(runs[order].tolist(), events[order].tolist(), strict=True))
    found, used = set(), set()
    for run, event in pairs:
        if reference.event_classes[event] == column and event not in found and run not in used:
            found.add(event)
            used.add(run)
    confusions = [
        (event, (float(detections.onsets[run]), column)) for run, event in pairs if run not in used
    ]
    return EventErrors(len(detections.onsets), found, confusions)


def overall_error_rate(classes: Sequence[EventErrors], reference: Reference) -> float:
    """Substitutions, deletions and insertions for each reference event."""
    explained = set().union(*(each.found for each in classes))
    hits, used = len(explained), set()
    confusions = [confusion for each in classes for confusion in each.confusions]
    for event, detection in sorted(confusions, key=lambda pair: (reference.onsets[pair[0]], pair)):
        key = (reference.event_clips[event], detection)
        if event not in explained and key not in used:
            explained.add(event)
            used.add(key)
    references, detections = len(reference.onsets), sum(each.detections for each in classes)
    return (references + detections - 2 * hits - len(used)) / references
