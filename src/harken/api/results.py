"""Events for recordings, from stored results or from a model, for the commands that use them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pydantic import PositiveFloat

from harken.api.detectors import open_for_jobs
from harken.archive.failures import Failures
from harken.archive.jobs import Job, list_jobs
from harken.archive.options import OutputOptions
from harken.archive.progress import ProgressBar
from harken.archive.reading import read_results
from harken.archive.sources import ModelSource
from harken.archive.threads import run_on_threads
from harken.archive.worker import Worker
from harken.detection.detector import Detector
from harken.detection.options import AudioOptions, DetectorOptions
from harken.errors import UsageError, suggestion
from harken.events import Event, in_time_order
from harken.files import Location, Locations
from harken.labels.classes import match_classes
from harken.labels.contents import DetectionOptions
from harken.model.registry import DEFAULT_MODEL
from harken.postprocess.cutting import join_events

log = logging.getLogger(__name__)


class ResultOptions(DetectorOptions):
    """Where events come from, and which of them count."""

    events: Path | None = None
    """A file or folder of results or labels, to use in place of detecting."""

    label_column: str | None = None
    """The column of the events that holds the class, where several could."""

    point_width: PositiveFloat | None = None
    """Seconds to give an event that has no length."""

    progress: bool = False
    """Show a progress bar even where there is no terminal, as in a notebook."""


@dataclass(frozen=True)
class Result:
    job: Job
    # In order of onset.
    events: list[Event]
    # The recording's length, if it was decoded.
    seconds: float | None = None


class Results:
    """The result of each recording in turn. One that cannot be read is logged and left out."""

    def __init__(
        self, paths: Locations, model: Location | Detector | None, options: ResultOptions
    ) -> None:
        if options.events and model is not None:
            raise UsageError("give `events=` or `model=`, and not both")
        self.jobs = list_jobs(paths)
        self._options = options
        self.failed = Failures()
        self._stored: dict[Job, list[Event]] | None = None
        if options.events:
            reading = DetectionOptions(
                label_column=options.label_column, point_width=options.point_width
            )
            self._stored = read_results(options.events, self.jobs, reading)
            self.classes = self._stored_classes(self._stored)
            self.source_name = options.events.name
        else:
            opened = open_for_jobs(model or DEFAULT_MODEL, options, self.jobs)
            self._detector, self._at_once = opened
            self.classes = self._detector.classes
            self.source_name = self._detector.name

    def __iter__(self) -> Iterator[Result]:
        return self.of(self.jobs)

    def of(self, jobs: Sequence[Job]) -> Iterator[Result]:
        """The results of some of the recordings."""
        stored = self._stored
        if stored is None:
            return self._detected(jobs)
        return (Result(job, self._chosen(stored[job])) for job in jobs if job in stored)

    def _detected(self, jobs: Sequence[Job]) -> Iterator[Result]:
        reading = OutputOptions(**self._options.keywords(AudioOptions))
        worker = Worker(ModelSource(self._detector), reading)
        with (
            ProgressBar(jobs, self._options.progress) as bar,
            closing(run_on_threads(worker, jobs, self._at_once, bar)) as outcomes,
        ):
            for outcome in outcomes:
                if outcome.error:
                    self.failed.note(outcome.job, outcome.error)
                if outcome.detected:
                    yield Result(outcome.job, list(outcome.detected.ended()), outcome.seconds)

    def _stored_classes(self, stored: dict[Job, list[Event]]) -> tuple[str, ...]:
        options = self._options
        present = sorted({event.label for events in stored.values() for event in events})
        wanted = _respelt(options.classes, present) if options.classes else present
        excluded = _respelt(options.exclude or (), present)
        return tuple(label for label in wanted if label not in excluded)

    def _chosen(self, events: Sequence[Event]) -> list[Event]:
        """Stored events, narrowed as a detector would narrow its own."""
        options = self._options
        kept = [event for event in events if event.label in self.classes]
        if options.threshold is not None:
            kept = [event for event in kept if event.confidence >= options.threshold]
        joined = join_events(in_time_order(kept), options.merge_gap or 0, options.min_duration or 0)
        return in_time_order(joined)


def _respelt(labels: Sequence[str], present: Sequence[str]) -> list[str]:
    """The names as the events spell them. A class may well have no event, so that only warns."""
    matches = match_classes(labels, present)
    for label in labels:
        if label not in matches:
            log.warning("No event is of the class %r%s", label, suggestion(label, present))
    return list(dict.fromkeys(matches.get(label, label) for label in labels))
