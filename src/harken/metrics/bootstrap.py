"""How far the figures would move with another draw of recordings."""

import numpy as np

from harken.events import Floats, Integers
from harken.metrics.changes import Changes

DRAWS = 200
# With less, the draws are so alike that their spread says nothing about new recordings.
FEWEST_RECORDINGS = 5
FEWEST_EVENTS = 10
_MOST_LEVELS = 200

Interval = tuple[float, float]


class Bootstrap:
    """Recordings drawn with replacement, as a weight for each clip in each draw."""

    def __init__(self, recording_of: Integers) -> None:
        recordings = int(recording_of.max()) + 1
        chances = np.full(recordings, 1 / recordings)
        times_drawn = np.random.default_rng(0).multinomial(recordings, chances, DRAWS)
        self._weights = times_drawn[:, recording_of].astype(np.float32)  # (draws, clips)

    def total(self, by_clip: Floats | Integers) -> Floats:
        """Each draw's sum of something that is known for each clip."""
        flat = by_clip.reshape(len(by_clip), -1).astype(np.float32, copy=False)
        return (self._weights @ flat).reshape(DRAWS, *by_clip.shape[1:])

    def counts(self, changes: Changes, levels: Floats) -> Floats:
        """(3, draws, levels): hits, false alarms and cross-triggers at falling levels.

        Of many levels, an even spread is taken.
        """
        spread = np.linspace(0, len(levels) - 1, _MOST_LEVELS).round().astype(int)
        by_clip = changes.by_clip(levels[np.unique(spread)], clips=self._weights.shape[1])
        return np.moveaxis(self.total(by_clip), -1, 0)


def is_enough(recording_of_event: Integers) -> bool:
    """Whether these reference events, given by their recordings, can bear an interval."""
    recordings = len(np.unique(recording_of_event))
    return recordings >= FEWEST_RECORDINGS and len(recording_of_event) >= FEWEST_EVENTS


def interval(draws: Floats) -> Interval | None:
    """The middle 95 % of the draws that have a value.

    None if these are all alike, as they are where nothing was wrong. That is not certainty.
    """
    known = draws[np.isfinite(draws)]
    if known.size == 0:
        return None
    low, high = np.quantile(known, [0.025, 0.975]).tolist()
    return (low, high) if high - low > 1e-6 else None
