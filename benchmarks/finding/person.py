"""A review in which the labels stand in for the person."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.finding.scores import HIT_OVERLAP
from harken.labels.checked_set import CheckedSet, Mark, marks_of
from harken.labels.sets import Recording
from harken.search.examples import read_examples
from harken.search.finder import Finder
from harken.search.learner import Decision, Learner
from harken.search.spans import overlaps, spans_of


class Review:
    def __init__(self, like: Path, recordings: Sequence[Recording]) -> None:
        self._examples = read_examples(like)
        self._truth = {recording.path: recording.events or () for recording in recordings}
        self._learner = Learner(Finder.learn(self._examples), list(self._truth))

    def in_own_order(self, count: int) -> list[Mark]:
        asked: list[int] = []
        marks: list[Mark] = []
        for _ in range(count):
            self._learner.update(decision for mark in marks for decision in _decisions(mark))
            index = self._learner.next(asked)
            if index is None:
                break
            asked.append(index)
            marks.append(self._answer(index))
        return marks

    def at_random(self, count: int, seed: int) -> list[Mark]:
        order = np.random.default_rng(seed).permutation(len(self._learner.candidates))
        return [self._answer(index) for index in order[:count]]

    def save(self, marks: Sequence[Mark], folder: Path) -> Path:
        with CheckedSet.open(folder) as checked:
            checked.add(*marks_of(self._examples), *marks)
        return folder

    def _answer(self, index: int) -> Mark:
        """Accept a hit and drag its edges to the label's, relabel another class, or reject."""
        path, candidate = self._learner.candidates[index]
        truth = self._truth[path]
        shares = overlaps(spans_of([candidate]), spans_of(truth))[0]
        near = [truth[place] for place in np.argsort(-shares) if shares[place] >= HIT_OVERLAP]
        same = [event for event in near if event.label == candidate.label]
        if same:
            return Mark(path, same[0], "accepted", candidate)
        if near:
            return Mark(path, near[0], "relabelled", candidate)
        return Mark(path, candidate, "rejected", candidate)


def _decisions(mark: Mark) -> list[Decision]:
    decisions = [(mark.path, mark.event, mark.is_sound)]
    if mark.candidate and mark.decision == "relabelled":
        decisions.append((mark.path, mark.candidate, False))
    return decisions
