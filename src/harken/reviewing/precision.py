"""How often a class's candidates were right."""

import math

# Standard deviations on each side of a normal distribution's mean that hold 95 % of it.
_Z = 1.96


def wilson_interval(right: int, checked: int) -> tuple[float, float]:
    """A 95 % interval for a share. Unlike the usual one, it also holds for a few, or all right."""
    if checked == 0:
        return 0.0, 1.0
    wrong = checked - right
    centre = (right + _Z**2 / 2) / (checked + _Z**2)
    half_width = _Z * math.sqrt(right * wrong / checked + _Z**2 / 4) / (checked + _Z**2)
    return max(0.0, centre - half_width), min(1.0, centre + half_width)
