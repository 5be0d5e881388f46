"""Median and maximum filters over a stream of frames."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harken.events import Floats

_MOST_SORTED_AT_ONCE = 1 << 20


class RankFilter:
    """Replaces frame `t` by the median or maximum of the `length` frames from `t - length // 2` on.

    It follows `scipy.ndimage`, as the published systems do: the edges are mirrored, and the median
    of an even number of frames is the upper of the middle two.
    """

    def __init__(self, length: int, maximum: bool) -> None:
        self._length = length
        self._rank = length - 1 if maximum else length // 2
        self._held: Floats | None = None
        self._started = False

    def feed(self, frames: Floats, last: bool) -> Floats:
        """Take the next (frames, classes), and return those whose neighbours have all come."""
        if self._length == 1:
            return frames
        held = frames if self._held is None else np.concatenate([self._held, frames])
        if len(held) == 0 or (len(held) < self._length and not last):
            self._held = held
            return held[:0]
        before = 0 if self._started else self._length // 2
        after = (self._length - 1) // 2 if last else 0
        held = np.pad(held, ((before, after), (0, 0)), mode="symmetric")
        ready = max(0, len(held) - self._length + 1)
        self._held = held[ready:]
        self._started = True

        filtered = np.empty((ready, held.shape[1]), held.dtype)
        step = max(1, _MOST_SORTED_AT_ONCE // (self._length * held.shape[1]))
        for start in range(0, ready, step):
            stretch = np.ascontiguousarray(held[start : start + step + self._length - 1].T)
            spans = sliding_window_view(stretch, self._length, axis=1)
            # NumPy sorts short rows with vector instructions, faster than it partitions them.
            filtered[start : start + step] = np.sort(spans)[..., self._rank].T
        return filtered
