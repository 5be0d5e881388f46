"""A training run, from a recipe to a model folder."""

import json
import logging
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from lightning_fabric import Fabric

from harken.convert.pretrained import find_pretrained
from harken.convert.quantise import psds_trial, steadiness_trial
from harken.convert.writing import write_model
from harken.detection.detector import Detector
from harken.detection.model import DESCRIPTION_FILE, Description, Precision, Timing
from harken.detection.torch_engine import TorchEngine
from harken.errors import ModelError, RecipeError, TrainingError
from harken.networks.mat_sed import MatSed
from harken.training.batches import shares_for
from harken.training.loop import Trainer, seed_torch
from harken.training.recipe import MeanTeacher, Recipe
from harken.training.sets import Sets, list_recordings, prepare_sets

log = logging.getLogger(__name__)

# Holds the decoded audio and the checkpoint until the model is written.
WORK_FOLDER = "unfinished-training"
HISTORY_FILE = "history.json"
_RECORDINGS_FOR_INT8_CHECK = 20


def train(recipe: Recipe, output: Path, device: str | None, precision: Precision, restart: bool) -> None:
    fabric = _fabric(device)
    roles = list_recordings(recipe.data)
    pretrained = find_pretrained(recipe.encoder.weights)
    encoder = pretrained.cut(recipe.encoder.layers, recipe.encoder.taps)
    try:
        recipe.network.check_encoder(encoder.kind)
    except ValueError as cause:
        raise RecipeError(f"network: {cause}") from cause
    timing, work = Timing.of(encoder, recipe.network), output / WORK_FOLDER
    sets = prepare_sets(roles, recipe, timing, work / "audio")
    _check_streams(recipe, sets)

    rules = {label: rule for label, rule in recipe.postprocessing.classes.items() if label in sets.classes}
    description = Description(
        classes=sets.classes,
        timing=timing,
        encoder=encoder,
        network=recipe.network,
        postprocessing=recipe.postprocessing.model_copy(update={"classes": rules}),
    )
    seed_torch(recipe.seed)
    network = MatSed(encoder, recipe.network, len(sets.classes))
    pretrained.load_into(network)
    del pretrained

    trainer = Trainer(fabric, recipe, sets, description, _claim(work, recipe, sets, restart))
    trainer.fit(network)

    provenance: dict[str, Any] = {"harken": version("harken"), "recipe": _without_paths(recipe)}
    if sets.test:
        provenance["test_psds1"] = sets.test.psds1(Detector.of(TorchEngine(network), description))
        log.info("Test PSDS1: %.4f", provenance["test_psds1"])
    sample = sets.audio[:: -(-len(sets.audio) // _RECORDINGS_FOR_INT8_CHECK)]
    trial = psds_trial(sets.validation.psds1) if sets.validation else steadiness_trial(sample)
    description = description.model_copy(update={"provenance": provenance})
    write_model(output, network, description, precision, trial, sample[0])
    (output / HISTORY_FILE).write_text(json.dumps(trainer.state.history, indent=1) + "\n")
    shutil.rmtree(work)
    log.info("Wrote %s. Use it with: harken detect AUDIO --model %s", output / DESCRIPTION_FILE, output)


def _fabric(device: str | None) -> Fabric:
    cuda = torch.cuda.is_available() and device != "cpu"
    if device == "cuda" and not cuda:
        raise ModelError("cannot train on CUDA, as torch finds no GPU")
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    return Fabric(accelerator="cuda" if cuda else "cpu", devices=1)


def _check_streams(recipe: Recipe, sets: Sets) -> None:
    used = set()
    for stage in (stage for stage in recipe.stages if stage.steps):
        shares = shares_for(stage.batch, sets.streams)
        used |= set(shares)
        if not (set(shares) - {"unlabelled"} if isinstance(stage.objective, MeanTeacher) else shares):
            raise RecipeError(
                f"stages.{stage.name}.batch: has no share for the data at hand: {', '.join(sets.streams)}"
            )
    if unused := set(sets.streams) - used:
        raise RecipeError(f"no stage's batch has a share for the {min(unused)} data, so it would go unused")


def _claim(work: Path, recipe: Recipe, sets: Sets, restart: bool) -> Path:
    """The checkpoint's path. One that is already there must be from the same recipe and data."""
    checkpoint, record = work / "checkpoint.pt", work / "run.json"
    identity = json.dumps({"recipe": _without_paths(recipe), "data": sets.fingerprint})
    if checkpoint.exists() and record.read_text() != identity:
        if not restart:
            raise TrainingError(
                f"{work}: holds a run with other settings or data; repeat its command to resume it, "
                "or pass --overwrite to start again"
            )
        checkpoint.unlink()
    if not checkpoint.exists():
        record.write_text(identity)
    return checkpoint


def _without_paths(recipe: Recipe) -> dict[str, Any]:
    """The recipe as a model records it. Models get shared, and paths say things about their owner."""
    settings = recipe.model_dump(mode="json", exclude={"data"}, exclude_none=True)
    settings["encoder"]["weights"] = Path(recipe.encoder.weights).name
    settings["stages"] = {stage.pop("name"): stage for stage in settings["stages"]}
    return settings
