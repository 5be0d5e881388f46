"""Kernel ridge regression on descriptions: about 1 for a sound of the class, and 0 for others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from harken.events import Floats

# Two descriptions are alike by exp(-squared distance / this).
_KERNEL_WIDTH = 2.4
# The variance of a label's error: the larger, the less one example counts.
NOISE = 0.3
_UNKNOWN_NOISE = 2.0
_SELF_TRAINING_ROUNDS = 3
# An unknown sound counts as absent up to the first share of the marks' score, and as present from
# the second.
_PSEUDO_LABEL_RAMP = (0.25, 0.75)


@dataclass(frozen=True, eq=False)
class Examples:
    """Descriptions, each of shape (spans, features)."""

    marks: Floats
    # Proposals that lie on the marks, with edges as the search would have them.
    matches: Floats
    # Rejected spans, and the marks of other classes.
    refused: Floats
    # Proposals in audio that was checked, and in audio of which nothing is known.
    absent: Floats
    unknown: Floats


@dataclass(frozen=True, eq=False)
class Classifier:
    examples: Floats  # (examples, features)
    weights: Floats  # (examples,)
    # The inverse of the examples' covariance, from which follows how sure a score is.
    precision: Floats  # (examples, examples)
    threshold: float

    @classmethod
    def fit(cls, given: Examples) -> Self:
        present = len(given.marks) + len(given.matches)
        parts = [given.marks, given.matches, given.refused, given.absent, given.unknown]
        examples = np.concatenate(parts)
        unknown = slice(len(examples) - len(given.unknown), None)
        noise = np.full(len(examples), NOISE)
        noise[unknown] = _UNKNOWN_NOISE
        precision = np.linalg.inv(similarity(examples, examples) + np.diag(noise))

        # Unknown sounds start as absent. Those that score as the marks do then count as present.
        targets = np.zeros(len(examples))
        targets[:present] = 1
        for _ in range(_SELF_TRAINING_ROUNDS):
            left_out = targets - precision @ targets / np.diag(precision)
            usual = max(np.median(left_out[:present]), 0.05)
            targets[unknown] = np.interp(left_out[unknown] / usual, _PSEUDO_LABEL_RAMP, (0, 1))
        weights = (precision @ targets).astype(np.float32)
        return cls(examples, weights, precision.astype(np.float32), 0.3)

    def scores(self, descriptions: Floats) -> Floats:
        return similarity(descriptions, self.examples) @ self.weights


def similarity(first: Floats, second: Floats) -> Floats:
    """(first, second), from 0 to 1."""
    exponents = first @ (second.T * (2 / _KERNEL_WIDTH))
    exponents -= np.einsum("if,if->i", first, first)[:, None] / _KERNEL_WIDTH
    exponents -= np.einsum("if,if->i", second, second) / _KERNEL_WIDTH
    return np.exp(exponents, out=exponents)
