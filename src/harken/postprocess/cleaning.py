"""Applying each class's rule to a stream of frames."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from harken.events import Floats
from harken.postprocess.filters import RankFilter
from harken.postprocess.settings import Rule


def clean(blocks: Iterable[Floats], rules: Sequence[Rule], frame: float) -> Iterator[Floats]:
    """The cleaned (frames, classes) blocks, each as soon as every class has settled it.

    `frame` is a frame's length in seconds.
    """
    columns_by_rule: dict[Rule, list[int]] = defaultdict(list)
    for column, rule in enumerate(rules):
        columns_by_rule[rule.model_copy(update={"threshold": 0})].append(column)
    groups = [(columns, _cleaner(rule, frame)) for rule, columns in columns_by_rule.items()]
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


def _cleaner(rule: Rule, frame: float) -> RankFilter:
    length = 1 if rule.method == "none" else max(1, round(rule.length / frame))
    return RankFilter(length, maximum=rule.method == "maximum")
