"""The candidates of a review, and which of them a mark or a stretch touches."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from harken.archive.jobs import Job
from harken.errors import UsageError
from harken.events import Event, Integers
from harken.labels.checked_set import Mark

# A candidate needs no decision if this share of it lies on a marked sound of its class,
_ON_A_SOUND = 0.5
# or this share where the class is known to be absent.
_IN_A_CHECKED_SPAN = 0.9


class Candidate(NamedTuple):
    job: Job
    event: Event


class Candidates:
    """A fixed list. Each candidate is known by its index."""

    def __init__(self, listed: Sequence[Candidate], classes: Iterable[str]) -> None:
        self._listed = listed
        events = [candidate.event for candidate in listed]
        self.classes = list(dict.fromkeys([*classes, *(event.label for event in events)]))
        self._columns = {label: column for column, label in enumerate(self.classes)}
        self.columns = np.array([self._columns[event.label] for event in events], np.int64)
        self.confidences = np.array([event.confidence for event in events], np.float64)
        self._onsets = np.array([event.onset for event in events], np.float64)
        self._offsets = np.array([event.offset for event in events], np.float64)
        by_job: dict[Job, list[int]] = {}
        for index, candidate in enumerate(listed):
            by_job.setdefault(candidate.job, []).append(index)
        self._by_job: Mapping[Job, Integers] = {job: np.array(each) for job, each in by_job.items()}

    def __len__(self) -> int:
        return len(self._listed)

    def __getitem__(self, index: int) -> Candidate:
        if index >= len(self):
            raise UsageError(f"there is no candidate {index}")
        return self._listed[index]

    def column(self, label: str) -> int:
        """A class's place in `classes`, or -1."""
        return self._columns.get(label, -1)

    def within(self, job: Job, start: float, end: float) -> Integers:
        """Those that reach into a stretch of a recording."""
        own = self._by_job.get(job, np.zeros(0, np.int64))
        return own[(self._offsets[own] > start) & (self._onsets[own] < end)]

    def settled_by(self, job: Job, mark: Mark) -> Integers:
        """Those that a mark answers, though it may have been made for another candidate."""
        settled = [np.zeros(0, np.int64)]
        if mark.is_sound:
            sound = mark.event
            settled.append(self._covered(job, sound.onset, sound.offset, sound.label, _ON_A_SOUND))
        span = mark.checked
        if span:
            settled.append(self._covered(job, span.start, span.end, span.label, _IN_A_CHECKED_SPAN))
        return np.concatenate(settled)

    def _covered(
        self, job: Job, start: float, end: float, label: str | None, share: float
    ) -> Integers:
        near = self.within(job, start, end)
        if label is not None:
            near = near[self.columns[near] == self.column(label)]
        onsets = self._onsets[near]
        offsets = self._offsets[near]
        overlaps = np.minimum(offsets, end) - np.maximum(onsets, start)
        return near[overlaps >= share * (offsets - onsets)]
