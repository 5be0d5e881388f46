"""From a classifier's scores to confidences, in the light of the sounds around each span."""

import numpy as np

from harken.compiling import compiled
from harken.events import Floats

# A class's threshold is at this confidence.
EVEN = 0.5
# A score that is 0.3 above the threshold has a confidence of 0.9.
_SLOPE = 7.3

# Two classes claim the same sound if their spans share this much of their union.
_SAME_SOUND = 0.25
# The shares of its lead that the winner gains and that the loser loses.
_GAIN = 0.6
_LOSS = 0.7
# Beside a winner above this score, the loser falls further, so that a sound gets one row.
_SURE_RIVAL = 0.5
_SURE_RIVAL_LOSS = 2.0
# A bout is measured by this many of the surest neighbours.
_NEIGHBOURS = 3


def confidence(scores: Floats, threshold: float) -> Floats:
    return 1 / (1 + np.exp(-_SLOPE * (scores - threshold)))


def against_rivals(scores: Floats, rival_scores: Floats) -> Floats:
    """Move each score away from that of the best other class on the same sound.

    The loser falls. The winner rises, as a sound that several classes answer to is seldom noise.
    """
    lead = np.clip(scores - rival_scores, -rival_scores, rival_scores)
    loss = _LOSS * lead - _SURE_RIVAL_LOSS * np.maximum(rival_scores - _SURE_RIVAL, 0)
    return scores + np.where(lead < 0, loss, _GAIN * lead)


def within_bouts(scores: Floats, neighbour_scores: Floats, weight: float) -> Floats:
    """Draw each score towards its geometric mean with its neighbours'."""
    together = np.sqrt(np.maximum(scores, 0) * neighbour_scores)
    return (1 - weight) * scores + weight * together


@compiled
def raise_to_rivals(best: Floats, spans: Floats, rivals: Floats, rival_scores: Floats) -> None:
    """Raise `best` to the score of any rival on the same sound. Both come in time order."""
    first = 0
    for index in range(len(spans)):
        onset, offset = spans[index, 0], spans[index, 1]
        while first < len(rivals) and rivals[first, 1] <= onset:
            first += 1
        rival = first
        while rival < len(rivals) and rivals[rival, 0] < offset:
            shared = min(offset, rivals[rival, 1]) - max(onset, rivals[rival, 0])
            union = max(offset, rivals[rival, 1]) - min(onset, rivals[rival, 0])
            if shared > _SAME_SOUND * union:
                best[index] = max(best[index], rival_scores[rival])
            rival += 1


@compiled
def neighbour_scores(middles: Floats, scores: Floats, reach: float) -> Floats:
    """The mean of the highest other scores within reach of each span. They come in time order."""
    means = np.zeros(len(scores))
    highest = np.zeros(_NEIGHBOURS)
    first = 0
    for index in range(len(scores)):
        while middles[first] < middles[index] - reach:
            first += 1
        for rank in range(_NEIGHBOURS):
            highest[rank] = 0
        other = first
        while other < len(scores) and middles[other] <= middles[index] + reach:
            score = scores[other] if other != index else 0.0
            for rank in range(_NEIGHBOURS):
                if score > highest[rank]:
                    highest[rank], score = score, highest[rank]
            other += 1
        for rank in range(_NEIGHBOURS):
            means[index] += highest[rank] / _NEIGHBOURS
    return means
