"""Counts as a function of the threshold."""

from typing import NamedTuple

import numpy as np

from harken.events import Floats


class Curve(NamedTuple):
    """Counts with every frame active whose score is at least `scores[i]`. Scores fall, from infinity."""

    scores: Floats
    hits: Floats
    false_alarms: Floats
    cross_triggers: Floats


def accumulate(scores: Floats, changes: Floats) -> Curve:
    """Sum (changes, 3) from the highest score down. Equal scores switch on together."""
    order = np.argsort(-scores)
    scores = np.concatenate([[np.inf], scores[order]])
    totals = np.zeros((len(scores), 3))
    np.cumsum(changes.take(order, axis=0), axis=0, out=totals[1:])
    last_of_tie = np.flatnonzero(scores > np.append(scores[1:], -np.inf))
    return Curve(scores[last_of_tie], *totals.take(last_of_tie, axis=0).T)
