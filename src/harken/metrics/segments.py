"""Segment-based counts: which classes are active in each second."""

import numpy as np

from harken.compiling import compiled_in_place
from harken.events import Floats, Integers
from harken.metrics.changes import COUNTS, FALSE_ALARMS, HITS, Changes, Curve, Flags
from harken.metrics.partial import Known
from harken.metrics.runs import Frames


class Segments:
    """The one-second segments of all recordings, end to end.

    A clip is a recording, or a chunk of one that starts `clip_offsets` seconds into it.
    """

    def __init__(self, recording_of: Integers, clip_offsets: Integers, lengths: Integers) -> None:
        bounds = np.cumsum(np.append(0, lengths))  # (recordings + 1,)
        self.count = int(bounds[-1])
        # For each clip: its first segment, and the end of its recording's segments.
        self._firsts = bounds[recording_of] + clip_offsets
        self._limits = bounds[recording_of + 1]
        # A segment is counted with the first clip of its recording.
        first_clips = np.unique(recording_of, return_index=True)[1]
        self.clips = np.repeat(first_clips, lengths)

    def reached(self, clips: Integers, onsets: Floats, offsets: Floats) -> Flags:
        """The segments that any of these spans reaches into."""
        return self._between(clips, np.floor(onsets), np.ceil(offsets))

    def checked(self, known: Known) -> Flags:
        """The segments of which every moment is known."""
        firsts = np.ceil(known.starts)
        stops = np.maximum(firsts, np.floor(known.ends))
        return known.complete[self.clips] | self._between(known.clips, firsts, stops)

    def pooled(self, frames: Frames, scores: Floats) -> tuple[Floats, Floats]:
        """Each segment's highest score, and its mean score averaged over the clips that have it.

        A segment without frames scores 0.
        """
        highest = np.full(self.count, -np.inf)
        sums = np.zeros(self.count)
        clips = np.zeros(self.count)
        _pool(scores, frames.times, frames.starts, self._firsts, self._limits, highest, sums, clips)
        return np.where(clips > 0, highest, 0.0), sums / np.maximum(clips, 1)

    def changes(self, scores: Floats, positive: Flags, negative: Flags) -> Changes:
        amounts = np.zeros((self.count, COUNTS))
        amounts[:, HITS] = positive
        amounts[:, FALSE_ALARMS] = negative
        return Changes(scores, amounts, self.clips)

    def _between(self, clips: Integers, first_seconds: Floats, stop_seconds: Floats) -> Flags:
        def tally(seconds: Floats) -> Integers:
            segments = np.minimum(self._firsts[clips] + seconds, self._limits[clips])
            return np.bincount(segments.astype(np.int64), minlength=self.count + 1)

        open_spans = np.cumsum(tally(first_seconds) - tally(stop_seconds))
        return open_spans[:-1] > 0


def roc_area(
    hits: Floats,
    false_alarms: Floats,
    positives: Floats | float,
    negatives: Floats | float,
    limit: float,
) -> Floats:
    """The mean height of the ROC staircase, up to a false positive rate of `limit`.

    Curves run along the last axis.
    """
    rates = np.minimum(false_alarms / np.expand_dims(negatives, -1), limit)
    widths = np.diff(rates, append=limit, axis=-1)
    return (widths * hits).sum(axis=-1) / positives / limit


def roc_corners(curve: Curve, most_false_alarms: float) -> Floats:
    """The scores at which the staircase has just risen."""
    risen = np.diff(curve.hits, prepend=-1) > 0
    return curve.scores[risen & (curve.false_alarms <= most_false_alarms)]


@compiled_in_place
def _pool(
    scores: Floats,
    times: Floats,
    starts: Integers,
    firsts: Integers,
    limits: Integers,
    highest: Floats,
    sums_of_means: Floats,
    clip_counts: Floats,
) -> None:
    for clip in range(len(firsts)):
        frame = starts[clip]
        stop = starts[clip + 1]
        for second in range(limits[clip] - firsts[clip]):
            segment = firsts[clip] + second
            total = 0.0
            covered = 0.0
            while frame < stop:
                # Rounded to microseconds, as in sed_scores_eval.
                onset = np.rint(times[frame + clip] * 1e6) / 1e6
                offset = np.rint(times[frame + clip + 1] * 1e6) / 1e6
                overlap = min(offset, second + 1.0) - max(onset, float(second))
                if overlap > 0:
                    highest[segment] = max(highest[segment], scores[frame])
                    covered += overlap
                    # Outside every box the score is minus infinity, which would erase the mean.
                    if scores[frame] > -np.inf:
                        total += overlap * scores[frame]
                if offset > second + 1:
                    break  # The frame goes on in the next segment.
                frame += 1
            if covered:
                sums_of_means[segment] += total / covered
                clip_counts[segment] += 1
            if frame == stop:
                break
