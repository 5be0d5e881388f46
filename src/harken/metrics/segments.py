"""Segment-based counts: which classes are active in each second."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from harken.events import Floats, Integers
from harken.metrics.changes import Changes, Curve
from harken.metrics.runs import Frames


class Segments:
    """The one-second segments of all recordings, end to end. A clip is a recording, or a chunk of one."""

    def __init__(self, recording_of: Integers, clip_offsets: Integers, lengths: Integers) -> None:
        bounds = np.cumsum(np.append(0, lengths))
        self.count = int(bounds[-1])
        self._firsts, self._limits = bounds[recording_of] + clip_offsets, bounds[recording_of + 1]
        self._clips = np.repeat(np.unique(recording_of, return_index=True)[1], lengths)

    def marked(self, clips: Integers, onsets: Floats, offsets: Floats) -> NDArray[np.bool_]:
        """The segments that any of these events reaches into."""
        edges = [
            np.minimum(self._firsts[clips] + times.astype(np.int64), self._limits[clips])
            for times in (np.floor(onsets), np.ceil(offsets))
        ]
        opened, closed = (np.bincount(edge, minlength=self.count + 1) for edge in edges)
        return np.cumsum(opened - closed)[:-1] > 0

    def pooled(self, frames: Frames, scores: Floats) -> tuple[Floats, Floats]:
        """Each segment's highest score, and its mean score averaged over the clips that cover it."""
        return _pool(scores, frames.times, frames.starts, self._firsts, self._limits, self.count)

    def changes(self, scores: Floats, positive: NDArray[np.bool_]) -> Changes:
        amounts = np.stack([positive, ~positive, np.zeros_like(positive)], axis=1).astype(
            np.float64
        )
        return Changes(scores.astype(np.float64), amounts, self._clips)


def roc_area(
    hits: Floats,
    false_alarms: Floats,
    positives: Floats | float,
    negatives: Floats | float,
    limit: float,
) -> Floats:
    """The mean height of the ROC staircase up to a false positive rate. Curves run along the last axis."""
    rates = np.minimum(false_alarms / np.expand_dims(negatives, -1), limit)
    return (np.diff(rates, append=limit, axis=-1) * hits).sum(axis=-1) / positives / limit


def roc_corners(curve: Curve, most_false_alarms: float) -> Floats:
    """The scores at which the staircase has just risen."""
    rising = (np.diff(curve.hits, prepend=-1) > 0) & (curve.false_alarms <= most_false_alarms)
    return curve.scores[rising]


@njit(cache=True, nogil=True)
def _pool(
    scores: Floats, times: Floats, starts: Integers, firsts: Integers, limits: Integers, count: int
) -> tuple[Floats, Floats]:
    highest, means, covers = np.full(count, -np.inf), np.zeros(count), np.zeros(count)
    for clip in range(len(firsts)):
        frame, stop = starts[clip], starts[clip + 1]
        for second in range(limits[clip] - firsts[clip]):
            segment, total, covered = firsts[clip] + second, 0.0, 0.0
            while frame < stop:
                onset, offset = (
                    np.rint(times[frame + clip] * 1e6) / 1e6,
                    np.rint(times[frame + clip + 1] * 1e6) / 1e6,
                )
                overlap = min(offset, second + 1) - max(onset, second)
                if overlap > 0:
                    highest[segment] = max(highest[segment], scores[frame])
                    # Outside every box the score is minus infinity, which would erase the rest of a mean.
                    total += overlap * scores[frame] if scores[frame] > -np.inf else 0.0
                    covered += overlap
                if offset > second + 1:
                    break
                frame += 1
            if covered:
                means[segment] += total / covered
                covers[segment] += 1
            if frame == stop:
                break
    return np.where(covers > 0, highest, 0.0), means / np.maximum(covers, 1)
