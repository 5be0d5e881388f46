"""The rules that tuning tries."""

import itertools
from collections.abc import Collection

from harken.postprocess.settings import LONGEST_FILTER, Method, Rule

# For boxes: `merge_difference` and `merge_ratio`, from the grid of Ebbers et al. (2024).
_MERGE_LIMITS = ((0.15, None), (0.3, None), (None, 1.5), (None, 3.0))
_LOW_THRESHOLDS = (0.05, 0.15, 0.3, 0.5)
# Edges are paired over this many usual events, and over at least so many frames.
_EVENTS_IN_MARGIN = 4
_LEAST_MARGIN = 100


def candidates(typical: int, frame: float, methods: Collection[Method]) -> list[Rule]:
    """The rules for a class whose usual event has `typical` frames, each of `frame` seconds.

    Each place in the list means the same for every class, so that classes can share evidence.
    """

    def seconds(frames: int) -> float:
        return min(round(frames * frame, 6), LONGEST_FILTER)

    def odd_length(divisor: int) -> float:
        """A share of the usual event. A filter of odd length does not shift times."""
        return seconds(max(1, typical // divisor) | 1)

    # The length is for a user who switches the method with `postprocess=`.
    rules = [Rule(method="none", length=odd_length(2))]
    rules += [Rule(method="median", length=odd_length(divisor)) for divisor in (8, 4, 2, 1)]
    rules.append(Rule(method="maximum", length=odd_length(8)))
    for divisor, (difference, ratio) in itertools.product((8, 4, 2), _MERGE_LIMITS):
        length = seconds(2 * max(1, typical // divisor))
        rules.append(
            Rule(method="boxes", length=length, merge_difference=difference, merge_ratio=ratio)
        )
    for gap, low in itertools.product((0, typical // 4), _LOW_THRESHOLDS):
        rules.append(Rule(method="hysteresis", length=odd_length(4), low=low, gap=seconds(gap)))
    margin = seconds(max(_LEAST_MARGIN, _EVENTS_IN_MARGIN * typical))
    rules.append(Rule(method="edges", length=odd_length(2), margin=margin))
    return [rule for rule in rules if rule.method in methods]
