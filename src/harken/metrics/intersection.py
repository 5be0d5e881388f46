"""Intersection-based counts (Bilen et al., ICASSP 2020) at every threshold, in near-linear time."""

from typing import NamedTuple

import numpy as np
from numba import njit

from harken.events import Floats, Integers
from harken.metrics.changes import Changes, first_above
from harken.metrics.reference import Reference
from harken.metrics.runs import Frames, Runs


class Criteria(NamedTuple):
    """The shares that must be covered: of a detection, of a reference, and of a cross-trigger."""

    detection: float
    reference: float
    cross_trigger: float = np.inf
    # Count as psds_eval does: without rounding, and with no false positive past a clip's end.
    as_psds_eval: bool = False


def intersection_changes(
    runs: Runs, reference: Reference, column: int, criteria: Criteria
) -> Changes:
    """One class's counts. Each cross-trigger counts as 1 / the seconds of the class that it falls on."""
    # Room for every run, and for each of its two ends to come and go. Pages that stay unused cost nothing.
    scores, amounts = np.empty(5 * len(runs.births)), np.empty((5 * len(runs.births), 3))
    counts = _changes(runs, reference, column, criteria, scores, amounts)
    return Changes(
        scores[: counts.sum()], amounts[: counts.sum()], np.repeat(np.arange(len(counts)), counts)
    )


def swept_changes(frames: Frames, reference: Reference, column: int, criteria: Criteria) -> Changes:
    """The same straight from scores, without ever holding all their runs."""
    room = 5 * int(frames.starts[-1])
    scores, amounts, counts, done = np.empty(room), np.empty((room, 3)), [], 0
    for first, runs in frames.runs_in_parts(column):
        part = reference._replace(
            clip_starts=reference.clip_starts[first:], durations=reference.durations[first:]
        )
        counts.append(_changes(runs, part, column, criteria, scores[done:], amounts[done:]))
        done += counts[-1].sum()
    return Changes(
        scores[:done],
        amounts[:done],
        np.repeat(np.arange(len(reference.durations)), np.concatenate(counts)),
    )


@njit(cache=True, nogil=True, inline="always")
def _enough(overlap: float, length: float, criterion: float, unrounded: bool) -> bool:
    if unrounded:
        return overlap / length >= criterion
    return np.rint(overlap * 1e6) >= np.rint(criterion * length * 1e6)


@njit(cache=True, nogil=True, inline="always")
def _overlap(
    onsets: Floats,
    offsets: Floats,
    elapsed: Floats,
    low: int,
    high: int,
    onset: float,
    offset: float,
) -> tuple[float, int, int]:
    """A span's overlap with the events in [low, high), and the first and last of them that it meets."""
    first = first_above(offsets, low, high, onset)
    if first == high or onsets[first] >= offset:
        return 0.0, first, first - 1
    last = first_above(onsets, first, high, offset) - 1
    total = min(offset, offsets[first]) - max(onset, onsets[first])
    if last > first:
        total += elapsed[last] - elapsed[first + 1] + (min(offset, offsets[last]) - onsets[last])
    return total, first, last


@njit(cache=True, nogil=True, inline="always")
def _own_events(reference: Reference, clip: int, column: int) -> tuple[int, int]:
    """The range of one class's reference events in one clip."""
    for group in range(reference.clip_starts[clip], reference.clip_starts[clip + 1]):
        if reference.group_classes[group] == column:
            return reference.group_starts[group], reference.group_starts[group + 1]
    return 0, 0


