"""How far the figures would move with another draw of recordings."""

import numpy as np

from harken.events import Floats, Integers
from harken.metrics.changes import Changes

DRAWS = 200
_MOST_LEVELS = 200


class Bootstrap:
    """Recordings drawn with replacement, as a weight for each clip in each draw."""

    def __init__(self, recording_of: Integers) -> None:
        count = int(recording_of.max()) + 1
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), DRAWS)
        self._weights = draws[:, recording_of].astype(np.float32)

    def total(self, by_clip: Floats | Integers) -> Floats:
        """Each draw's sum of something that is known for each clip."""
        flat = by_clip.reshape(len(by_clip), -1).astype(np.float32, copy=False)
        return (self._weights @ flat).reshape(DRAWS, *by_clip.shape[1:])

    def counts(self, changes: Changes, levels: Floats) -> Floats:
        """(3, draws, levels): hits, false alarms and cross-triggers, at the falling levels or a spread of them."""
        levels = levels[
            np.unique(np.linspace(0, len(levels) - 1, _MOST_LEVELS).round().astype(int))
        ]
        return np.moveaxis(self.total(changes.by_clip(levels, self._weights.shape[1])), -1, 0)


def interval(draws: Floats) -> tuple[float, float] | None:
    """The middle 95 % of the draws that have a value."""
    known = draws[np.isfinite(draws)]
    if known.size == 0:
        return None
    low, high = np.quantile(known, [0.025, 0.975]).tolist()
    return low, high
