"""Applying each class's rule to a stream of frames."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from harken.events import Floats, Scores
from harken.postprocess.filters import RankFilter
from harken.postprocess.settings import Rule


def clean(blocks: Iterable[Floats], rules: Sequence[Rule], frame: float) -> Iterator[Floats]:
    """The cleaned (frames, classes) blocks, each as soon as every class has settled it.

    `frame` is a frame's length in seconds.
    """
    columns_by_rule: dict[Rule, list[int]] = defaultdict(list)
    for column, rule in enumerate(rules):
        columns_by_rule[rule].append(column)
    # Classes that differ only in their thresholds are cleaned together.
    shared: dict[Rule, list[int]] = defaultdict(list)
    for rule, columns in columns_by_rule.items():
        shared[rule.model_copy(update={"threshold": 0})] += columns
    groups = [(columns, _cleaner(rule, frame)) for rule, columns in shared.items()]
    waiting: list[Floats] = [np.empty((0, len(columns)), np.float32) for columns, _ in groups]

    def advance(block: Floats, last: bool) -> Iterator[Floats]:
        for index, (columns, cleaner) in enumerate(groups):
            waiting[index] = np.concatenate([waiting[index], cleaner.feed(block[:, columns], last)])
        if ready := min(len(frames) for frames in waiting):
            cleaned = np.empty((ready, len(rules)), waiting[0].dtype)
            for index, (columns, _) in enumerate(groups):
                cleaned[:, columns], waiting[index] = waiting[index][:ready], waiting[index][ready:]
            yield cleaned

    for block in blocks:
        yield from advance(block, last=False)
    yield from advance(np.empty((0, len(rules)), np.float32), last=True)


def cleaned(scores: Scores, rules: Sequence[Rule]) -> Scores:
    """The same for a whole recording's scores."""
    frame = float(scores.times[1] - scores.times[0])
    return Scores(
        np.concatenate(list(clean([scores.values], rules, frame))), scores.times, scores.classes
    )


class _Cleaner(Protocol):
    def feed(self, frames: Floats, last: bool) -> Floats: ...


def _cleaner(rule: Rule, frame: float) -> _Cleaner:
    if rule.method == "boxes":
        from harken.postprocess.boxes import Boxes  # Numba takes a third of a second to load.

        ratio = rule.merge_ratio or (None if rule.merge_difference else 2.0)
        half, longest = (
            max(1, round(seconds / frame)) for seconds in (rule.length / 2, rule.longest)
        )
        return Boxes(half, rule.merge_difference, ratio, longest)
    length = 1 if rule.method == "none" else max(1, round(rule.length / frame))
    return RankFilter(length, maximum=rule.method == "maximum")
