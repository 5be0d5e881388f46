"""Fitting a hysteresis rule's confidence to the chance that its event is right.

An event is right if at least half of it lies on labels of its class. The fit is a logistic
regression whose weights all classes share, and in which each class has a bias of its own.
"""

from collections.abc import Mapping

import numpy as np

from harken.events import Floats
from harken.metrics.changes import Flags
from harken.postprocess.hysteresis import sigmoid
from harken.postprocess.labelled import LabelledScores
from harken.postprocess.settings import Calibration, Rule

# With no events to learn from, the confidence is the peak score.
_PRIOR_WEIGHTS = np.array([0.0, 1.0, 0.0, 0.0])
# The inverse variance of the Gaussian prior on each weight, and on each class's bias.
_PRIOR_PRECISION = 1.0
_MOST_STEPS = 50
_TOLERANCE = 1e-4
_DECIMALS = 3


def calibrate(
    labelled: LabelledScores, rules: Mapping[str, Rule], clips: Flags | None = None
) -> dict[str, Rule]:
    """These hysteresis rules by class, each with a calibration that is fitted on the flagged clips.

    A class that has no labels gets the shared weights alone.
    """
    classes = labelled.corpus.classes
    examples = {}
    for label in filter(classes.__contains__, rules):
        events = labelled.whole_events(classes.index(label), rules[label])
        used = events.judged if clips is None else events.judged & clips[events.runs.clips]
        examples[label] = (events.evidence[used], events.right[used])

    all_evidence = np.concatenate([np.empty((0, 4)), *(each for each, _ in examples.values())])
    all_right = np.concatenate([np.empty(0, bool), *(right for _, right in examples.values())])
    shared = _PRIOR_WEIGHTS + _fit(all_evidence, all_right, all_evidence @ _PRIOR_WEIGHTS)

    calibrated = {}
    for label, rule in rules.items():
        weights = shared.copy()
        if label in examples:
            evidence, right = examples[label]
            weights[:1] += _fit(evidence[:, :1], right, evidence @ shared)
        bias, peak, mean, duration = weights.round(_DECIMALS).tolist()
        calibration = Calibration(bias=bias, peak=peak, mean=mean, duration=duration)
        calibrated[label] = rule.model_copy(update={"calibration": calibration})
    return calibrated


def _fit(inputs: Floats, targets: Flags, offsets: Floats) -> Floats:
    """The weights of a logistic regression whose logits are added to `offsets`, by Newton steps."""

    def loss(weights: Floats) -> float:
        logits = offsets + inputs @ weights
        cross_entropy = np.logaddexp(0, np.where(targets, -logits, logits)).sum()
        return float(cross_entropy + _PRIOR_PRECISION * (weights @ weights) / 2)

    weights = np.zeros(inputs.shape[1])
    for _ in range(_MOST_STEPS):
        chances = sigmoid(offsets + inputs @ weights)
        gradient = (chances - targets) @ inputs + _PRIOR_PRECISION * weights
        curvature = (inputs.T * chances * (1 - chances)) @ inputs
        step = np.linalg.solve(curvature + _PRIOR_PRECISION * np.eye(len(weights)), gradient)
        # Far from the best weights, a whole step can overshoot.
        current_loss = loss(weights)
        while np.abs(step).max() > _TOLERANCE and loss(weights - step) > current_loss:
            step /= 2
        weights = weights - step
        if np.abs(step).max() <= _TOLERANCE:
            break
    return weights
