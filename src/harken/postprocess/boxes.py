"""Sound event bounding boxes by change detection (Ebbers et al., Interspeech 2024), over a stream.

The contrast at a frame edge is the mean score over the `half` frames after it, less that over those
before it. Across frame t, it changes by (s[t + half] - 2 s[t] + s[t - half]) / half. Each stretch
of frames over which it does not rise is a candidate, and the stretches between are gaps. Candidates
with a shallow gap between them are joined into one box, whose confidence is its mean score.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harken.compiling import compiled
from harken.events import Floats

# One record for each class. Starts and ends are frame numbers.
_STATE = np.dtype(
    [
        # The candidate that is still open.
        ("start", np.int64),
        ("total", np.float64),
        ("peak", np.float64),
        # The gap before it.
        ("gap_total", np.float64),
        ("gap_low", np.float64),
        # The box before that gap, which may still grow. The peak is its last candidate's.
        ("box_start", np.int64),
        ("box_end", np.int64),
        ("box_total", np.float64),
        ("box_peak", np.float64),
        # The last box that was finished.
        ("painted_end", np.int64),
        ("painted_confidence", np.float64),
    ]
)
_NONE = -1
# The published method's: what counts as a rise, and what keeps a ratio of scores finite.
_LEAST_RISE = 1e-12
_RATIO_OFFSET = 0.001
# Two parts of a sound that was too long for one box are one event if their means are so close.
_SAME_CONFIDENCE = 0.05


class _Limits(NamedTuple):
    half: int
    difference: float
    ratio: float
    longest: int


class Boxes:
    """Gives each frame the confidence of the box that it is in, or minus infinity."""

    def __init__(
        self, half: int, difference: float | None, ratio: float | None, longest: int
    ) -> None:
        """`half` and `longest` are in frames. A limit of None lets any gap close."""
        self._limits = _Limits(half, difference or math.inf, ratio or math.inf, longest)
        self._held: Floats | None = None
        # The numbers of the first frame that is not yet judged, and of the first not given out.
        self._judged = 0
        self._given = 0

    def feed(self, frames: Floats, last: bool) -> Floats:
        """Take the next (frames, classes), and return those that no box can change any more."""
        half = self._limits.half
        classes = frames.shape[1]
        margin = np.zeros((half, classes))  # Scores are zero outside the recording.
        if self._held is None:
            self._held = margin
            self._painted = margin[:0]
            self._dtype = frames.dtype
            self._states = np.zeros(classes, _STATE)
            for name in ("start", "box_start", "painted_end"):
                self._states[name] = _NONE
        held = np.concatenate([self._held, frames, margin if last else margin[:0]])
        held = np.ascontiguousarray(held)  # Numba compiles once for each layout.
        count = max(0, len(held) - 2 * half)
        painted = np.concatenate([self._painted, np.full((count, classes), -np.inf)])
        settled = _advance(
            held, self._limits, self._judged, self._given, last, self._states, painted
        )

        ready = settled - self._given
        self._held = held[count:]
        self._painted = painted[ready:]
        self._judged += count
        self._given = settled
        return painted[:ready].astype(self._dtype)


@compiled
def _advance(
    held: Floats,
    limits: _Limits,
    judged: int,
    given: int,
    last: bool,
    states: NDArray[Any],
    painted: Floats,
) -> int:
    """Judge the frames from number `judged` on, and return the first that is not settled.

    `held` starts `half` frames before that one, and `painted` at the frame `given`.
    """
    half = limits.half
    stop = judged + max(0, len(held) - 2 * half)
    settled = stop
    for column in range(held.shape[1]):
        state = states[column]
        for frame in range(judged, stop):
            row = frame - judged + half
            score = held[row, column]
            change = (held[row + half, column] - 2 * score + held[row - half, column]) / half
            rising = change > _LEAST_RISE
            closing = state.start != _NONE and (rising or frame - state.start >= limits.longest)
            if _box_is_finished(state, frame, closing, limits):
                _paint_box(state, painted, column, given)
            if closing:
                _close_candidate(state, frame)
            _add_frame(state, frame, score, rising)

        if last:
            closing = state.start != _NONE
            if _box_is_finished(state, stop, closing, limits):
                _paint_box(state, painted, column, given)
            if closing:
                _close_candidate(state, stop)
            if state.box_start != _NONE:
                _paint_box(state, painted, column, given)
        elif state.box_start != _NONE:
            settled = min(settled, state.box_start)
        elif state.start != _NONE:
            settled = min(settled, state.start)
    return settled


@compiled
def _box_is_finished(state: Any, frame: int, closing: bool, limits: _Limits) -> bool:
    """Whether there is a box that has grown too long, or that a closing candidate does not join."""
    if state.box_start == _NONE:
        return False
    if frame - state.box_start > limits.longest:
        return True
    if not closing:
        return False
    peak = max(state.box_peak, state.peak)
    ratio = (peak + _RATIO_OFFSET) / (state.gap_low + _RATIO_OFFSET)
    return not (peak - state.gap_low < limits.difference and ratio < limits.ratio)


@compiled
def _close_candidate(state: Any, frame: int) -> None:
    """Join the open candidate to the box, or make it the box."""
    if state.box_start == _NONE:
        state.box_start = state.start
        state.box_total = state.total
    else:
        state.box_total += state.gap_total + state.total
    state.box_end = frame
    state.box_peak = state.peak
    state.start = _NONE
    state.gap_total = 0.0
    state.gap_low = np.inf


@compiled
def _add_frame(state: Any, frame: int, score: float, rising: bool) -> None:
    if rising:
        state.gap_total += score
        state.gap_low = min(state.gap_low, score)
    elif state.start == _NONE:
        state.start = frame
        state.total = score
        state.peak = score
    else:
        state.total += score
        state.peak = max(state.peak, score)


@compiled
def _paint_box(state: Any, painted: Floats, column: int, given: int) -> None:
    start = state.box_start
    confidence = state.box_total / (state.box_end - start)
    # Boxes touch where one was cut off at the longest length. A threshold between their
    # confidences would move the event's end, so they share one, or an empty frame parts them.
    if start == state.painted_end:
        if abs(confidence - state.painted_confidence) <= _SAME_CONFIDENCE:
            confidence = state.painted_confidence
        else:
            start += 1
    for frame in range(start, state.box_end):
        painted[frame - given, column] = confidence
    state.painted_end = state.box_end
    state.painted_confidence = confidence
    state.box_start = _NONE
