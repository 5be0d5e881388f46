"""Which detection goes with which reference event, at one threshold."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harken.events import Checked, Event, in_time_order
from harken.metrics.changes import Flags
from harken.metrics.collar import EVERY_CLASS, Pairs, close_pairs
from harken.metrics.partial import Knowledge
from harken.metrics.reference import PackedEvents, merge_events, pack, separate_sounds
from harken.metrics.runs import Detections, Runs

DEFAULT_COLLAR = 0.2


@dataclass(frozen=True)
class Matching:
    """One recording's events as event F1 counts them. Each list is in order of onset."""

    hits: list[tuple[Event, Event]]  # A reference event, and the detection that found it.
    misses: list[Event]
    false_alarms: list[Event]
    # Detections in audio that was not checked, which count neither way.
    unknown: list[Event]


def match_events(
    reference: Iterable[Event],
    detections: Iterable[Event],
    *,
    collar: float = DEFAULT_COLLAR,
    classes: Collection[str] | None = None,
    checked: Iterable[Checked] | None = None,
) -> Matching:
    """Sort one recording's events into hits, misses and false alarms, exactly as event F1 does.

    So events of one class that overlap come back merged, and soft labels that count as absent do
    not come back. With `classes`, all others are left out on both sides.
    """
    labelled = [event for event in reference if classes is None or event.label in classes]
    sounds = separate_sounds(labelled)
    wanted = [event for event in detections if classes is None or event.label in classes]
    detected = merge_events(wanted, touching=False)
    labels = sorted({event.label for event in (*sounds, *detected)})
    packed_sounds = pack([sounds], labels)
    packed_detections = pack([detected], labels)
    knowledge = Knowledge([labelled], [checked])

    partners: dict[int, int] = {}
    counted = np.zeros(len(detected), bool)
    for column, label in enumerate(labels):
        own = packed_detections.of_class(column)
        runs = Detections(packed_detections).runs(column)
        pairs = close_pairs(runs, packed_sounds, column, collar)
        partners |= {event: own[run] for event, run in _pair_off(pairs).items()}
        counted[own] = knowledge.of(label).holds_half(runs.clips, runs.onsets, runs.offsets)
        counted[own[pairs.runs]] = True

    hits = [(sounds[event], detected[run]) for event, run in partners.items()]
    left_over = set(range(len(detected))) - set(partners.values())
    return Matching(
        hits=sorted(hits, key=lambda hit: hit[0].onset),
        misses=in_time_order(sound for index, sound in enumerate(sounds) if index not in partners),
        false_alarms=in_time_order(detected[index] for index in left_over if counted[index]),
        unknown=in_time_order(detected[index] for index in left_over if not counted[index]),
    )


def _pair_off(pairs: Pairs) -> dict[int, int]:
    """Give each event in turn the earliest detection that is left, which is a maximum matching."""
    partners: dict[int, int] = {}
    taken = set()
    for run, event in zip(pairs.runs.tolist(), pairs.events.tolist(), strict=True):
        if event not in partners and run not in taken:
            partners[event] = run
            taken.add(run)
    return partners


class Confusion(NamedTuple):
    """A reference event, and a detection without a partner that has the same times."""

    event: int
    detection_onset: float
    detection_class: int


class EventErrors(NamedTuple):
    """One class's outcome as sed_eval counts it, which compares times without rounding them."""

    detections: int
    found: set[int]  # Indices of reference events.
    confusions: list[Confusion]

    def rate(self, references: float) -> float:
        """Deletions and insertions, for each reference event."""
        return (references + self.detections - 2 * len(self.found)) / references


def event_errors(
    detections: Runs, can_be_false: Flags, reference: PackedEvents, column: int, collar: float
) -> EventErrors:
    pairs = close_pairs(detections, reference, EVERY_CLASS, collar, rounded=False)
    same_class = reference.classes[pairs.events] == column
    own_pairs = Pairs(pairs.runs[same_class], pairs.events[same_class])
    partners = _pair_off(own_pairs)

    counted = can_be_false.copy()
    counted[own_pairs.runs] = True
    unpaired = counted.copy()
    unpaired[list(partners.values())] = False
    confusions = [
        Confusion(event, float(detections.onsets[run]), column)
        for run, event in zip(pairs.runs.tolist(), pairs.events.tolist(), strict=True)
        if unpaired[run]
    ]
    return EventErrors(int(counted.sum()), set(partners), confusions)


def overall_error_rate(classes: Sequence[EventErrors], reference: PackedEvents) -> float:
    """Substitutions, deletions and insertions, for each reference event."""
    explained = {event for errors in classes for event in errors.found}
    hits = len(explained)
    confusions = [confusion for errors in classes for confusion in errors.confusions]
    confusions.sort(key=lambda confusion: (reference.onsets[confusion.event], confusion))
    substitutes = set()
    for event, onset, column in confusions:
        detection = (reference.clips[event], onset, column)
        if event not in explained and detection not in substitutes:
            explained.add(event)
            substitutes.add(detection)
    references = len(reference.onsets)
    detections = sum(errors.detections for errors in classes)
    return (references + detections - 2 * hits - len(substitutes)) / references
