"""A progress bar over many recordings."""

import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Self

from harken.archive.jobs import Job
from harken.archive.worker import Outcome
from harken.audio import stated_duration
from harken.terminal import progress_bar

# Less audio than this is done before a bar could be read.
_FEWEST_BYTES = 1_000_000


class ProgressBar:
    """Weighs recordings by their bytes, as opening thousands to ask their lengths takes long."""

    def __init__(self, jobs: Sequence[Job], forced: bool) -> None:
        self._bar = None
        if not (forced or sys.stderr.isatty()):
            return
        self._sizes = {job: job.size for job in jobs}
        total = sum(self._sizes.values())
        if total < _FEWEST_BYTES and not forced:
            return
        self._lengths: dict[Job, float] = {}
        self._shares: dict[Job, float] = {}
        self._finished = 0
        self._bar = progress_bar(counted="{task.percentage:.0f}%", forced=forced)
        self._task = self._bar.add_task(self._title(), total=total)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, job: Job, seconds: float) -> None:
        if not self._bar:
            return
        if job not in self._lengths:
            self._lengths[job] = stated_duration(job.path)
        if self._lengths[job]:
            self._reach(job, min(1.0, seconds / self._lengths[job]))

    def finishing(self, outcomes: Generator[Outcome]) -> Generator[Outcome]:
        """The same outcomes, each counted as a finished recording."""
        with closing(outcomes):
            for outcome in outcomes:
                self.finish(outcome.job)
                yield outcome

    def finish(self, job: Job) -> None:
        if self._bar:
            self._finished += 1
            self._reach(job, 1.0)

    def _reach(self, job: Job, share: float) -> None:
        assert self._bar
        gained = share - self._shares.get(job, 0.0)
        self._shares[job] = share
        self._bar.update(self._task, advance=gained * self._sizes[job], description=self._title())

    def _title(self) -> str:
        return f"{self._finished} of {len(self._sizes)} recordings"