@njit(cache=True, nogil=True)
def _changes(
    runs: Runs,
    reference: Reference,
    column: int,
    criteria: Criteria,
    scores: Floats,
    changes: Floats,
) -> Integers:
    """Fill in the scores at which the counts change and by how much, and return how many changes each clip has."""
    onsets, offsets, elapsed = reference.onsets, reference.offsets, reference.elapsed
    run_onsets, run_offsets, births, deaths, parents, clip_starts = runs
    most = np.diff(clip_starts).max()
    net, partial = np.empty((most, 3)), np.empty((4 * most, 3))
    count, counts = 0, np.zeros(len(clip_starts) - 1, np.int64)
    for clip in range(len(clip_starts) - 1):
        start, stop = clip_starts[clip], clip_starts[clip + 1]
        if start == stop:
            continue
        low, high = _own_events(reference, clip, column)
        net[: stop - start] = 0
        partials, counts[clip] = 0, -count
        for run in range(start, stop):
            onset, offset = run_onsets[run], run_offsets[run]
            overlap, first, last = _overlap(onsets, offsets, elapsed, low, high, onset, offset)
            hits = false = crossed = 0.0
            if _enough(overlap, offset - onset, criteria.detection, criteria.as_psds_eval):
                # A reference wholly inside the run is a hit. Only the two at its ends can depend on other runs.
                hits = last - first + 1
                for event in range(first, last + 1, max(1, last - first)):
                    if onsets[event] < onset or offsets[event] > offset:
                        hits -= 1
                        covered = min(offset, offsets[event]) - max(onset, onsets[event])
                        partial[partials] = float(event), births[run], covered
                        partial[partials + 1] = float(event), deaths[run], -covered
                        partials += 2
            elif not criteria.as_psds_eval or onset < reference.durations[clip]:
                false = 1.0
                if criteria.cross_trigger <= 1:
                    for group in range(
                        reference.clip_starts[clip], reference.clip_starts[clip + 1]
                    ):
                        other, begin, end = (
                            reference.group_classes[group],
                            reference.group_starts[group],
                            reference.group_starts[group + 1],
                        )
                        if other != column:
                            overlap = _overlap(onsets, offsets, elapsed, begin, end, onset, offset)[
                                0
                            ]
                            if _enough(
                                overlap,
                                offset - onset,
                                criteria.cross_trigger,
                                criteria.as_psds_eval,
                            ):
                                crossed += 1 / reference.class_seconds[other]
            # A run's death is its parent's birth, so the two are netted, and most changes cancel.
            for kind, amount in enumerate((hits, false, crossed)):
                net[run - start, kind] += amount
                if parents[run] >= 0:
                    net[parents[run] - start, kind] -= amount
        for run in range(stop - start):
            if net[run, 0] or net[run, 1] or net[run, 2]:
                scores[count] = births[start + run]
                for kind in range(3):
                    changes[count, kind] = net[run, kind]
                count += 1
        if partials:
            count = _partial_hits(partial[:partials], reference, criteria, scores, changes, count)
        counts[clip] += count
    return counts


@njit(cache=True, nogil=True)
def _partial_hits(
    partial: Floats,
    reference: Reference,
    criteria: Criteria,
    scores: Floats,
    changes: Floats,
    count: int,
) -> int:
    """Follow each reference's coverage down the (event, score, seconds) rows, noting where it passes or fails."""
    order = np.argsort(-partial[:, 1], kind="mergesort")
    order = order[np.argsort(partial[:, 0][order], kind="mergesort")]
    covered, hit, first = 0.0, False, 0
    for position, row in enumerate(order):
        event, score = int(partial[row, 0]), partial[row, 1]
        covered += partial[row, 2]
        following = order[position + 1] if position + 1 < len(order) else -1
        same_event = following >= 0 and partial[following, 0] == event
        if score > -np.inf and not (same_event and partial[following, 1] == score):
            length = reference.offsets[event] - reference.onsets[event]
            if criteria.as_psds_eval:
                # Unrounded, a running sum's last digit could decide a tie. With 50 thresholds, adding anew is cheap.
                covered = 0.0
                for born in order[first : position + 1]:
                    if born % 2 == 0 and partial[born + 1, 1] < score:
                        covered += partial[born, 2]
            if _enough(covered, length, criteria.reference, criteria.as_psds_eval) != hit:
                hit = not hit
                scores[count] = score
                changes[count] = 1.0 if hit else -1.0, 0.0, 0.0
                count += 1
        if not same_event:
            covered, hit, first = 0.0, False, position + 1
    return count
