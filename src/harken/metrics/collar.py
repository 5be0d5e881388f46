"""Collar-based counts (Mesaros et al., 2016) at every threshold.

A detection may pair with a reference event if their onsets and their offsets are close. The hits
are a maximum one-to-one matching of such pairs, and the other detections are false alarms.
"""

from typing import NamedTuple

import numpy as np

from harken.compiling import compiled
from harken.events import Floats, Integers
from harken.metrics.changes import COUNTS, FALSE_ALARMS, HITS, Changes, Flags, first_above
from harken.metrics.reference import PackedEvents
from harken.metrics.runs import Runs

# An offset may also miss by this share of the reference's length.
OFFSET_SHARE = 0.2
EVERY_CLASS = -1
# What sed_scores_eval forgives, by rounding to microseconds.
_ROUNDING_SECONDS = 5e-7


class Pairs(NamedTuple):
    """Runs and reference events that are close, ordered by event and then by the run's onset."""

    runs: Integers
    events: Integers


def close_pairs(
    runs: Runs, reference: PackedEvents, column: int, collar: float, rounded: bool = True
) -> Pairs:
    """Each run with each event of one class, or of `EVERY_CLASS`, that it could be a hit on."""
    slack = _ROUNDING_SECONDS if rounded else 0.0
    found = np.array(_list_pairs(runs, reference, column, float(collar), slack), np.int64)
    paired_runs, events = found.reshape(-1, 2).T
    order = np.lexsort((runs.onsets[paired_runs], events))
    return Pairs(paired_runs[order], events[order])


def collar_changes(
    runs: Runs, can_be_false: Flags, reference: PackedEvents, column: int, collar: float
) -> Changes:
    """One class's counts. Only runs that are flagged, or close to an event, can be false alarms."""
    pairs = close_pairs(runs, reference, column, collar)
    counted = can_be_false.copy()
    counted[pairs.runs] = True
    return Changes.join([_detection_changes(runs, counted), _hit_changes(runs, pairs, reference)])


def _detection_changes(runs: Runs, counted: Flags) -> Changes:
    """Every detection as a false alarm. A birth adds one, and takes away those that it swallows."""
    swallowed = np.bincount(runs.parents[counted] + 1, minlength=len(counted) + 1)[1:]
    added = counted - swallowed
    changing = np.flatnonzero(added)
    amounts = np.zeros((len(changing), COUNTS))
    amounts[:, FALSE_ALARMS] = added[changing]
    return Changes(runs.births[changing], amounts, runs.clips[changing])


def _hit_changes(runs: Runs, pairs: Pairs, reference: PackedEvents) -> Changes:
    """Each match turns one false alarm into a hit."""
    # Negated, falling scores become rising depths, in which it is easy to search.
    births = -runs.births[pairs.runs]
    deaths = -runs.deaths[pairs.runs]
    bounds = np.concatenate([births, deaths])
    bounds = bounds[np.lexsort((bounds, np.tile(pairs.events, 2)))]
    first_pairs = np.flatnonzero(np.diff(pairs.events, prepend=-1, append=-1))
    clips = reference.clips[pairs.events]
    found = _match(first_pairs, clips, runs.onsets[pairs.runs], births, deaths, bounds)

    depths, gains, gain_clips = np.array(found, np.float64).reshape(-1, 3).T
    amounts = np.zeros((len(gains), COUNTS))
    amounts[:, HITS] = gains
    amounts[:, FALSE_ALARMS] = -gains
    return Changes(-depths, amounts, gain_clips.astype(np.int64))


@compiled
def _list_pairs(
    runs: Runs, reference: PackedEvents, column: int, collar: float, slack: float
) -> list[tuple[int, int]]:
    run_onsets, run_offsets, _, _, _, clips = runs
    onsets, offsets, _, _, _, group_starts, group_classes, clip_starts, _ = reference
    pairs = []
    for run in range(len(clips)):
        onset = run_onsets[run]
        for group in range(clip_starts[clips[run]], clip_starts[clips[run] + 1]):
            if column != EVERY_CLASS and column != group_classes[group]:
                continue
            stop = group_starts[group + 1]
            earliest = onset - collar - 20 * _ROUNDING_SECONDS  # The exact test follows.
            for event in range(first_above(onsets, group_starts[group], stop, earliest), stop):
                if onsets[event] - onset - collar > slack:
                    break
                offset_collar = max(collar, OFFSET_SHARE * (offsets[event] - onsets[event]))
                onset_is_close = onset - onsets[event] - collar <= slack
                offset_is_close = abs(run_offsets[run] - offsets[event]) - offset_collar <= slack
                if onset_is_close and offset_is_close:
                    pairs.append((run, event))
    return pairs


@compiled
def _match(
    first_pairs: Integers,
    clips: Integers,
    onsets: Floats,
    births: Floats,
    deaths: Floats,
    bounds: Floats,
) -> list[tuple[float, float, int]]:
    """The depths at which an event gains (1) or loses (-1) its partner, each with the clip.

    The pairs of the i-th event start at `first_pairs[i]`. `bounds` has each event's births and
    deaths in order, two for each pair.

    Neither the references nor the detections at one threshold overlap, so pairs never need to cross
    in time. To give each event in turn the earliest detection that is left is therefore a maximum
    matching. That is done here for all thresholds at once, with a step function: from `depths[i]`
    to the next depth, `taken[i]` is the onset of the last detection that was given away.
    """
    first = np.int64(0)  # Given a plain 0, Numba would compile the search once more.
    room = len(bounds) + 1
    depths = np.zeros(room)
    taken = np.zeros(room)
    old_depths = np.zeros(room)
    old_taken = np.zeros(room)
    matched = np.zeros(room)
    depths[0] = -np.inf
    steps = 1
    changes = []
    for index in range(len(first_pairs) - 1):
        start = first_pairs[index]
        stop = first_pairs[index + 1]

        # Forget what cannot block this event's detections, which keeps the steps few.
        same_clip = start > 0 and clips[start] == clips[start - 1]
        old_steps = 0
        for step in range(steps):
            blocker = taken[step] if same_clip and taken[step] >= onsets[start] else -np.inf
            if step == 0 or blocker != old_taken[old_steps - 1]:
                old_depths[old_steps] = depths[step]
                old_taken[old_steps] = blocker
                old_steps += 1

        # Merge in a step for each depth at which one of its detections is born or dies.
        steps = 0
        old = 0
        bound = 2 * start
        while old < old_steps or bound < 2 * stop:
            if bound == 2 * stop or (old < old_steps and old_depths[old] <= bounds[bound]):
                depth = old_depths[old]
                old += 1
            else:
                depth = bounds[bound]
                bound += 1
            if steps == 0 or depth > depths[steps - 1]:
                depths[steps] = depth
                taken[steps] = old_taken[old - 1]
                matched[steps] = 0
                steps += 1

        for pair in range(start, stop):
            step = first_above(depths, first, steps, births[pair]) - 1
            while depths[step] < deaths[pair]:
                if not matched[step] and onsets[pair] > taken[step]:
                    matched[step] = 1
                    taken[step] = onsets[pair]
                step += 1

        for step in range(1, steps):
            gain = matched[step] - matched[step - 1]
            if gain and depths[step] < np.inf:
                changes.append((depths[step], gain, clips[start]))
    return changes
