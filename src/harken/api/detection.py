"""Detecting in many recordings, with the results written out."""

import functools
import itertools
import logging
import os
import sys
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TextIO

from harken.api.arguments import Device, EngineName, Location, check_choice
from harken.api.detectors import load
from harken.api.models import model_folder
from harken.archive.jobs import Job, Outcome, Worker, list_jobs
from harken.archive.results import ResultFolder, check_table, remove_leftovers, write_pieces
from harken.audio import stated_duration
from harken.errors import UsageError
from harken.files import replacing
from harken.labels.writers import FORMATS, Detected, FormatName, format_of
from harken.model.folder import network_digest
from harken.model.registry import DEFAULT_MODEL
from harken.parallel import in_order, usable_cores
from harken.postprocess.settings import Method
from harken.terminal import progress_bar

log = logging.getLogger(__name__)


@dataclass
class Summary:
    done: int = 0
    # Finished by an earlier run, with the same audio, model and settings.
    skipped: int = 0
    seconds: float = 0.0
    # Why each recording that failed did so.
    failed: dict[Path, str] = field(default_factory=dict)


def detect(
    paths: Location | Sequence[Location],
    output: Location | None = None,
    *,
    model: Location = DEFAULT_MODEL,
    format: FormatName | None = None,
    classes: Sequence[str] | None = None,
    threshold: float | None = None,
    postprocess: Method | None = None,
    overlap: float | None = None,
    fast: bool = False,
    scores: Location | None = None,
    channel: int | None = None,
    salvage: bool = False,
    overwrite: bool = False,
    engine: EngineName | None = None,
    device: Device = "cpu",
    threads: int | None = None,
    ray: str | None = None,
) -> Summary:
    """Detect in recordings and folders. `output` is a file, a folder for a result each, or standard output if None.

    A recording that cannot be read is logged and left out. `ray` is a cluster's address, or "local".
    """
    jobs = list_jobs(
        [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    )
    table, folder, chosen = resolve_output(output, format)
    score_folder = Path(scores).absolute() if scores else None
    if channel is not None and channel < 1:
        raise UsageError("--channel counts from 1")
    if len(jobs) > 1 and not folder and not FORMATS[chosen].names_recordings:
        raise UsageError(f"the {chosen} format holds one recording; give a folder as --output")
    if score_folder and (
        (folder and chosen == "tsv" and folder.resolve() == score_folder.resolve())
        or (table and any(table.absolute() == score_folder / f"{job.stem}.tsv" for job in jobs))
    ):
        raise UsageError("--output and --scores would write the same files")
    if table:
        check_table(table, FORMATS[chosen], [job.path for job in jobs], overwrite)

    # A recording to each core wastes less than all cores on one recording, once there are enough to go round.
    cores = usable_cores() if threads is None else threads
    on_onnx = (engine or "onnx") == "onnx" and device == "cpu"
    workers = cores if on_onnx and cores > 0 and _divides_evenly(jobs, cores) else 1
    source = model_folder(model).absolute()
    make_worker = functools.partial(
        _make_worker,
        {
            "model": source,
            "engine": engine,
            "device": device,
            "threads": 1 if ray or workers > 1 else threads,
        },
        {
            "classes": classes,
            "threshold": threshold,
            "postprocess": postprocess,
            "overlap": overlap,
            "fast": fast,
        },
        model_name=f"harken {source.name}",
        settings={
            "network": network_digest(source),
            "onnx": on_onnx,
            "device": device,
            "fast": fast,
        }
        if folder
        else {},
        format=chosen,
        results=ResultFolder(folder.absolute(), overwrite) if folder else None,
        scores=score_folder,
        channel=channel,
        salvage=salvage,
    )
    if ray and device == "cuda":
        raise UsageError("--ray runs on processors, and not on CUDA")
    worker = make_worker()  # Here too under Ray, so that a wrong setting is one plain message.
    remove_leftovers(
        [folder, score_folder],
        [job.stem + suffix for job in jobs for suffix in (FORMATS[chosen].suffix, ".tsv")],
    )

    summary = Summary()
    with _Hours(jobs) as hours:
        stdout = sys.stdout  # As the progress bar has left it, and before Ray diverts it.
        if ray:
            from harken.archive.cluster import run_on_ray

            outcomes = run_on_ray(
                make_worker, [replace(job, path=job.path.absolute()) for job in jobs], ray, threads
            )
        else:
            worker.advance = hours.advance
            outcomes = _run_on_threads(worker, jobs, workers, hours.stopping)
        with closing(outcomes):
            detected = _counted(outcomes, summary, hours)
            # Nothing is opened until a recording has been read, so a failure leaves an earlier table as it was.
            if first := next(detected, None):
                _write_table(
                    FORMATS[chosen].write(itertools.chain([first], detected)), table or stdout
                )
    return summary


def resolve_output(
    output: Location | None, format: FormatName | None
) -> tuple[Path | None, Path | None, FormatName]:
    """The file or the folder that `output` means, and the format: without one, a file's suffix decides."""
    check_choice("format", format or "tsv", FormatName)
    if output is None or output == "-":
        return None, None, format or "tsv"
    path = Path(output)
    if (
        path.is_dir()
        or os.fspath(output).endswith(("/", os.sep))
        or not (path.suffix or path.exists())
    ):
        return None, path, format or "tsv"
    return path, None, format or format_of(path) or "tsv"


def _make_worker(loading: dict[str, Any], settings_used: dict[str, Any], **rest: Any) -> Worker:
    return Worker(load(**loading).using(**settings_used), **rest)


def _divides_evenly(jobs: Sequence[Job], cores: int) -> bool:
    sizes = [job.path.stat().st_size for job in jobs if job.path.is_file()]
    return len(sizes) >= cores and max(sizes) * cores <= 1.25 * sum(sizes)


def _run_on_threads(
    worker: Worker, jobs: Sequence[Job], workers: int, stopping: threading.Event
) -> Generator[Outcome]:
    """The outcomes in the jobs' order."""
    # Far enough ahead that a long recording leaves no core idle, without holding every result.
    yield from (
        in_order(worker, jobs, workers, 100 * workers, stopping.set)
        if workers > 1
        else map(worker, jobs)
    )


def _counted(outcomes: Iterable[Outcome], summary: Summary, hours: "_Hours") -> Iterator[Detected]:
    for outcome in outcomes:
        hours.finish(outcome.job)
        if outcome.error:
            log.error("harken: %s", outcome.error)
            summary.failed[outcome.job.path] = outcome.error
        summary.skipped += outcome.skipped
        summary.done += not (outcome.error or outcome.skipped)
        summary.seconds += outcome.seconds
        if outcome.detected:
            yield outcome.detected


def _write_table(pieces: Iterable[str], target: Path | TextIO) -> None:
    if isinstance(target, Path):
        with replacing(target) as draft:
            write_pieces(draft, pieces)
    else:
        for piece in pieces:
            target.write(piece)


class _Hours:
    """A progress bar in hours of audio. It also stops the threads of a run that was interrupted."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.stopping = threading.Event()
        self._lengths = (
            {job.name: stated_duration(job.path) for job in jobs} if sys.stderr.isatty() else {}
        )
        self._reached: dict[str, float] = {}
        # Under a minute is over before a bar could be read.
        self._bar = (
            progress_bar(counted="{task.completed:.2f} of {task.total:.2f} hours")
            if sum(self._lengths.values()) > 60
            else None
        )

    def __enter__(self) -> "_Hours":
        if self._bar:
            self._bar.start()
            self._task = self._bar.add_task("Detecting", total=sum(self._lengths.values()) / 3600)
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, job: Job, seconds: float) -> None:
        if self.stopping.is_set():
            raise KeyboardInterrupt
        if self._bar:
            seconds = min(seconds, self._lengths[job.name])
            self._bar.advance(self._task, (seconds - self._reached.get(job.name, 0)) / 3600)
            self._reached[job.name] = seconds

    def finish(self, job: Job) -> None:
        self.advance(job, self._lengths.get(job.name, 0))
