"""A detector whose scores a test writes itself."""

from dataclasses import dataclass

import numpy as np

from harken.detection.detector import Detector
from harken.events import Scores
from harken.model.description import Description
from harken.model.timing import Timing
from harken.postprocess.settings import Postprocessing, Rule

RATE = 16_000
FRAME = 0.02


@dataclass(frozen=True)
class ScriptedRunner:
    description: Description
    by_class: dict
    fingerprint: str = "scripted"

    def scores(self, mono, classes, weak_mask):
        for _ in mono.at(RATE):
            pass
        values = np.stack([self.by_class[label] for label in classes], axis=1).astype(np.float32)
        times = np.arange(len(values) + 1) * round(FRAME * RATE) / RATE
        for first in range(0, len(values), 300):
            yield Scores(values[first : first + 300], times[first : first + 301], tuple(classes))

    def using(self, overlap, fast, threads):
        return self


def scripted_detector(by_class, rules=None, **description):
    """`by_class` has each class's score in frames of 20 ms, for a recording of the same length."""
    timing = Timing(sample_rate=RATE, window=10 * RATE, frame=round(FRAME * RATE), overlap=0)
    rules = rules or Postprocessing(default=Rule(method="none"))
    classes = tuple(by_class)
    description = Description(classes=classes, timing=timing, postprocessing=rules, **description)
    return Detector(ScriptedRunner(description, by_class), rules, classes, "scripted")


def plateaus(seconds, *events):
    """Scores that are 0, but for each onset, offset and score."""
    scores = np.zeros(round(seconds / FRAME))
    for onset, offset, score in events:
        scores[round(onset / FRAME) : round(offset / FRAME)] = score
    return scores


def wandering(seconds, seed):
    """Scores that rise and fall at random, and are often near 0."""
    noise = np.random.default_rng(seed).normal(size=round(seconds / FRAME))
    smooth = np.convolve(noise, np.hanning(21), mode="same")
    return 1 / (1 + np.exp(2 - smooth))
