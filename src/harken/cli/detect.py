import itertools
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from harken.api.arguments import Device, EngineName
from harken.api.models import DEFAULT_MODEL, load
from harken.cli.options import Names
from harken.detection.batches import Job, check_outputs, list_jobs
from harken.detection.detector import Detector
from harken.detection.model import EXAMPLE
from harken.errors import AudioError, UsageError
from harken.events import Event
from harken.files import replacing
from harken.labels.score_files import writing_scores
from harken.labels.writers import EventWriter
from harken.postprocess.settings import Method
from harken.terminal import tracked

log = logging.getLogger(__name__)


def detect(
    *paths: Path,
    model: str = DEFAULT_MODEL,
    output: Path | None = None,
    classes: Names = None,
    threshold: float | None = None,
    scores: Path | None = None,
    postprocess: Method | None = None,
    overlap: float | None = None,
    channel: int | None = None,
    engine: EngineName | None = None,
    device: Device = "cpu",
    threads: int | None = None,
    example: bool = False,
) -> int:
    """List the sound events in recordings.

    Parameters
    ----------
    paths
        Recordings, or folders of them.
    model
        A named model or a model folder.
    output
        A file for the table, or a folder for one table per recording. Standard output if left out.
    classes
        Report only these classes.
    threshold
        One threshold from 0 to 1 for all classes, in place of the model's own.
    scores
        A folder for the frame scores, one DCASE score file per recording.
    postprocess
        One method for all classes, in place of the model's own.
    overlap
        Seconds that consecutive windows share.
    channel
        Use this channel, counted from 1, and not the mean of all.
    engine
        What runs the network: onnx on a CPU and torch on CUDA if left out.
    device
        Where the network runs.
    threads
        The number of processor threads. All cores if left out.
    example
        Use the recording that comes with harken.
    """
    if not paths and not example:
        raise UsageError("name a recording or a folder, or try --example")
    if channel is not None and channel < 1:
        raise UsageError("--channel counts from 1")
    detector = load(model, engine=engine, device=device, threads=threads).using(
        classes=classes, threshold=threshold, postprocess=postprocess, overlap=overlap
    )
    jobs = list_jobs([*paths, *[EXAMPLE] * example])
    output_folder = output if output and (output.is_dir() or not (output.suffix or output.exists())) else None
    check_outputs(jobs, None if output_folder else output, output_folder, scores)
    failures = 0

    def results() -> Iterator[tuple[Job, list[Event]]]:
        nonlocal failures
        for job in tracked(jobs, "Detecting", len(jobs)):
            try:
                yield job, _detect_one(detector, job, channel, scores)
            except AudioError as error:
                log.error("harken: %s", error)
                failures += 1

    if output_folder:
        for job, events in results():
            with _opened(output_folder / job.result_name) as file:
                EventWriter(file).write(job.name, events)
    else:
        done = results()
        # Nothing is opened until a recording has been read, so a failure leaves an earlier table as it was.
        if first := next(done, None):
            with _opened(output) as file:
                table = EventWriter(file)
                for job, events in itertools.chain([first], done):
                    table.write(job.name, events)
                    file.flush()
    return 1 if failures else 0


def _detect_one(detector: Detector, job: Job, channel: int | None, scores: Path | None) -> list[Event]:
    pieces = detector.score_pieces(job.path, channel=channel)
    return detector.cut(writing_scores(pieces, scores / job.result_name) if scores else pieces)


@contextmanager
def _opened(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
    else:
        with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            yield file
