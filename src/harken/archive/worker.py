"""The work for one recording, which is the same on a thread and on another machine."""

import errno
import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from importlib import metadata

from harken.archive.jobs import Job
from harken.archive.options import OutputOptions
from harken.archive.results import Origin, ResultFolder
from harken.archive.sources import ModelSource, Source
from harken.archive.spool import Spool
from harken.audio import Mono, Samples, open_mono
from harken.audio.clock import start_time
from harken.errors import AudioError, OutputError
from harken.labels.detected import Detected
from harken.labels.formats import FORMATS, FormatName
from harken.labels.score_files import writing_scores
from harken.outputs import Output, Record

# A name that the disk refuses concerns one result, where a full disk concerns them all.
_BAD_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)

# Told each time that a recording has got further, in seconds.
Advance = Callable[[Job, float], None]


@dataclass(frozen=True)
class Outcome:
    job: Job
    error: str | None = None
    # It was finished by an earlier run.
    skipped: bool = False
    seconds: float = 0.0
    # By the clock, if that was asked for and is known.
    start: datetime | None = None
    # Its events, unless the worker has only stored them.
    detected: Detected | None = None


@dataclass(frozen=True)
class Worker:
    source: Source
    options: OutputOptions
    format: FormatName = "tsv"
    results: ResultFolder | None = None
    # For frame scores, which only a model has.
    scores: ResultFolder | None = None
    # Give the events back even where they are stored.
    returns_events: bool = False

    def run(self, job: Job, advance: Advance | None = None) -> Outcome:
        try:
            return self._run(job, advance)
        except (AudioError, OutputError) as error:
            return Outcome(job, error=str(error))
        except OSError as error:
            if error.filename == str(job.path):
                return Outcome(job, error=f"{job.path}: {str(error.strerror).lower()}")
            if error.errno in _BAD_NAME:
                return Outcome(job, error=f"{job.path}: the disk refuses its result's name")
            raise

    def store(self, detected: Detected, output: Output, notes: Record | None = None) -> None:
        output.write(FORMATS[self.format].write([detected], self.options), notes)

    def _run(self, job: Job, advance: Advance | None) -> Outcome:
        start = start_time(job.path, self.options) if self.options.wants_clock else None
        outcome = Outcome(job, start=start)
        outputs = [folder.output(job) for folder in (self.results, self.scores) if folder]
        notes = None
        # A named pipe can be read only once, so its result is never taken for finished.
        if self.results and job.path.is_file():
            origin = Origin(job.path, self._key(job, start))
            if all(origin.made(output) for output in outputs):
                return replace(outcome, skipped=True)
            notes = origin.notes
        for output in outputs:
            output.check()

        detected = self._detect(job, start, notes, advance)
        outcome = replace(outcome, seconds=detected.duration)
        if self.results is None:
            return replace(outcome, detected=detected)
        if self.returns_events:
            detected = replace(detected, events=list(detected.events))
            outcome = replace(outcome, detected=detected)
        self.store(detected, self.results.output(job), notes)
        return outcome

    def _detect(
        self, job: Job, start: datetime | None, notes: Record | None, advance: Advance | None
    ) -> Detected:
        meter = _Meter(job, advance)
        mono = meter.watch(open_mono(job.path, None, self.options.channel, self.options.salvage))
        if self.scores:
            assert isinstance(self.source, ModelSource)
            detector = self.source.detector
            with self.scores.output(job).writing(notes) as draft:
                pieces = writing_scores(detector.score_stream(mono), draft)
                events = Spool(detector.cut_stream(pieces))
        else:
            events = Spool(self.source.events(mono))
        return Detected(
            name=job.name,
            events=events,
            duration=meter.seconds,
            path=job.path,
            channel=self.options.channel,
            highest_frequency=min(self.source.highest_frequency, meter.highest_rate / 2),
            model=f"harken {self.source.name}",
            start=start,
            clock=self.options.wants_clock,
        )

    def _key(self, job: Job, start: datetime | None) -> str:
        """Stands for everything that a result depends on, but the audio."""
        return hashlib.sha256(repr([self._settings, job.name, str(start)]).encode()).hexdigest()

    @cached_property
    def _settings(self) -> str:
        options = self.options.keywords(OutputOptions)
        for name in ("overwrite", "progress"):  # These change no result.
            del options[name]
        options["format"] = self.format
        return repr([metadata.version("harken"), self.source.fingerprint, options])


class _Meter:
    """Measures a recording as it is read."""

    def __init__(self, job: Job, advance: Advance | None) -> None:
        self._job = job
        self._advance = advance
        self._samples_by_rate: dict[int, int] = {}

    @property
    def seconds(self) -> float:
        return math.fsum(samples / rate for rate, samples in self._samples_by_rate.items())

    @property
    def highest_rate(self) -> int:
        return max(self._samples_by_rate)

    def watch(self, mono: Mono) -> Mono:
        return replace(mono, pieces=self._counted(mono))

    def _counted(self, mono: Mono) -> Iterator[tuple[int, Samples]]:
        for rate, samples in mono.pieces:
            self._samples_by_rate[rate] = self._samples_by_rate.get(rate, 0) + len(samples)
            if self._advance:
                self._advance(self._job, self.seconds)
            yield rate, samples
