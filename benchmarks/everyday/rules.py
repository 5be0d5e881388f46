"""The models' post-processing rules, with confidences that are fitted to real recordings."""

from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.everyday.recordings import Recording
from benchmarks.everyday.sources import RATE
from harken import Detector, Event
from harken.postprocess.hysteresis import sigmoid
from harken.postprocess.labelled import LabelledScores
from harken.postprocess.settings import Calibration, Postprocessing, Rule

# A `Calibration` has this many weights.
_TERMS = 4
# The inverse variances of the priors. A class has few events, so its own bias is held near 0.
_GAP_PRECISION = 0.3
_CLASS_PRECISION = 1.0
_NEWTON_STEPS = 20


def fitted_rules(
    detector: Detector, postprocessing: Postprocessing, recordings: Sequence[Recording]
) -> dict[str, Rule]:
    """Each class's rule, calibrated anew. A row is right if its recording allows its class."""
    unfiltered = detector.unfiltered()
    # A class with no label anywhere would be left out, and its wrong rows with it.
    scores = {"silence": unfiltered.score(np.zeros(RATE), RATE)}
    reference = {"silence": [Event(label, 0, 1) for label in detector.classes]}
    for number, recording in enumerate(recordings):
        name = str(number)
        scores[name] = unfiltered.score(recording.samples, RATE)
        seconds = float(scores[name].times[-1])
        reference[name] = [Event(label, 0, seconds) for label in sorted(recording.allowed)]
    rules = {label: postprocessing.rule(label) for label in detector.classes}
    return calibrated(LabelledScores(reference, scores), rules)


def calibrated(labelled: LabelledScores, rules: Mapping[str, Rule]) -> dict[str, Rule]:
    """One logistic regression, with a bias for each class and the other weights for each gap.

    A long event is good evidence of rain, and says little about a cough.
    """
    gaps = sorted({rule.gap for rule in rules.values()})
    inputs = []
    targets = []
    weights = []
    for number, (label, rule) in enumerate(rules.items()):
        events = labelled.whole_events(labelled.corpus.classes.index(label), rule)
        of_gap = np.kron(np.eye(len(gaps))[gaps.index(rule.gap)], events.evidence)
        of_class = np.tile(np.eye(len(rules))[number], (len(of_gap), 1))
        inputs.append(np.hstack([of_gap, of_class]))
        targets.append(events.right)
        # Twenty barks of one dog are not twenty tests, but each wrong row is one more to read.
        clips = events.runs.clips
        weights.append(np.where(events.right, np.bincount(clips)[clips] ** -0.5, 1))
    precisions = np.repeat([_GAP_PRECISION, _CLASS_PRECISION], [_TERMS * len(gaps), len(rules)])
    fitted = _fit(np.vstack(inputs), np.hstack(targets), np.hstack(weights), precisions)

    by_gap = fitted[: -len(rules)].reshape(-1, _TERMS)
    result = {}
    for (label, rule), own_bias in zip(rules.items(), fitted[-len(rules) :], strict=True):
        terms = by_gap[gaps.index(rule.gap)] + [own_bias, 0, 0, 0]
        bias, peak, mean, duration = terms.round(2).tolist()
        calibration = Calibration(bias=bias, peak=peak, mean=mean, duration=duration)
        result[label] = rule.model_copy(update={"calibration": calibration})
    return result


def _fit(
    inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, precisions: np.ndarray
) -> np.ndarray:
    """Newton's method, with a weight for each event and a Gaussian prior on each coefficient."""
    coefficients = np.zeros(inputs.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = sigmoid(inputs @ coefficients)
        gradient = (weights * (chances - targets)) @ inputs + precisions * coefficients
        curvature = (inputs.T * weights * chances * (1 - chances)) @ inputs + np.diag(precisions)
        coefficients -= np.linalg.solve(curvature, gradient)
    return coefficients


def as_toml(rules: Mapping[str, Rule]) -> str:
    """A recipe's table of rules, with a line for each class."""
    lines = ["[postprocessing.classes]"]
    for label, rule in rules.items():
        lines.append(f"{label} = {_inline(rule.model_dump(exclude_defaults=True))}")
    return "\n".join(lines)


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_inline(each)}" for key, each in value.items()) + " }"
    return f'"{value}"' if isinstance(value, str) else f"{value:g}"
