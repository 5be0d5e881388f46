"""The orders in which candidates are asked about."""

import math
from typing import Literal

import numpy as np

from harken.events import Floats, Integers

Order = Literal["learning", "surest", "least-sure", "spread"]

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def spread_turns(confidences: Floats, classes: Integers) -> Floats:
    """When each candidate's turn comes, so that those checked so far stand for all of their class.

    The classes take turns. Within one, the first few lie evenly from its lowest confidence to its
    highest, however few they are, because multiples of the golden ratio leave no wide gaps.
    """
    turns = np.zeros(len(confidences))
    for index in np.unique(classes):
        members = np.flatnonzero(classes == index)
        ranked = members[np.argsort(confidences[members], kind="stable")]
        ranks_from_middle = np.arange(len(ranked)) - len(ranked) // 2
        shuffled = ranked[np.argsort(ranks_from_middle * _GOLDEN_RATIO % 1)]
        turns[shuffled] = np.arange(len(ranked))
    return turns
