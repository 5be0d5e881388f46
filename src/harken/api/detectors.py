"""Opening a model as a detector."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harken.api.models import model_folder
from harken.archive.jobs import Job, jobs_at_once
from harken.detection.detector import Detector
from harken.detection.engines.onnx import OnnxEngine
from harken.detection.ensemble import EnsembleRunner
from harken.detection.options import DetectorOptions, EventOptions, RunOptions
from harken.detection.runner import NetworkRunner, Runner
from harken.errors import ModelError, needs_train_extra
from harken.files import Location
from harken.model.folder import GRAPH_FILE, WEIGHTS_FILE, member_folders, read_description
from harken.model.registry import DEFAULT_MODEL
from harken.parallel import usable_cores


def load(model: Location = DEFAULT_MODEL, **options: Any) -> Detector:
    """Open a named model or a model folder.

    The options are `engine`, `device` and `threads`. Left out, the model runs on ONNX Runtime, on
    all of the processor's cores.
    """
    chosen = RunOptions.of(options)
    folder = model_folder(model)
    runner = _open_runner(folder, chosen)
    description = runner.description
    return Detector(runner, description.postprocessing, description.classes, folder.resolve().name)


def open_detector(model: Location | Detector, options: DetectorOptions) -> Detector:
    """A model, or a detector that is already open, set up as a command's options say."""
    if not isinstance(model, Detector):
        model = load(model, **options.keywords(RunOptions))
    elif options.threads:
        model = model.with_threads(options.threads)
    return model.using(**options.keywords(EventOptions))


def open_for_jobs(
    model: Location | Detector, options: DetectorOptions, jobs: Sequence[Job]
) -> tuple[Detector, int]:
    """A detector for many recordings, and how many of them it should be given at once."""
    at_once = jobs_at_once(jobs, options.threads or usable_cores()) if options.on_onnx else 1
    if at_once > 1:
        options = options.model_copy(update={"threads": 1})
    return open_detector(model, options), at_once


def _open_runner(folder: Path, options: RunOptions) -> Runner:
    description = read_description(folder)
    if description.members:
        members = [_open_runner(member, options) for member in member_folders(folder, description)]
        return EnsembleRunner(tuple(members), description)
    if options.on_onnx:
        return NetworkRunner(OnnxEngine(folder / GRAPH_FILE, options.threads), description)
    if not (folder / WEIGHTS_FILE).is_file():
        raise ModelError(
            f"{folder}: has no {WEIGHTS_FILE}, so it runs only on the onnx engine, on the CPU"
        )
    with needs_train_extra("The torch engine"):
        from harken.detection.engines.torch import open_engine
    engine = open_engine(folder, description, options.device, options.threads)
    return NetworkRunner(engine, description)
