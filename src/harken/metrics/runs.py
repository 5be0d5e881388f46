"""Every detection that any threshold gives, listed once.

As the threshold falls, runs of frames only grow and merge. So T frames have at most T distinct runs, and they
form a tree: a run is born at its lowest score, and dies when its parent is born.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from harken.events import Floats, Integers, Scores
from harken.metrics.reference import Reference

_FRAMES_AT_ONCE = 1 << 16


class Runs(NamedTuple):
    """One class's runs, clip by clip. A run is a detection for thresholds t with death <= t < birth."""

    onsets: Floats
    offsets: Floats
    births: Floats
    deaths: Floats
    parents: Integers  # -1 for a run that never dies
    clip_starts: Integers  # (clips + 1,), into the runs

    def clips(self) -> Integers:
        """The clip that each run is in."""
        return np.repeat(np.arange(len(self.clip_starts) - 1), np.diff(self.clip_starts))

    def at(self, threshold: float) -> "Runs":
        """The detections at one threshold."""
        alive = np.flatnonzero((self.deaths <= threshold) & (threshold < self.births))
        return _lasting(
            self.onsets[alive],
            self.offsets[alive],
            self.births[alive],
            np.searchsorted(alive, self.clip_starts),
        )


def _lasting(onsets: Floats, offsets: Floats, births: Floats, clip_starts: Integers) -> Runs:
    return Runs(
        onsets,
        offsets,
        births,
        np.full(len(births), -np.inf),
        np.full(len(births), -1),
        clip_starts,
    )


class Detections:
    """A list of events, as runs that are there at every threshold below 1."""

    def __init__(self, events: Reference) -> None:
        self._events = events

    def runs(self, column: int) -> Runs:
        events = self._events
        own = np.flatnonzero(events.event_classes == column)
        clip_starts = np.searchsorted(events.event_clips[own], np.arange(len(events.clip_starts)))
        return _lasting(events.onsets[own], events.offsets[own], np.ones(len(own)), clip_starts)


class Frames:
    """The scores of many clips, end to end, ready to be swept class by class."""

    def __init__(self, clips: Sequence[Scores], classes: Sequence[str]) -> None:
        self._values = [clip.values for clip in clips]
        self._columns = [clips[0].classes.index(label) for label in classes]
        self.times = np.concatenate([clip.times for clip in clips], dtype=np.float64)
        self.starts = np.cumsum([0, *map(len, self._values)])

    def scores(self, column: int, clips: slice = slice(None)) -> Floats:
        return np.concatenate(
            [values[:, self._columns[column]] for values in self._values[clips]], dtype=np.float64
        )

    def runs_in_parts(self, column: int) -> Iterator[tuple[int, Runs]]:
        """The runs of a few clips at a time, so that they stay in the processor's cache, each with its first clip."""
        firsts = np.flatnonzero(np.diff(self.starts[:-1] // _FRAMES_AT_ONCE, prepend=-1)).tolist()
        for first, stop in itertools.pairwise([*firsts, len(self._values)]):
            starts = self.starts[first : stop + 1]
            yield (
                first,
                _runs_of(
                    self.scores(column, slice(first, stop)),
                    self.times[starts[0] + first :],
                    starts - starts[0],
                ),
            )

    def runs_of(self, scores: Floats) -> Runs:
        return _runs_of(scores, self.times, self.starts)


def _runs_of(scores: Floats, times: Floats, starts: Integers) -> Runs:
    # Made here and not in the kernel: NumPy asks for huge pages, which are far cheaper to fill than Numba's.
    onsets, offsets, births, deaths = np.empty((4, len(scores)))
    runs = Runs(
        onsets, offsets, births, deaths, np.empty(len(scores), np.int64), np.zeros_like(starts)
    )
    count = _list_runs(scores, times, starts, runs)
    return Runs(
        onsets[:count],
        offsets[:count],
        births[:count],
        deaths[:count],
        runs.parents[:count],
        runs.clip_starts,
    )


@njit(cache=True, nogil=True)
def _list_runs(scores: Floats, times: Floats, starts: Integers, runs: Runs) -> int:
    """Fill `runs`, which has room for one run a frame, and return how many there are."""
    onsets, offsets, births, deaths, parents, clip_starts = runs
    stack = np.empty(
        np.diff(starts).max(), np.int64
    )  # The runs that are still open, with rising births.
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
    return count
