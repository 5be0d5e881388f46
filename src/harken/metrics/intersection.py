"""Intersection-based counts (Bilen et al., ICASSP 2020) at every threshold, in near-linear time.

A detection is accepted if enough of it lies on references of its class, and is a false alarm
otherwise. A reference is a hit if accepted detections cover enough of it. A false alarm is also a
cross-trigger on each other class whose references cover enough of it.
"""

from typing import NamedTuple

import numpy as np

from harken.compiling import compiled_in_place
from harken.events import Floats, Integers
from harken.metrics.changes import (
    COUNTS,
    CROSS_TRIGGERS,
    FALSE_ALARMS,
    HITS,
    Changes,
    Flags,
    first_above,
)
from harken.metrics.reference import PackedEvents
from harken.metrics.runs import NO_RUN, Runs


class Criteria(NamedTuple):
    """The shares that must be covered: of a detection, of a reference, and of a cross-trigger."""

    detection: float
    reference: float
    cross_trigger: float = np.inf
    # sed_scores_eval rounds to microseconds before it compares, and psds_eval does not. Unrounded
    # counting takes time for each distinct score, so it is for few thresholds only.
    rounded: bool = True


class _Parts(NamedTuple):
    """Each row is an accepted run that covers some seconds of a reference event, but not all."""

    runs: Integers
    events: Integers
    seconds: Floats


def intersection_changes(
    runs: Runs, can_be_false: Flags, reference: PackedEvents, column: int, criteria: Criteria
) -> Changes:
    """One class's counts. Only the runs that are flagged can be false alarms.

    Each cross-trigger counts as 1 / the seconds of the class that it falls on.
    """
    # Pages that stay unused cost nothing. A run can cover a part of an event at each of its ends.
    size = len(runs.births)
    parts = _Parts(np.empty(2 * size, np.int64), np.empty(2 * size, np.int64), np.empty(2 * size))
    amounts = np.zeros((size, COUNTS))
    part_count = _judge_runs(runs, can_be_false, reference, column, criteria, amounts, parts)
    parts = _Parts._make(values[:part_count] for values in parts)

    whole = Changes(np.empty(size), amounts, np.empty(size, np.int64))
    count = _drop_unchanged(runs, whole)
    whole = Changes._make(values[:count] for values in whole)
    follow = _hits_by_running_sum if criteria.rounded else _hits_at_each_level
    return Changes.join([whole, follow(runs, parts, reference, criteria)])


def _hits_by_running_sum(
    runs: Runs, parts: _Parts, reference: PackedEvents, criteria: Criteria
) -> Changes:
    """Where events that are covered in part become hits, and cease to be."""
    scores = np.concatenate([runs.births[parts.runs], runs.deaths[parts.runs]])
    events = np.tile(parts.events, 2)
    seconds = np.concatenate([parts.seconds, -parts.seconds])
    falling = np.argsort(-scores)
    gains = np.zeros(len(scores))
    covered, was_hit = np.zeros((2, len(reference.onsets)))
    _follow_coverage(
        falling, scores, events, seconds, reference, criteria.reference, covered, was_hit, gains
    )
    rows = np.flatnonzero(gains)
    return _hit_changes(scores[rows], gains[rows], reference.clips[events[rows]])


def _hits_at_each_level(
    runs: Runs, parts: _Parts, reference: PackedEvents, criteria: Criteria
) -> Changes:
    """The same without rounding, where the last digit of a running sum could decide a tie."""
    births = runs.births[parts.runs]
    deaths = runs.deaths[parts.runs]
    levels = np.unique([births, deaths])[::-1]
    events, event_rows = np.unique(parts.events, return_inverse=True)
    lengths = reference.offsets[events] - reference.onsets[events]
    is_hit = np.zeros((len(levels) + 1, len(events)))
    for row, level in enumerate(levels, start=1):
        alive = (deaths < level) & (level <= births)
        covered = np.bincount(event_rows[alive], parts.seconds[alive], len(events))
        is_hit[row] = covered / lengths >= criteria.reference
    gains = np.diff(is_hit, axis=0)  # (levels, events)
    rows, columns = np.nonzero(gains)
    return _hit_changes(levels[rows], gains[rows, columns], reference.clips[events[columns]])


def _hit_changes(scores: Floats, gains: Floats, clips: Integers) -> Changes:
    amounts = np.zeros((len(gains), COUNTS))
    amounts[:, HITS] = gains
    return Changes(scores, amounts, clips)


@compiled_in_place
def _covers_rounded(overlap: float, length: float, share: float) -> bool:
    return np.rint(overlap * 1e6) >= np.rint(share * length * 1e6)


@compiled_in_place
def _covers(overlap: float, length: float, share: float, rounded: bool) -> bool:
    return _covers_rounded(overlap, length, share) if rounded else overlap / length >= share


