"""Every detection that any threshold gives, listed once.

As the threshold falls, runs of frames only grow and merge. So T frames have at most T distinct runs, and they
form a tree: a run is born at its lowest score, and dies when its parent is born.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from harken.events import Floats, Integers, Scores


class Runs(NamedTuple):
    """One class's runs, clip by clip. A run is a detection for thresholds t with death <= t < birth."""

    onsets: Floats
    offsets: Floats
    births: Floats
    deaths: Floats
    parents: Integers  # -1 for a run that never dies
    clip_starts: Integers  # (clips + 1,), into the runs


class Frames:
    """The scores of many clips, ready to be swept class by class."""

    def __init__(self, clips: Sequence[Scores]) -> None:
        self._values = [clip.values for clip in clips]
        self._times = np.concatenate([clip.times for clip in clips], dtype=np.float64)
        self._starts = np.cumsum([0, *map(len, self._values)])

    def runs(self, column: int) -> Runs:
        scores = np.concatenate([values[:, column] for values in self._values], dtype=np.float64)
        return Runs(*_list_runs(scores, self._times, self._starts))


@njit(cache=True, nogil=True)
def _list_runs(
    scores: Floats, times: Floats, starts: Integers
) -> tuple[Floats, Floats, Floats, Floats, Integers, Integers]:
    size = len(scores)
    onsets, offsets, births, deaths = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    parents, clip_starts = np.empty(size, np.int64), np.zeros(len(starts), np.int64)
    stack = np.empty(size, np.int64)  # The runs that are still open, with rising births.
    count = 0
    for clip in range(len(starts) - 1):
        depth = 0
        for frame in range(starts[clip], starts[clip + 1] + 1):
            score = scores[frame] if frame < starts[clip + 1] else -np.inf
            onset = now = times[frame + clip]  # Each earlier clip has one more edge than frames.
            closed = -1
            while depth and births[stack[depth - 1]] > score:
                depth -= 1
                closed = stack[depth]
                onset, offsets[closed] = onsets[closed], now
                parents[closed] = stack[depth - 1] if depth else -1
            if score > (births[stack[depth - 1]] if depth else -np.inf):
                onsets[count], births[count], stack[depth] = onset, score, count
                if closed >= 0:
                    parents[closed] = count
                depth += 1
                count += 1
        for run in range(clip_starts[clip], count):
            deaths[run] = births[parents[run]] if parents[run] >= 0 else -np.inf
        clip_starts[clip + 1] = count
    return onsets[:count], offsets[:count], births[:count], deaths[:count], parents[:count], clip_starts
