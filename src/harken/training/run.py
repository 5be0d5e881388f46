"""A training run, from a recipe to a model folder."""

import contextlib
import logging
from pathlib import Path

from lightning_fabric import Fabric

from harken.detection.detector import Detector
from harken.errors import HarkenError
from harken.model.description import Precision
from harken.model.folder import check_vacant
from harken.outputs import locked
from harken.training.ending.choice import fit_and_choose
from harken.training.ending.finish import finish
from harken.training.fitting import Fitted, Fitter
from harken.training.recipe.settings import Recipe
from harken.training.record import RECORD_FOLDER, RunRecord

log = logging.getLogger(__name__)


def train(
    fabric: Fabric,
    recipe: Recipe,
    output: Path,
    *,
    teacher: Detector | None = None,
    precision: Precision = "auto",
    overwrite: bool = False,
) -> None:
    """Train, or go on from a checkpoint, and write the model. `teacher` is the recipe's, opened."""
    record = RunRecord(output / RECORD_FOLDER, overwrite)
    with locked(output) if fabric.is_global_zero else contextlib.nullcontext():
        check_vacant(output, overwrite)
        record.check()
        try:
            choice = fit_and_choose(Fitter(fabric, recipe, record, teacher))
        except HarkenError:
            if fabric.is_global_zero and not record.checkpoint().exists():
                record.remove_work()  # There is nothing to resume, and it may be gigabytes.
            raise
        if not fabric.is_global_zero:
            return
        report = finish(choice, output, precision, overwrite)
        history = [entry for each in choice.trained for entry in each.trainer.state.history]
        record.publish(choice.recipe, history, report)
        record.remove_work()
    for line in report.splitlines():
        log.info("%s", line.rstrip())
    log.info("Use the model with: harken detect AUDIO --model %s", output)


def fit(
    fabric: Fabric, recipe: Recipe, record: RunRecord, teacher: Detector | None = None
) -> Fitted:
    """Train the recipe's own network, or go on from its checkpoint, without writing a model."""
    return Fitter(fabric, recipe, record, teacher).first()
