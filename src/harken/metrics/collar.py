"""Collar-based counts (Mesaros et al., 2016) at every threshold."""

import numpy as np
from numba import njit

from harken.events import Floats, Integers
from harken.metrics.changes import FALSE_ALARMS, HITS, Changes, first_above
from harken.metrics.reference import Reference
from harken.metrics.runs import Runs

# An offset may also miss by this share of the reference's length.
OFFSET_SHARE = 0.2


def collar_changes(runs: Runs, reference: Reference, column: int, collar: float) -> Changes:
    """Hits are the size of a maximum one-to-one matching. Every other detection is a false alarm."""
    paired_runs, events = close_pairs(runs, reference, column, collar, False)
    order = np.lexsort((runs.onsets[paired_runs], events))
    paired_runs, events = paired_runs[order], events[order]
    scores, hits, hit_events = _match(
        events,
        reference.event_clips[events],
        runs.onsets[paired_runs],
        runs.births[paired_runs],
        runs.deaths[paired_runs],
    )
    # A run's birth adds one detection, and takes away those that it swallows.
    added = 1 - np.bincount(runs.parents + 1, minlength=len(runs.parents) + 1)[1:]
    changing = np.flatnonzero(added)
    amounts = np.zeros((len(hits) + len(changing), 3))
    amounts[: len(hits), HITS] = hits
    amounts[:, FALSE_ALARMS] = np.concatenate([-hits, added[changing]])
    clips = np.concatenate([reference.event_clips[hit_events], runs.clips()[changing]])
    return Changes(np.concatenate([scores, runs.births[changing]]), amounts, clips)


@njit(cache=True, nogil=True)
def close_pairs(
    runs: Runs, reference: Reference, column: int, collar: float, unrounded: bool
) -> tuple[Integers, Integers]:
    """Each run and reference event whose ends are close enough. A `column` of -1 takes every class."""
    onsets, offsets, run_onsets, run_offsets = (
        reference.onsets,
        reference.offsets,
        runs.onsets,
        runs.offsets,
    )
    slack = 0.0 if unrounded else 5e-7  # What rounding to microseconds forgives.
    pairs = []
    for clip in range(len(runs.clip_starts) - 1):
        for group in range(reference.clip_starts[clip], reference.clip_starts[clip + 1]):
            if column in (-1, reference.group_classes[group]):
                low, high = reference.group_starts[group], reference.group_starts[group + 1]
                for run in range(runs.clip_starts[clip], runs.clip_starts[clip + 1]):
                    onset = run_onsets[run]
                    for event in range(first_above(onsets, low, high, onset - collar - 1e-5), high):
                        if onsets[event] - onset - collar > slack:
                            break
                        limit = max(collar, OFFSET_SHARE * (offsets[event] - onsets[event]))
                        if (
                            max(
                                onset - onsets[event] - collar,
                                abs(run_offsets[run] - offsets[event]) - limit,
                            )
                            <= slack
                        ):
                            pairs.append((run, event))
    return np.array([run for run, _ in pairs], np.int64), np.array(
        [event for _, event in pairs], np.int64
    )


@njit(cache=True, nogil=True)
def _match(
    events: Integers, clips: Integers, onsets: Floats, births: Floats, deaths: Floats
) -> tuple[Floats, Floats, Integers]:
    """The scores at which each reference event gains (1) or loses (-1) its partner.

    Neither the references nor the detections at one threshold overlap, so pairs never need to cross in time, and
    giving each reference in turn the earliest detection that is left is a maximum matching. That is done here for
    all thresholds at once: `taken[i]` is the onset of the last detection given away from `levels[i]` downwards.
    """
    changes = []
    levels, taken = np.array([np.inf]), np.array([-np.inf])
    start = 0
    while start < len(events):
        stop = first_above(events, start, len(events), events[start])
        # Only what could still block this event's detections matters, which keeps the state small.
        taken[(taken < onsets[start]) | (clips[start] != clips[start - 1])] = -np.inf
        kept = np.flatnonzero(np.append(True, taken[1:] != taken[:-1]))
        falling = np.unique(-np.concatenate((levels[kept], births[start:stop], deaths[start:stop])))
        taken = taken[kept][np.searchsorted(-levels[kept], falling, side="right") - 1]
        levels, matched = -falling, np.zeros(len(falling))
        for pair in range(start, stop):
            for level in range(
                np.searchsorted(falling, -births[pair]), np.searchsorted(falling, -deaths[pair])
            ):
                if not matched[level] and onsets[pair] > taken[level]:
                    matched[level], taken[level] = 1, onsets[pair]
        for level in range(1, len(levels)):
            if matched[level] != matched[level - 1] and levels[level] > -np.inf:
                changes.append((levels[level], matched[level] - matched[level - 1], events[start]))
        start = stop
    return (
        np.array([change[0] for change in changes], np.float64),
        np.array([change[1] for change in changes], np.float64),
        np.array([change[2] for change in changes], np.int64),
    )
