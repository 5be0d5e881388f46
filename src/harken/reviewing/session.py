"""A review under way: what has been decided, and what to ask next."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harken.archive.jobs import Job
from harken.errors import UsageError
from harken.events import Event, Floats
from harken.labels.checked_set import CheckedSet, Decision, Mark
from harken.reviewing.candidates import Candidates
from harken.reviewing.learning import Learning
from harken.reviewing.orders import Order, spread_turns

_EVEN_ODDS = 0.5
# Decisions keep times to the microsecond.
_DECIMALS = 6
_SAME_TIME_SECONDS = 1e-5


@dataclass(frozen=True)
class Step:
    """Something that the user did, and can undo."""

    job: Job
    # None for a skip, which lasts only as long as the review runs.
    mark: Mark | None
    # The candidate that was in sight, unless that was one of an earlier run only.
    candidate: int | None


class Outcome(NamedTuple):
    """A step and its number. In a conflict, it is the step that another tab took first."""

    number: int
    step: Step
    is_conflict: bool = False


class Session:
    """Each decision is on the disk before anything here changes."""

    def __init__(
        self,
        candidates: Candidates,
        jobs: Sequence[Job],
        checked: CheckedSet,
        learning: Learning | None = None,
    ) -> None:
        self.candidates = candidates
        self.checked = checked
        self.learns = learning is not None
        self._learning = learning
        self._has_news = True  # Whether the learner lacks a decision.
        self._confidences: Floats = candidates.confidences
        self._spread = spread_turns(candidates.confidences, candidates.columns)

        self.marks: dict[Job, list[Mark]] = defaultdict(list)
        self.sound_counts: Counter[str] = Counter()
        self._steps: dict[int, Step] = {}
        self._numbers = itertools.count()
        self._answers: dict[int, int] = {}  # By candidate, the number of its decision or skip.
        self.decided = np.zeros(len(candidates), bool)
        self.right = np.zeros(len(candidates), bool)
        self._skipped = np.zeros(len(candidates), bool)
        self._settling_marks = np.zeros(len(candidates), np.int64)
        self._resume(jobs)

    @property
    def done(self) -> NDArray[np.bool_]:
        """Flags the candidates that were decided on, or that other marks answer."""
        return self.decided | (self._settling_marks > 0)

    @property
    def skipped(self) -> NDArray[np.bool_]:
        return self._skipped & ~self.done

    @property
    def can_undo(self) -> bool:
        return bool(self._steps)

    def in_play(self) -> NDArray[np.bool_]:
        """Flags the candidates that progress counts. Most of a learner's are background."""
        if self._learning is None:
            return np.ones(len(self.candidates), bool)
        return self.decided | (~self.done & (self.confidences() > _EVEN_ODDS))

    def confidences(self) -> Floats:
        """With a learner, they follow the decisions."""
        if self._learning and self._has_news:
            marks = [(step.job, step.mark) for step in self._steps.values() if step.mark]
            self._confidences = self._learning.confidences(marks)
            self._has_news = False
        return self._confidences

    def next_candidate(
        self, order: Order, only: str | None, after: int | None = None
    ) -> int | None:
        """The candidate to ask about, or the one that will follow `after`."""
        waiting = ~self.done & ~self._skipped
        if only is not None:
            waiting &= self.candidates.columns == self.candidates.column(only)
        if after is not None:
            waiting[after] = False
        if not waiting.any():
            return None
        confidences = self.confidences()
        if order == "learning" and self._learning:
            return self._learning.most_telling(np.flatnonzero(waiting))
        if order == "spread":
            turns = self._spread
        elif order == "least-sure":
            # A learner also lists what it takes for background, and is sure of that.
            turns = np.abs(confidences - _EVEN_ODDS) if self._learning else confidences
        else:
            turns = -confidences
        return int(np.where(waiting, turns, np.inf).argmin())

    def accept(self, index: int, sound: Event) -> Outcome:
        """Say that a candidate is this sound, whose class and edges may be other than its own."""
        proposed = self.candidates[index].event
        if sound.label != proposed.label:
            return self._decide(index, sound, "relabelled")
        return self._decide(index, replace(sound, band=proposed.band), "accepted")

    def reject(self, index: int) -> Outcome:
        return self._decide(index, self.candidates[index].event, "rejected")

    def skip(self, index: int) -> Outcome:
        job = self.candidates[index].job
        if index in self._answers:
            return self._earlier_answer(index)
        return self._take(Step(job, None, index))

    def add(self, index: int, sound: Event) -> Outcome:
        """Mark a missed sound in a candidate's recording."""
        job = self.candidates[index].job
        mark = Mark(job.path, _rounded(sound), "added")
        if mark in self.marks[job]:
            raise UsageError("That sound has been added already.")
        self.checked.add(mark)
        return self._take(Step(job, mark, index))

    def undo(self, own_steps: Sequence[int]) -> Step | None:
        """Take back the latest of a tab's own steps, or if none is left the latest of all."""
        standing = [number for number in own_steps if number in self._steps] or list(self._steps)
        return self._take_back(standing[-1]) if standing else None

    def unskip(self) -> None:
        for number, step in list(self._steps.items()):
            if step.mark is None:
                self._take_back(number)

    def _decide(self, index: int, event: Event, decision: Decision) -> Outcome:
        job, proposed = self.candidates[index]
        if self.decided[index]:
            return self._earlier_answer(index)
        proposed = replace(proposed, confidence=round(float(self._confidences[index]), 3))
        mark = Mark(job.path, _rounded(event), decision, _rounded(proposed))
        self.checked.add(mark)
        if self._skipped[index]:
            self._take_back(self._answers[index])
        return self._take(Step(job, mark, index))

    def _earlier_answer(self, index: int) -> Outcome:
        number = self._answers[index]
        return Outcome(number, self._steps[number], is_conflict=True)

    def _take(self, step: Step) -> Outcome:
        number = next(self._numbers)
        self._steps[number] = step
        self._apply(number, step, is_taken=True)
        return Outcome(number, step)

    def _take_back(self, number: int) -> Step:
        step = self._steps[number]
        if step.mark:
            self.checked.remove(step.mark)
        del self._steps[number]
        self._apply(number, step, is_taken=False)
        return step

    def _apply(self, number: int, step: Step, is_taken: bool) -> None:
        """Bring the counts up to date with a step that is taken, or taken back."""
        mark = step.mark
        if mark:
            self._count(step.job, mark, is_taken)
        if step.candidate is None or (mark and mark.decision == "added"):
            return
        if is_taken:
            self._answers[step.candidate] = number
        else:
            del self._answers[step.candidate]
        if mark is None:
            self._skipped[step.candidate] = is_taken
        else:
            self.decided[step.candidate] = is_taken
            self.right[step.candidate] = is_taken and mark.decision == "accepted"

    def _count(self, job: Job, mark: Mark, is_added: bool) -> None:
        change = 1 if is_added else -1
        self._settling_marks[self.candidates.settled_by(job, mark)] += change
        if mark.is_sound:
            self.sound_counts[mark.event.label] += change
        if is_added:
            self.marks[job].append(mark)
        else:
            self.marks[job].remove(mark)
        self._has_news = True

    def _resume(self, jobs: Sequence[Job]) -> None:
        """Take in the set's marks. Those of other recordings stay in it, and play no part."""
        by_path = {job.path.parent.resolve() / job.path.name: job for job in jobs}
        for mark in self.checked.marks:
            job = by_path.get(mark.path)
            if job is None:
                continue
            if mark.decision in ("given", "checked"):
                self._count(job, mark, is_added=True)  # Examples are not the user's to undo.
            else:
                index = self._index_of(job, mark.candidate) if mark.candidate else None
                self._take(Step(job, mark, index))

    def _index_of(self, job: Job, proposed: Event) -> int | None:
        """The candidate that an earlier run's decision was about, if it is one of this run's."""
        for index in self.candidates.within(job, proposed.onset, proposed.offset).tolist():
            event = self.candidates[index].event
            apart = max(abs(event.onset - proposed.onset), abs(event.offset - proposed.offset))
            if event.label == proposed.label and apart < _SAME_TIME_SECONDS:
                return index
        return None


def _rounded(event: Event) -> Event:
    return replace(
        event, onset=round(event.onset, _DECIMALS), offset=round(event.offset, _DECIMALS)
    )
