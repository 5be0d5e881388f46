"""Cutting each event out as an audio file."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from harken.api.results import Result, ResultOptions, Results
from harken.archive.failures import Failures
from harken.archive.jobs import Job
from harken.archive.progress import ProgressBar
from harken.archive.surest import Surest
from harken.audio import Excerpt, Samples, read_excerpts
from harken.audio.clock import ClockOptions, start_time
from harken.audio.pcm.writing import write_wav
from harken.detection.detector import Detector
from harken.errors import AudioError, OutputError
from harken.events import Event
from harken.files import Location, Locations
from harken.outputs import locked
from harken.reporting.clip_folder import ClipFolder

log = logging.getLogger(__name__)


class ClipOptions(ResultOptions, ClockOptions):
    pad: NonNegativeFloat = 0.25
    """Seconds to keep before and after each event."""

    top: PositiveInt | None = None
    """Cut only this many events of each class: those with the highest confidence."""

    clock: bool = False
    """Add each event's time by the clock to its name."""

    overwrite: bool = False
    """Also replace files that harken did not write, or that have been changed since."""


@dataclass(frozen=True)
class Clip:
    path: Path
    recording: Path
    # Timed in the recording.
    event: Event


@dataclass(repr=False)
class Clips:
    """The files that were written."""

    written: list[Clip] = field(default_factory=list)
    # Why each recording that failed did so.
    failed: dict[Path, str] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Clip]:
        return iter(self.written)

    def __len__(self) -> int:
        return len(self.written)

    def __str__(self) -> str:
        counts = Counter(clip.event.label for clip in self.written)
        clips = "1 clip" if len(self) == 1 else f"{len(self)} clips"
        classes = "1 class" if len(counts) == 1 else f"{len(counts)} classes"
        return f"{clips} of {classes}"

    def __repr__(self) -> str:
        return f"<Clips: {self}>"


def clips(
    paths: Locations, output: Location, *, model: Location | Detector | None = None, **options: Any
) -> Clips:
    """Write each event as a WAV file, in a folder for its class.

    The options are those of `harken clips`.
    """
    return run_clips(paths, output, model, ClipOptions.of(options))


def run_clips(
    paths: Locations, output: Location, model: Location | Detector | None, options: ClipOptions
) -> Clips:
    folder = ClipFolder(Path(output), options.overwrite)
    if folder.path.exists() and not folder.path.is_dir():
        raise OutputError(f"{folder.path}: is a file; clips need a folder")
    results = Results(paths, model, options)
    done = Clips(failed=results.failed)
    with locked(folder.path):
        folder.check_classes(results.classes)
        earlier = folder.earlier_clips()
        for result in _chosen(results, _without_clips(results.jobs, earlier), options):
            with results.failed.noting(result.job):
                done.written += _cut(result, folder, options, results.failed)
    if kept := earlier - {clip.path for clip in done}:
        log.warning("%s: clips from earlier runs were kept: %d", folder.path, len(kept))
    return done


def _without_clips(jobs: Sequence[Job], earlier: set[Path]) -> list[Job]:
    """The output may lie among the recordings, and its clips are not to be cut again."""
    resolved = {path.resolve() for path in earlier}
    return [job for job in jobs if not resolved or job.path.resolve() not in resolved]


def _chosen(results: Results, jobs: Sequence[Job], options: ClipOptions) -> Iterator[Result]:
    found: Iterable[Result] = results.of(jobs)
    if options.top:
        found = _surest(found, options.top)
    elif options.events is None:
        yield from found  # Detecting has a progress bar of its own.
        return
    with_events = [result for result in found if result.events]
    with ProgressBar([result.job for result in with_events], options.progress) as bar:
        for result in with_events:
            yield result
            bar.finish(result.job)


def _surest(results: Iterable[Result], count: int) -> list[Result]:
    surest = Surest(count)
    for result in results:
        surest.add(result.job, result.events)
    return [Result(job, events) for job, events in surest.by_recording().items()]


def _cut(
    result: Result, folder: ClipFolder, options: ClipOptions, failed: Failures
) -> Iterator[Clip]:
    job = result.job
    if not result.events:
        return
    if job.path.is_fifo():
        raise AudioError(f"{job.path}: is a pipe; clips are cut from files")
    start = start_time(job.path, options) if options.wants_clock else None
    if options.wants_clock and start is None:
        log.warning("%s: has no start time, so its clips have no time by the clock", job.path)

    pad = options.pad
    times = [(max(0.0, event.onset - pad), event.offset + pad) for event in result.events]
    excerpts = read_excerpts(job.path, times, options.salvage)
    for event, (begins, _), excerpt in zip(result.events, times, excerpts, strict=True):
        if begins + len(excerpt.samples) / excerpt.rate <= event.onset:
            raise AudioError(f"{job.path}: ends before its event at {event.onset:g} s")
        samples = _channels(excerpt, job, options.channel)
        output = folder.output(job.path, job.stem, event, _later(start, event.onset))
        try:
            with output.writing() as draft:
                write_wav(draft, samples, excerpt.rate, _later(start, begins))
        except OutputError as error:
            failed.note(job, str(error))
        else:
            yield Clip(output.path, job.path, event)


def _channels(excerpt: Excerpt, job: Job, channel: int | None) -> Samples:
    if channel is None:
        return excerpt.samples
    if channel > excerpt.samples.shape[1]:
        raise AudioError(f"{job.path}: has no channel {channel}")
    return excerpt.samples[:, [channel - 1]]


def _later(start: datetime | None, seconds: float) -> datetime | None:
    return start + timedelta(seconds=seconds) if start else None
