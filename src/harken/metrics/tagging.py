"""Scoring against weak labels, which say what is in a clip and not when."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from harken.errors import LabelError
from harken.events import Floats
from harken.metrics.bootstrap import FEWEST_EVENTS, Interval
from harken.metrics.changes import Flags
from harken.metrics.result import HEADLINES, Evaluation, Figures, WrongClip, mean_of_classes

# In a confusion matrix: the label of a clip that holds no class, and the answer without detections.
NOTHING = "(nothing)"
_NORMAL_95 = 1.96


@dataclass(frozen=True)
class TaggedClip:
    """What a clip is said to hold, and what a system made of it. The arrays are (classes,)."""

    name: str
    tags: Collection[str]
    # The classes that were looked for, or None for all of them.
    annotated: Collection[str] | None
    # The confidence of each class's surest detection, or minus infinity.
    detected: Floats
    # Each class's highest score, detected or not, by which clips are ranked.
    peaks: Floats

    def is_known(self, label: str) -> bool:
        return self.annotated is None or label in self.annotated or label in self.tags

    @property
    def label(self) -> str:
        """What it is said to hold, spelt as a folder of such clips is."""
        if self.tags:
            return ",".join(sorted(self.tags))
        if self.annotated is None:
            return NOTHING
        return ",".join(f"-{label}" for label in sorted(self.annotated))


def evaluate_tags(clips: Sequence[TaggedClip], classes: Sequence[str]) -> Evaluation:
    """A clip is right if its surest detection has one of its tags, or if it has neither."""
    clips = [clip for clip in clips if any(clip.is_known(label) for label in classes)]
    if not clips:
        raise LabelError("the reference says nothing about these classes")
    tagged = np.array([[label in clip.tags for label in classes] for clip in clips])
    known = np.array([[clip.is_known(label) for label in classes] for clip in clips])
    # (clips, classes). A detection of a class that was not looked for counts neither way.
    detected = np.where(known, [clip.detected for clip in clips], -np.inf)
    peaks = np.array([clip.peaks for clip in clips])

    per_class = {}
    for column, label in enumerate(classes):
        rows = known[:, column]
        if tagged[:, column].any():
            found = detected[rows, column] > -np.inf
            per_class[label] = _class_figures(tagged[rows, column], found, peaks[rows, column])

    answers: dict[str, Counter[str]] = defaultdict(Counter)
    wrong = []
    for clip, confidences in zip(clips, detected, strict=True):
        confidence = float(confidences.max())
        answer = classes[confidences.argmax()] if confidence > -np.inf else None
        answers[clip.label][answer or NOTHING] += 1
        if answer is None and clip.tags:
            wrong.append(WrongClip(clip.name, clip.label, None, None))
        elif answer is not None and answer not in clip.tags:
            wrong.append(WrongClip(clip.name, clip.label, answer, confidence))

    right = len(clips) - len(wrong)
    figures: Figures = dict.fromkeys(HEADLINES)
    figures["clip_accuracy"] = right / len(clips)
    for name in ("clip_precision", "clip_recall", "clip_f1"):
        figures[name] = mean_of_classes(per_class, name)
    figures["clip_mean_average_precision"] = mean_of_classes(per_class, "clip_average_precision")
    return Evaluation(
        figures=figures,
        intervals={"clip_accuracy": _wilson_interval(right, len(clips))},
        per_class=per_class,
        protocol={"weakly_labelled_clips": len(clips)},
        confusion={label: dict(answers[label].most_common()) for label in sorted(answers)},
        wrong_files=tuple(wrong),
    )


def average_precision(positive: Flags, scores: Floats) -> float:
    """The mean of the precision at each positive's score. Equal scores switch on together."""
    lowest_first = np.sort(scores)
    positives = np.sort(scores[positive])
    active = len(scores) - np.searchsorted(lowest_first, positives)
    hits = len(positives) - np.searchsorted(positives, positives)
    return float(np.mean(hits / active))


def _class_figures(tagged: Flags, found: Flags, peaks: Floats) -> Figures:
    clips = int(tagged.sum())
    hits = int((tagged & found).sum())
    detections = int(found.sum())
    return {
        "clips": clips,
        "clip_hits": hits,
        "clip_misses": clips - hits,
        "clip_false_alarms": detections - hits,
        "clip_precision": hits / detections if detections else None,
        "clip_recall": hits / clips,
        "clip_f1": 2 * hits / (clips + detections),
        "clip_average_precision": average_precision(tagged, peaks),
    }


def _wilson_interval(right: int, total: int) -> Interval | None:
    """The 95 % interval of a share (Wilson, 1927), which has a width even if all are right."""
    if total < FEWEST_EVENTS:
        return None
    square = _NORMAL_95**2
    middle = (right + square / 2) / (total + square)
    spread = _NORMAL_95 * math.sqrt(right * (total - right) / total + square / 4) / (total + square)
    return max(0.0, middle - spread), min(1.0, middle + spread)
