"""A whole run: from jobs and a source of events to written results."""

import logging
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from harken.archive.destination import Destination
from harken.archive.jobs import Job
from harken.archive.progress import ProgressBar
from harken.archive.results import ResultFolder
from harken.archive.sources import Source
from harken.archive.summary import Summary
from harken.archive.surest import Surest
from harken.archive.threads import run_on_threads
from harken.archive.worker import Outcome, Worker
from harken.errors import OutputError, some_of
from harken.events import Event, Events
from harken.labels.detected import Detected

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    jobs: Sequence[Job]
    source: Source
    destination: Destination
    # How many recordings are worked on at once. On Ray, the cores of a local cluster.
    threads: int | None = 1
    # A cluster's address, or "local".
    ray: str | None = None
    scores: ResultFolder | None = None
    # Keep only the surest events of each class, over all recordings.
    top: int | None = None
    # Hold the events for `Summary.events`. Without that, memory does not grow with them.
    keep_events: bool = True

    def execute(self) -> Summary:
        """Do every job. A recording that fails is logged and left out."""
        for folder in (self.destination.folder, self.scores):
            if folder:
                folder.remove_drafts(self.jobs)
        summary = Summary()
        with ProgressBar(self.jobs, self.destination.options.progress) as bar:
            stdout = sys.stdout  # As the progress bar has left it, and before Ray diverts it.
            with closing(self._outcomes(bar)) as outcomes:
                self.destination.write_together(self._tallied(outcomes, summary), stdout)
        if summary.done:
            self.destination.write_labelling_config(self.source.classes)
        undated = [name for name, start in summary.starts.items() if start is None]
        if undated:
            log.warning(
                "No start time is known for %s; `clock_pattern=` reads other kinds of name",
                some_of(undated),
            )
        return summary

    def _outcomes(self, bar: ProgressBar) -> Generator[Outcome]:
        destination = self.destination
        worker = Worker(self.source, destination.options, destination.format, scores=self.scores)
        folder = destination.folder
        if folder and self.keep_events and not folder.holds_whole_events:
            worker = replace(worker, returns_events=True)
        if self.top is None:
            yield from self._work(replace(worker, results=folder), bar)
            return
        # Which events are kept is known only at the end, so nothing is stored or skipped before.
        for outcome in _keep_surest(self._work(worker, bar), self.top):
            yield self._stored(outcome, worker)

    def _work(self, worker: Worker, bar: ProgressBar) -> Generator[Outcome]:
        if self.ray:
            from harken.archive.cluster import run_on_ray

            return bar.finishing(run_on_ray(worker, self.jobs, self.ray, self.threads))
        return run_on_threads(worker, self.jobs, self.threads or 1, bar)

    def _stored(self, outcome: Outcome, worker: Worker) -> Outcome:
        folder = self.destination.folder
        if folder is None or outcome.detected is None:
            return outcome
        try:
            worker.store(outcome.detected, folder.output(outcome.job))
        except OutputError as error:
            return Outcome(outcome.job, error=str(error))
        return outcome

    def _tallied(self, outcomes: Iterable[Outcome], summary: Summary) -> Iterator[Detected]:
        """Count each outcome, and pass on its events."""
        for outcome in outcomes:
            summary.count(outcome)
            if outcome.error:
                continue
            if self.destination.options.wants_clock:
                summary.starts[outcome.job.name] = outcome.start
            if outcome.detected is None:
                assert self.destination.folder
                summary.keep_stored(outcome.job, self.destination.folder)
            elif self.keep_events:
                events = Events(outcome.detected.ended())
                summary.keep(outcome.job.name, events)
                yield replace(outcome.detected, events=events)
            else:
                yield outcome.detected


def _keep_surest(outcomes: Iterable[Outcome], count: int) -> Iterator[Outcome]:
    """The same outcomes, with only the `count` surest events of each class among them."""
    surest = Surest(count)
    emptied = []
    for outcome in outcomes:
        if outcome.detected:
            surest.add(outcome.job, outcome.detected.ended())
        emptied.append(_with_events(outcome, ()))
    kept = surest.by_recording()
    return (_with_events(outcome, kept.get(outcome.job, ())) for outcome in emptied)


def _with_events(outcome: Outcome, events: Sequence[Event]) -> Outcome:
    if outcome.detected is None:
        return outcome
    return replace(outcome, detected=replace(outcome.detected, events=events))
