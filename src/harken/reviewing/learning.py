"""Learning from a review's decisions, where the candidates come from marked examples."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from harken.archive.jobs import Job
from harken.events import Floats, Integers
from harken.labels.checked_set import Mark
from harken.search.learner import Decision, Learner


class Learning:
    """A learner, of whose candidates the review has only those at the indices `kept`."""

    def __init__(self, learner: Learner, kept: Sequence[int]) -> None:
        self._learner = learner
        self._kept = np.array(kept)

    def confidences(self, marks: Iterable[tuple[Job, Mark]]) -> Floats:
        """Learn from all the marks so far, oldest first, and score the candidates again."""
        self._learner.update(_decisions(marks))
        return self._learner.confidences()[self._kept]

    def most_telling(self, waiting: Integers) -> int:
        """Which of these candidates there is most to learn from."""
        others = np.delete(np.arange(len(self._learner.candidates)), self._kept[waiting])
        chosen = self._learner.next(others.tolist())
        return int(waiting[0] if chosen is None else self._kept.searchsorted(chosen))


def _decisions(marks: Iterable[tuple[Job, Mark]]) -> Iterator[Decision]:
    for job, mark in marks:
        if mark.is_sound:
            yield job.path, mark.event, True
        if mark.candidate and mark.decision != "accepted":
            yield job.path, mark.candidate, False