@compiled_in_place
def _overlap(
    onsets: Floats,
    offsets: Floats,
    seconds_before: Floats,
    low: int,
    high: int,
    onset: float,
    offset: float,
) -> tuple[float, int, int]:
    """A span's overlap with the events in [low, high), and the first and last that it meets."""
    first = first_above(offsets, low, high, onset)
    if first == high or onsets[first] >= offset:
        return 0.0, first, first - 1
    last = first_above(onsets, first, high, offset) - 1
    seconds = min(offset, offsets[first]) - max(onset, onsets[first])
    if last > first:
        between = seconds_before[last] - seconds_before[first + 1]
        seconds += between + (min(offset, offsets[last]) - onsets[last])
    return seconds, first, last


@compiled_in_place
def _own_events(reference: PackedEvents, clip: int, column: int) -> tuple[int, int]:
    """The range of one class's events in one clip."""
    for group in range(reference.clip_starts[clip], reference.clip_starts[clip + 1]):
        if reference.group_classes[group] == column:
            return reference.group_starts[group], reference.group_starts[group + 1]
    return 0, 0


@compiled_in_place
def _judge_runs(
    runs: Runs,
    can_be_false: Flags,
    reference: PackedEvents,
    column: int,
    criteria: Criteria,
    amounts: Floats,
    parts: _Parts,
) -> int:
    """Add up what each run's birth does to the counts. List the parts, and return their number."""
    run_onsets, run_offsets, _, _, parents, clips = runs
    onsets, offsets, before, _, _, group_starts, group_classes, clip_starts, seconds = reference
    part_runs, part_events, part_seconds = parts
    part_count = 0
    low = high = 0
    for run in range(len(clips)):
        clip = clips[run]
        if run == 0 or clip != clips[run - 1]:
            low, high = _own_events(reference, clip, column)
        onset = run_onsets[run]
        offset = run_offsets[run]
        length = offset - onset
        hits = false_alarms = cross_triggers = 0.0
        overlap, first, last = 0.0, 0, -1
        if low < high:  # Most clips have no event of most classes.
            overlap, first, last = _overlap(onsets, offsets, before, low, high, onset, offset)

        if overlap > 0 and _covers(overlap, length, criteria.detection, criteria.rounded):
            # An event wholly inside the run is a hit. Only those at its ends depend on other runs.
            hits = last - first + 1
            for event in range(first, last + 1, max(1, last - first)):
                if onsets[event] < onset or offsets[event] > offset:
                    hits -= 1
                    part_runs[part_count] = run
                    part_events[part_count] = event
                    covered = min(offset, offsets[event]) - max(onset, onsets[event])
                    part_seconds[part_count] = covered
                    part_count += 1
        elif can_be_false[run]:
            false_alarms = 1.0
            if criteria.cross_trigger <= 1:
                for group in range(clip_starts[clip], clip_starts[clip + 1]):
                    other = group_classes[group]
                    if other == column:
                        continue
                    start = group_starts[group]
                    stop = group_starts[group + 1]
                    overlap = _overlap(onsets, offsets, before, start, stop, onset, offset)[0]
                    if _covers(overlap, length, criteria.cross_trigger, criteria.rounded):
                        cross_triggers += 1 / seconds[other]

        amounts[run, HITS] += hits
        amounts[run, FALSE_ALARMS] += false_alarms
        amounts[run, CROSS_TRIGGERS] += cross_triggers
        # A run dies at its parent's birth. Netted there, most changes cancel.
        parent = parents[run]
        if parent != NO_RUN:
            amounts[parent, HITS] -= hits
            amounts[parent, FALSE_ALARMS] -= false_alarms
            amounts[parent, CROSS_TRIGGERS] -= cross_triggers
    return part_count


@compiled_in_place
def _drop_unchanged(runs: Runs, changes: Changes) -> int:
    """Move the rows of `amounts` that change something to the front, and return their number."""
    births = runs.births
    run_clips = runs.clips
    scores, amounts, clips = changes
    kept = 0
    for run in range(len(births)):
        scores[kept] = births[run]
        clips[kept] = run_clips[run]
        changed = False
        for count in range(COUNTS):
            amounts[kept, count] = amounts[run, count]
            changed |= amounts[run, count] != 0
        kept += changed
    return kept


@compiled_in_place
def _follow_coverage(
    falling: Integers,
    scores: Floats,
    events: Integers,
    seconds: Floats,
    reference: PackedEvents,
    share: float,
    covered: Floats,
    was_hit: Floats,
    gains: Floats,
) -> None:
    """Go down the scores, and mark the rows at which an event becomes a hit (1) or a miss (-1)."""
    onsets = reference.onsets
    offsets = reference.offsets
    start = 0
    while start < len(falling) and scores[falling[start]] > -np.inf:
        # All that happens at one score is applied before any event is judged.
        stop = start
        while stop < len(falling) and scores[falling[stop]] == scores[falling[start]]:
            covered[events[falling[stop]]] += seconds[falling[stop]]
            stop += 1
        for position in range(start, stop):
            row = falling[position]
            event = events[row]
            is_hit = _covers_rounded(covered[event], offsets[event] - onsets[event], share)
            gains[row] = is_hit - was_hit[event]
            was_hit[event] = is_hit
        start = stop
