"""Kernel ridge regression on descriptions: about 1 for a sound of the class, and 0 for others."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harken.events import Floats

# Two descriptions are alike by exp(-squared distance / this).
_KERNEL_WIDTH = 2.4
# The variance of an example's error: the larger, the less it counts.
NOISE = 0.3
_VARIED_NOISE = 0.6
_UNKNOWN_NOISE = 3.0

# Where the marks are less alike than this, self-training drifts, and gets one round.
_LOOSE = 0.45
_SELF_TRAINING_ROUNDS = 5
# An unknown sound counts as absent up to the first share of the marks' score, and as present from
# the second.
_PSEUDO_LABEL_RAMP = (0.2, 0.7)

# The threshold rises between these, as the marks are more alike between the next two.
_THRESHOLDS = (0.35, 0.47)
_LOOSE_TO_TIGHT = (0.6, 0.8)
_SINGLE_MARK_THRESHOLD = 0.3

# A sound is the twin of a mark if it is nearly as like one as the marks are like each other. The
# bounds keep a class of unlike sounds from taking in everything, and one of copies from nothing.
_TWIN_SHARE = 0.75
_TWIN_SIMILARITIES = (0.5, 0.6)
# Checked audio is doubted from this many proposals that are twins, for each mark.
_TWINS_PER_MARK = 4


@dataclass(frozen=True, eq=False)
class Examples:
    """Descriptions, each of shape (spans, features)."""

    marks: Floats
    # Proposals that lie on the marks, with edges as the search would have them.
    matches: Floats
    # The marks, made higher, lower, longer and shorter.
    varied: Floats
    # Rejected spans and the marks of other classes, and proposals that lie on them.
    refused: Floats
    # Other proposals: in audio that was checked, and in audio of which nothing is known.
    absent: Floats
    unknown: Floats

    def contradict_marks(self) -> bool:
        """Whether the audio that is said to be checked is full of sounds just like the marks."""
        alike = similarity(self.absent, self.marks).max(axis=1)
        twins = int(np.count_nonzero(alike >= twin_similarity(self.marks)))
        return twins >= _TWINS_PER_MARK * len(self.marks)

    def unchecked(self) -> Self:
        unknown = np.concatenate([self.absent, self.unknown])
        return replace(self, absent=self.absent[:0], unknown=unknown)


@dataclass(frozen=True, eq=False)
class Classifier:
    examples: Floats  # (examples, features)
    weights: Floats  # (examples,)
    # The inverse of the examples' covariance, from which follows how sure a score is.
    precision: Floats  # (examples, examples)
    threshold: float

    @classmethod
    def fit(cls, given: Examples) -> Self:
        kinds = [  # The descriptions, their target and their noise.
            (given.marks, 1.0, NOISE),
            (given.matches, 1.0, NOISE),
            (given.varied, 1.0, _VARIED_NOISE),
            (given.refused, 0.0, NOISE),
            (given.absent, 0.0, NOISE),
            (given.unknown, 0.0, _UNKNOWN_NOISE),
        ]
        examples = np.concatenate([rows for rows, _, _ in kinds])
        targets = np.concatenate([np.full(len(rows), target) for rows, target, _ in kinds])
        noise = np.concatenate([np.full(len(rows), noise) for rows, _, noise in kinds])
        precision = np.linalg.inv(similarity(examples, examples) + np.diag(noise))

        # Unknown sounds start as absent. Those that score as the marks do then count as present.
        marked = slice(len(given.marks) + len(given.matches))
        unknown = slice(len(examples) - len(given.unknown), None)
        is_loose = len(given.marks) > 1 and _mutual_similarity(given.marks) < _LOOSE
        for _ in range(1 if is_loose else _SELF_TRAINING_ROUNDS):
            # What each example would score, had it been left out.
            left_out = targets - precision @ targets / np.diag(precision)
            usual = max(np.median(left_out[marked]), 0.05)
            targets[unknown] = np.interp(left_out[unknown] / usual, _PSEUDO_LABEL_RAMP, (0, 1))

        weights = (precision @ targets).astype(np.float32)
        return cls(examples, weights, precision.astype(np.float32), _threshold(given.marks))

    def scores(self, descriptions: Floats) -> Floats:
        return similarity(descriptions, self.examples) @ self.weights


def similarity(first: Floats, second: Floats) -> Floats:
    """(first, second), from 0 to 1."""
    exponents = (first * (2 / _KERNEL_WIDTH)) @ second.T
    exponents -= np.vecdot(first, first)[:, None] / _KERNEL_WIDTH
    exponents -= np.vecdot(second, second) / _KERNEL_WIDTH
    return np.exp(exponents, out=exponents)


def twin_similarity(marks: Floats) -> float:
    """From what similarity to one of these marks a sound is plainly of their kind."""
    if len(marks) == 1:
        return _TWIN_SIMILARITIES[1]
    return float(np.clip(_TWIN_SHARE * _mutual_similarity(marks), *_TWIN_SIMILARITIES))


def _threshold(marks: Floats) -> float:
    if len(marks) == 1:
        return _SINGLE_MARK_THRESHOLD
    return float(np.interp(_mutual_similarity(marks), _LOOSE_TO_TIGHT, _THRESHOLDS))


def _mutual_similarity(marks: Floats) -> float:
    """How like its nearest fellow the median mark is."""
    among = similarity(marks, marks)
    np.fill_diagonal(among, 0)
    return float(np.median(among.max(axis=1)))
