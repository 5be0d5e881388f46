"""Applying each class's rule to a stream of frames."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from harken.errors import UsageError
from harken.events import Floats, Scores
from harken.postprocess.edges import NO_EDGE_SCORES, EdgePairing
from harken.postprocess.filters import RankFilter
from harken.postprocess.hysteresis import Hysteresis
from harken.postprocess.settings import Calibration, Rule

# For boxes whose rule gives neither limit on a gap's depth.
_USUAL_MERGE_RATIO = 2.0


def clean(blocks: Iterable[Floats], rules: Sequence[Rule], frame: float) -> Iterator[Floats]:
    """The cleaned (frames, classes) blocks, each as soon as every class has settled it.

    The blocks come as `Scores.layers`, and `frame` is a frame's length in seconds.
    """
    groups = []
    for rule, columns in _shared(tuple(rules)).items():
        calibrations = [rules[column].calibration for column in columns]
        groups.append(_Group(columns, _steps(rule, calibrations, frame), rule.method == "edges"))

    def advance(block: Floats, last: bool) -> Iterator[Floats]:
        for group in groups:
            group.feed(block, last)
        ready = min(len(group.settled) for group in groups)
        if ready:
            values = np.empty((ready, len(rules)), groups[0].settled.dtype)
            for group in groups:
                values[:, group.columns] = group.take(ready)
            yield values

    for block in blocks:
        yield from advance(block, last=False)
    yield from advance(np.empty((0, 3, len(rules)), np.float32), last=True)


def cleaned(scores: Scores, rules: Sequence[Rule]) -> Scores:
    """The same for a whole recording's scores."""
    frame = float(scores.times[1] - scores.times[0])
    values = np.concatenate(list(clean([scores.layers], rules, frame)))
    return Scores(values, scores.times, scores.classes)


class _Step(Protocol):
    def feed(self, frames: Floats, last: bool) -> Floats:
        """Take the next (frames, classes), and return those that are settled."""


class _Group:
    """Classes that are cleaned together, and their frames that wait for the other classes."""

    def __init__(self, columns: list[int], steps: list[_Step], reads_edges: bool) -> None:
        self.columns = columns
        self.settled: Floats = np.empty((0, len(columns)), np.float32)
        self._steps = steps
        self._reads_edges = reads_edges

    def feed(self, block: Floats, last: bool) -> None:
        if not self._reads_edges:
            frames = block[:, 0, self.columns]
        elif block.shape[1] == 3:
            frames = block[:, :, self.columns]
        else:
            raise UsageError(NO_EDGE_SCORES)
        for step in self._steps:
            frames = step.feed(frames, last)
        self.settled = np.concatenate([self.settled, frames])

    def take(self, count: int) -> Floats:
        taken = self.settled[:count]
        self.settled = self.settled[count:]
        return taken


@functools.lru_cache(maxsize=16)
def _shared(rules: tuple[Rule, ...]) -> dict[Rule, list[int]]:
    """The columns of each rule, apart from thresholds and calibrations. Each group costs time."""
    # Copying a rule is slow, and there may be thousands of columns with a few rules.
    aside = {"threshold": 0, "calibration": None}
    common = {rule: rule.model_copy(update=aside) for rule in set(rules)}
    columns: dict[Rule, list[int]] = defaultdict(list)
    for column, rule in enumerate(rules):
        columns[common[rule]].append(column)
    return columns


def _steps(rule: Rule, calibrations: Sequence[Calibration | None], frame: float) -> list[_Step]:
    def frames(seconds: float) -> int:
        return max(1, round(seconds / frame))

    if rule.method == "none":
        return []
    if rule.method == "edges":
        return [EdgePairing(frames(rule.margin))]
    if rule.method == "boxes":
        from harken.postprocess.boxes import Boxes  # Numba takes a third of a second to load.

        ratio = rule.merge_ratio
        if ratio is None and rule.merge_difference is None:
            ratio = _USUAL_MERGE_RATIO
        return [Boxes(frames(rule.length / 2), rule.merge_difference, ratio, frames(rule.longest))]
    steps: list[_Step] = [RankFilter(frames(rule.length), maximum=rule.method == "maximum")]
    if rule.method == "hysteresis":
        gap = round(rule.gap / frame)
        steps.append(Hysteresis(rule.low, gap, frames(rule.longest), calibrations, frame))
    return steps
