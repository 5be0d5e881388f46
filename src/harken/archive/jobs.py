"""Many recordings at once: what each is called, and the work for one of them."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from harken.archive.results import ResultFolder, check_score_file
from harken.archive.spool import Spool
from harken.audio import find_recordings, open_mono, recording_id
from harken.detection.detector import Detector
from harken.errors import AudioError, LabelError
from harken.events import Scores
from harken.files import digest
from harken.labels.score_files import writing_scores
from harken.labels.writers import FORMATS, Detected, FormatName
from harken.postprocess.cutting import cut_events


@dataclass(frozen=True)
class Job:
    path: Path
    # Its path from the deepest folder that holds every input: what tables call it.
    name: str
    # What its results are called, less their suffix.
    stem: str


@dataclass(frozen=True)
class Outcome:
    """`detected` is there only for a recording whose events go into a table with others."""

    job: Job
    error: str | None = None
    skipped: bool = False
    seconds: float = 0.0
    detected: Detected | None = None


def list_jobs(paths: Sequence[Path]) -> list[Job]:
    files: dict[str, Path] = {}
    roots = []
    for path in paths:
        found = find_recordings(path) if path.is_dir() else [path]
        if not found:
            raise AudioError(f"{path}: holds no audio files")
        # Not resolved: a link is known by its own name.
        files |= {os.path.abspath(file): file for file in found}  # noqa: PTH100
        if path.exists():
            roots.append(os.path.abspath(path if path.is_dir() else path.parent))  # noqa: PTH100
    root = os.path.commonpath(roots or [str(Path.cwd())])
    names = [Path(os.path.relpath(file, root)).as_posix() for file in files]
    # `a.wav` beside `a.mp3` keeps its suffix, or their results would be one file. So does `a.wav.wav` beside them.
    claims = Counter(claim.casefold() for name in names for claim in {name, recording_id(name)})
    return [
        Job(path, name, name if claims[recording_id(name).casefold()] > 1 else recording_id(name))
        for path, name in zip(files.values(), names, strict=True)
    ]


@dataclass
class Worker:
    """The work for one recording, the same on a thread or on another machine."""

    detector: Detector
    model_name: str
    # Everything but the audio that a result depends on.
    settings: dict[str, Any]
    format: FormatName
    results: ResultFolder | None
    scores: Path | None
    channel: int | None
    salvage: bool
    # Told each time a recording has got further, in seconds.
    advance: Callable[[Job, float], None] = field(default=lambda job, seconds: None)

    def __call__(self, job: Job) -> Outcome:
        try:
            return self._run(job)
        except (AudioError, LabelError) as error:
            return Outcome(job, error=str(error))

    @cached_property
    def _recipe(self) -> str:
        description = self.detector.description.model_dump(mode="json", exclude={"provenance"})
        options = [
            self.detector.classes,
            self.format,
            self.channel,
            self.salvage,
            metadata.version("harken"),
        ]
        return json.dumps([self.settings, description, options])

    def _run(self, job: Job) -> Outcome:
        name, key = job.stem + FORMATS[self.format].suffix, ""
        score_file = self.scores / f"{job.stem}.tsv" if self.scores else None
        if self.results and job.path.is_file():
            try:
                audio = digest(job.path)
            except OSError as cause:
                raise AudioError(
                    f"{job.path}: {(cause.strerror or 'cannot be read').lower()}"
                ) from cause
            key = hashlib.sha256(json.dumps([self._recipe, job.name, audio]).encode()).hexdigest()
            if self.results.is_done(name, key, score_file):
                return Outcome(job, skipped=True)
        if score_file:
            check_score_file(score_file)
        if self.results and job.path.exists():
            self.results.clear(name)
        seconds = 0.0

        def followed(pieces: Iterable[Scores]) -> Iterator[Scores]:
            nonlocal seconds
            for piece in pieces:
                seconds = float(piece.times[-1])
                self.advance(job, seconds)
                yield piece

        pieces = followed(
            self.detector.score_stream(
                open_mono(job.path, channel=self.channel, salvage=self.salvage)
            )
        )
        thresholds = list(self.detector.thresholds.values())
        events = Spool(
            cut_events(writing_scores(pieces, score_file) if score_file else pieces, thresholds)
        )
        highest = self.detector.description.timing.sample_rate / 2
        detected = Detected(
            job.name, events, seconds, job.path, self.channel, highest, self.model_name
        )
        if self.results is None:
            return Outcome(job, seconds=seconds, detected=detected)
        self.results.store(name, key, FORMATS[self.format].write([detected]), score_file)
        return Outcome(job, seconds=seconds)
