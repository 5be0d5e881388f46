"""Sound event bounding boxes by change detection (Ebbers et al., Interspeech 2024), over a stream of frames.

The contrast at a frame edge is the mean score over the `half` frames after it, less that over those before it.
Across frame t it changes by (s[t + half] - 2 s[t] + s[t - half]) / half. Each stretch of frames over which it does
not rise is a candidate, and the stretches between are gaps. A shallow gap is closed.
"""

import math

import numpy as np
from numba import njit

from harken.events import Floats

# One row for each class. A box is one or more finished candidates that may still grow.
_STATE = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("box_start", "box_end", "box_sum", "box_peak"),  # The peak of its last candidate.
            *("gap_sum", "gap_low"),
            *("start", "sum", "peak"),  # Of the open candidate.
        )
    ]
)
_NONE = -1.0


class Boxes:
    """Gives each frame the confidence of the box that it is in, or minus infinity."""

    def __init__(
        self, half: int, difference: float | None, ratio: float | None, longest: int
    ) -> None:
        self._half, self._longest = half, longest
        self._limits = (
            math.inf if difference is None else difference,
            math.inf if ratio is None else ratio,
        )
        self._held: Floats | None = None
        self._judged = self._given = 0

    def feed(self, frames: Floats, last: bool) -> Floats:
        """Take the next (frames, classes), and return those that no box can change any more."""
        margin = np.zeros((self._half, frames.shape[1]))  # Scores are zero outside the recording.
        if self._held is None:
            self._held, self._painted = margin, frames[:0]
            self._states = np.zeros(frames.shape[1], _STATE)
            self._states["box_start"] = self._states["start"] = _NONE
        held = np.concatenate([self._held, frames, margin if last else margin[:0]])
        count = max(0, len(held) - 2 * self._half)
        painted = np.concatenate(
            [self._painted, np.full((count, held.shape[1]), -np.inf, frames.dtype)]
        )
        settled = _advance(
            held,
            self._half,
            *self._limits,
            self._longest,
            self._judged,
            self._given,
            last,
            self._states,
            painted,
        )
        ready = settled - self._given
        self._held, self._painted = held[count:], painted[ready:]
        self._judged, self._given = self._judged + count, settled
        return painted[:ready]


@njit(cache=True, nogil=True)
def _advance(
    held: Floats,
    half: int,
    difference: float,
    ratio: float,
    longest: int,
    judged: int,
    given: int,
    last: bool,
    states: np.ndarray,
    painted: Floats,
) -> int:
    """Judge the frames from number `judged` on, paint finished boxes, and return the first unsettled frame."""
    stop = judged + max(0, len(held) - 2 * half)
    settled = stop
    for column in range(held.shape[1]):
        state = states[column]
        for frame in range(judged, stop + last):
            ending, score, rising = frame == stop, 0.0, True
            if not ending:
                row = frame - judged + half
                score = held[row, column]
                rising = (
                    held[row + half, column] - 2 * score + held[row - half, column]
                ) / half > 1e-12
            closing = state["start"] != _NONE and (rising or frame - state["start"] >= longest)
            if state["box_start"] != _NONE:
                peak, low = max(state["box_peak"], state["peak"]), state["gap_low"]
                too_long = frame - state["box_start"] > longest
                if (
                    closing
                    and not too_long
                    and peak - low < difference
                    and (peak + 0.001) / (low + 0.001) < ratio
                ):
                    state["start"] = state["box_start"]
                    state["sum"] += state["box_sum"] + state["gap_sum"]
                elif closing or too_long:
                    _paint(
                        painted,
                        column,
                        given,
                        state["box_start"],
                        state["box_end"],
                        state["box_sum"],
                    )
                    state["box_start"] = _NONE
            if closing:
                state["box_start"], state["box_end"] = state["start"], frame
                state["box_sum"], state["box_peak"] = state["sum"], state["peak"]
                state["start"], state["gap_sum"], state["gap_low"] = _NONE, 0.0, np.inf
            if ending:
                if state["box_start"] != _NONE:
                    _paint(
                        painted,
                        column,
                        given,
                        state["box_start"],
                        state["box_end"],
                        state["box_sum"],
                    )
            elif rising:
                state["gap_sum"] += score
                state["gap_low"] = min(state["gap_low"], score)
            else:
                if state["start"] == _NONE:
                    state["start"], state["sum"], state["peak"] = frame, 0.0, score
                state["sum"] += score
                state["peak"] = max(state["peak"], score)
        for start in (state["box_start"], state["start"]):
            if start != _NONE and not last:
                settled = min(settled, int(start))
    return settled


@njit(cache=True, nogil=True, inline="always")
def _paint(
    painted: Floats, column: int, given: int, start: float, end: float, total: float
) -> None:
    painted[int(start) - given : int(end) - given, column] = total / (end - start)
