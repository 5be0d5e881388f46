"""Finding the sounds that are like a few marked ones."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from harken.archive.destination import STANDARD_STREAM, Destination
from harken.archive.jobs import Job, jobs_at_once, list_jobs
from harken.archive.options import OutputOptions
from harken.archive.run import Run
from harken.archive.summary import Summary
from harken.audio import Mono
from harken.errors import UsageError
from harken.events import Event
from harken.files import Location, Locations, as_paths
from harken.labels.contents import LabelOptions
from harken.parallel import one_blas_thread, usable_cores
from harken.search.examples import marks_by_class, read_examples, spelt_as_marked
from harken.search.finder import Finder
from harken.search.scoring import EVEN
from harken.settings import Fraction, Names

log = logging.getLogger(__name__)


class FindOptions(LabelOptions, OutputOptions):
    top: PositiveInt | None = None
    """List this many of each class, the surest over all recordings, however unsure they are."""

    threshold: Fraction | None = None
    """The least confidence to list. If left out it is 0.5, or 0 with top."""

    classes: Names | None = None
    """List only these classes. The other marks still show what these are not."""

    with_marks: bool = False
    """Also list the marks themselves, in recordings that are searched."""

    audio: Path | None = None
    """The folder of the marked recordings, if they are not beside their labels."""

    threads: PositiveInt | None = None
    """The number of processor cores to use. All, if left out."""


def find(
    paths: Locations, output: Location | None = None, *, like: Location, **options: Any
) -> Summary:
    """List the sounds that are like those marked in `like`, which is a label file or folder.

    The options are those of `harken find`. `output` and the summary are as for `detect`.
    """
    return run_finding(as_paths(paths), output, Path(like), FindOptions.of(options))


def run_finding(
    paths: Sequence[Path],
    output: Location | None,
    like: Path,
    options: FindOptions,
    keep_events: bool = True,
) -> Summary:
    if Path(STANDARD_STREAM) in paths:
        raise UsageError("find searches files, and not a pipe; save the audio first")
    destination = Destination.of(output, options)
    jobs = list_jobs(paths)
    destination.check(jobs)
    if destination.table and os.path.realpath(destination.table.path) == os.path.realpath(like):
        raise UsageError(f"{like}: holds the marks, and cannot also be the output")

    recordings = read_examples(like, LabelOptions(**options.keywords(LabelOptions)), options.audio)
    classes = _chosen_classes(options.classes, list(marks_by_class(recordings)), like)
    finder = Finder.learn(recordings, options.channel, options.salvage)
    if not options.with_marks:
        _mention_marks(finder, jobs)

    cores = options.threads or usable_cores()
    at_once = jobs_at_once(jobs, cores)
    source = _Search(finder, classes, options, cores // at_once)
    run = Run(jobs, source, destination, at_once, top=options.top, keep_events=keep_events)
    with one_blas_thread():
        return run.execute()


@dataclass(frozen=True)
class _Search:
    """A finder as a source of events for a run."""

    finder: Finder
    classes: Sequence[str]
    options: FindOptions
    threads: int
    name: str = "find"

    @property
    def fingerprint(self) -> str:
        choices = [self.classes, self._threshold, self.options.with_marks]
        return repr([self.finder.fingerprint, *choices])

    @property
    def highest_frequency(self) -> float:
        return self.finder.highest_frequency

    def events(self, mono: Mono) -> Iterator[Event]:
        if self.options.with_marks:
            marks = self.finder.marks_in(mono.name)
            yield from (mark for mark in marks if mark.label in self.classes)
        for found in self.finder.scan(mono, self._threshold, self.options.top, self.threads):
            if found.model.label in self.classes:
                yield from found.events()

    @property
    def _threshold(self) -> float:
        if self.options.threshold is not None:
            return self.options.threshold
        return 0 if self.options.top else EVEN


def _chosen_classes(names: Sequence[str] | None, marked: list[str], like: Path) -> list[str]:
    if names is None:
        return marked
    return sorted(spelt_as_marked(names, marked, like))


def _mention_marks(finder: Finder, jobs: Sequence[Job]) -> None:
    count = sum(len(finder.marks_in(job.path)) for job in jobs)
    if count:
        log.info("Not listing the %d marked in these recordings; `with_marks=True` does", count)
