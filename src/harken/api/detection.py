"""Detecting in recordings, folders of them, or a pipe."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harken.api.detectors import open_detector, open_for_jobs
from harken.api.live import LiveOptions, detect_live
from harken.archive.destination import STANDARD_STREAM, Destination
from harken.archive.jobs import Job, list_jobs
from harken.archive.options import OutputOptions
from harken.archive.results import ResultFolder
from harken.archive.run import Run
from harken.archive.sources import ModelSource
from harken.archive.summary import Summary
from harken.detection.detector import Detector
from harken.detection.options import DetectorOptions
from harken.errors import UsageError
from harken.files import Location, Locations, as_paths
from harken.model.registry import DEFAULT_MODEL


class DetectOptions(LiveOptions, OutputOptions, DetectorOptions):
    scores: Path | None = None
    """A folder for the frame scores, with a DCASE score file for each recording."""

    ray: str | None = None
    """Run on the Ray cluster at this address, or with no address on a local one."""


def detect(
    paths: Locations,
    output: Location | None = None,
    *,
    model: Location | Detector = DEFAULT_MODEL,
    **options: Any,
) -> Summary:
    """Detect in recordings and folders. The options are those of `harken detect`.

    `output` is a file, a folder for one result each, or "-" for standard output. The summary has
    the events too. A recording that cannot be read is logged and left out.
    """
    return run_detection(as_paths(paths), output, model, DetectOptions.of(options))


def run_detection(
    paths: Sequence[Path],
    output: Location | None,
    model: Location | Detector,
    options: DetectOptions,
    keep_events: bool = True,
) -> Summary:
    destination = Destination.of(output, options)
    if Path(STANDARD_STREAM) in paths:
        if len(paths) > 1 or destination.folder or options.scores or options.ray:
            raise UsageError(
                "- goes with no other input, no folder as `output=`, no `scores=` and no `ray=`"
            )
        return detect_live(open_detector(model, options), destination, options)
    if options.onsets or options.raw or options.rate:
        raise UsageError("`onsets=`, `raw=` and `rate=` are for a pipe, which is named -")
    if options.ray and options.device == "cuda":
        raise UsageError("`ray=` runs on processors, and not on CUDA")

    jobs = list_jobs(paths)
    scores = _score_folder(options, destination, jobs)
    destination.check(jobs)
    if options.ray:
        # Each of Ray's actors has one core.
        detector = open_detector(model, options.model_copy(update={"threads": 1}))
        threads = options.threads
    else:
        detector, threads = open_for_jobs(model, options, jobs)
    source = ModelSource(detector)
    run = Run(jobs, source, destination, threads, options.ray, scores, keep_events=keep_events)
    return run.execute()


def _score_folder(
    options: DetectOptions, destination: Destination, jobs: Sequence[Job]
) -> ResultFolder | None:
    if options.scores is None:
        return None
    scores = ResultFolder(options.scores.absolute(), ".tsv", options.overwrite)
    folder = destination.folder
    clash = False
    if folder:
        clash = folder.suffix == scores.suffix and folder.path.resolve() == scores.path.resolve()
    elif destination.table:
        table = destination.table.path.absolute()
        clash = any(scores.output(job).path == table for job in jobs)
    if clash:
        raise UsageError("`output=` and `scores=` would write the same files")
    return scores
