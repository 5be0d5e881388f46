"""Every detection that any threshold gives, listed once.

A run is a stretch of frames whose scores are above a threshold. As the threshold falls, runs only
grow and merge. So T frames have at most T distinct runs, and these form a tree: a run is born at
its lowest score, and dies when its parent, the run that swallows it, is born.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from harken.compiling import compiled_in_place
from harken.events import Floats, Integers, Scores
from harken.metrics.reference import PackedEvents

NO_RUN = -1
# The runs of so many frames stay in the processor's cache.
_FRAMES_AT_ONCE = 1 << 16


class Runs(NamedTuple):
    """One class's runs, clip by clip. A run is a detection where death <= threshold < birth."""

    onsets: Floats
    offsets: Floats
    births: Floats
    deaths: Floats
    parents: Integers  # NO_RUN for a run that never dies
    clips: Integers

    @staticmethod
    def lasting(onsets: Floats, offsets: Floats, births: Floats, clips: Integers) -> "Runs":
        """Runs that never die."""
        deaths = np.full(len(births), -np.inf)
        parents = np.full(len(births), NO_RUN)
        return Runs(onsets, offsets, births, deaths, parents, clips)


class Detections:
    """A list of detected events, as runs that are there at every threshold below 1."""

    def __init__(self, events: PackedEvents) -> None:
        self._events = events

    def runs(self, column: int) -> Runs:
        events = self._events
        own = events.of_class(column)
        births = np.ones(len(own))
        return Runs.lasting(events.onsets[own], events.offsets[own], births, events.clips[own])

    def runs_in_parts(self, column: int) -> Iterator[Runs]:
        yield self.runs(column)


class Frames:
    """The scores of many clips, end to end, ready to be swept class by class."""

    def __init__(self, clips: Sequence[Scores], classes: Sequence[str]) -> None:
        self._values = [clip.values for clip in clips]
        self._columns = [clips[0].classes.index(label) for label in classes]
        # A clip has one more edge than frames, so frame f of all starts at `times[f + its clip]`.
        self.times = np.concatenate([clip.times for clip in clips], dtype=np.float64)
        self.starts = np.cumsum([0, *map(len, self._values)])  # (clips + 1,), into the frames

    def scores(self, column: int, clips: slice = slice(None)) -> Floats:
        """One class's scores, clip after clip."""
        own = [values[:, self._columns[column]] for values in self._values[clips]]
        return np.concatenate(own, dtype=np.float64)

    def runs_of(self, scores: Floats) -> Runs:
        """The runs in scores that are laid out as `scores()` gives them."""
        return self._runs(scores, 0, len(self._values))

    def runs_in_parts(
        self, column: int, convert: Callable[[Floats], Floats] = lambda scores: scores
    ) -> Iterator[Runs]:
        """One class's runs, a few clips at a time, in its scores as `convert` gives them."""
        part_of_clip = self.starts[:-1] // _FRAMES_AT_ONCE
        first_clips = np.flatnonzero(np.diff(part_of_clip, prepend=-1)).tolist()
        for first, stop in itertools.pairwise([*first_clips, len(self._values)]):
            scores = convert(self.scores(column, slice(first, stop)))
            yield self._runs(scores, first, stop)

    def _runs(self, scores: Floats, first_clip: int, stop_clip: int) -> Runs:
        # Allocated here, since NumPy asks for huge pages, which are cheaper to fill than Numba's.
        room = Runs(*np.empty((4, len(scores))), *np.empty((2, len(scores)), np.int64))
        stack = np.empty(len(scores), np.int64)
        count = _list_runs(scores, self.times, self.starts, first_clip, stop_clip, room, stack)
        return Runs._make(column[:count] for column in room)


@compiled_in_place
def _list_runs(
    scores: Floats,
    times: Floats,
    starts: Integers,
    first_clip: int,
    stop_clip: int,
    runs: Runs,
    stack: Integers,
) -> int:
    """Fill `runs`, which has room for one run a frame, and return how many there are.

    `stack` holds the runs that have begun and not ended. Their births rise towards its top.
    """
    onsets, offsets, births, deaths, parents, clips = runs
    first_frame = starts[first_clip]
    count = 0
    for clip in range(first_clip, stop_clip):
        first_run = count
        depth = 0
        # One more step than the clip has frames ends all of its runs.
        for frame in range(starts[clip], starts[clip + 1] + 1):
            score = scores[frame - first_frame] if frame < starts[clip + 1] else -np.inf
            now = times[frame + clip]
            onset = now
            ended = NO_RUN
            while depth and births[stack[depth - 1]] > score:
                depth -= 1
                ended = stack[depth]
                offsets[ended] = now
                parents[ended] = stack[depth - 1] if depth else NO_RUN
                onset = onsets[ended]
            floor = births[stack[depth - 1]] if depth else -np.inf
            if score > floor:  # A new run, which reaches back over those that have just ended.
                onsets[count] = onset
                births[count] = score
                if ended != NO_RUN:
                    parents[ended] = count
                stack[depth] = count
                depth += 1
                count += 1
        for run in range(first_run, count):
            deaths[run] = -np.inf if parents[run] == NO_RUN else births[parents[run]]
            clips[run] = clip
    return count
