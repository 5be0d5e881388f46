"""A training run, from a recipe to a model folder."""

import json
import logging
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import tomli_w
import torch
from lightning_fabric import Fabric

from harken.convert.pretrained import find_pretrained
from harken.errors import RecipeError, TrainingError, some_of
from harken.files import write_text
from harken.model.description import Description, Precision
from harken.model.folder import WEIGHTS_FILE, read_description
from harken.model.timing import Timing
from harken.model.weights import load_strictly, read_weights
from harken.networks.building import build_trainable
from harken.networks.trainable import Trainable
from harken.reporting.plots import plot_history
from harken.training import finish as finishing
from harken.training.adapt import adapt_network, adapt_steps
from harken.training.data.batches import shares_for
from harken.training.data.manifest import list_sets
from harken.training.data.prepare import Sets, prepare_sets
from harken.training.data.survey import survey
from harken.training.recipe.files import to_table
from harken.training.recipe.settings import Recipe, Reconstruction, Stream
from harken.training.trainer import Trainer, seed_torch

log = logging.getLogger(__name__)

# The record of the run, which the model does not need, and in it what is removed once the model is written.
RECORD_FOLDER, WORK_FOLDER = "training", "unfinished"


class Fitted(NamedTuple):
    network: Trainable
    trainer: Trainer
    sets: Sets


def train(
    recipe: Recipe, output: Path, device: str | None, precision: Precision, restart: bool
) -> None:
    record = output / RECORD_FOLDER
    network, trainer, sets = fit(recipe, record, device, restart)
    if trainer.fabric.is_global_zero:
        write_text(record / "history.json", json.dumps(trainer.state.history) + "\n")
        plot_history(trainer.state.history, record / "curves.png")
        report = finishing.finish(
            network, trainer.description, trainer.recipe, sets, output, precision
        )
        write_text(record / "report.txt", report)
        shutil.rmtree(record / WORK_FOLDER)


def fit(recipe: Recipe, record: Path, device: str | None, restart: bool) -> Fitted:
    """Train a network, or go on from the checkpoint in `record`, without writing a model."""
    fabric, work = _launch(device), record / WORK_FOLDER
    cache = recipe.data.root / recipe.data.cache if recipe.data.cache else work
    listed = list_sets(recipe)
    pretrained = (
        None if recipe.encoder.weights == "none" else find_pretrained(recipe.encoder.weights)
    )
    encoder = pretrained.cut(recipe.encoder.layers, recipe.encoder.taps) if pretrained else None
    recipe = adapt_network(recipe, listed, encoder)
    try:
        recipe.network.check_encoder(encoder.kind if encoder else None)
    except ValueError as cause:
        raise RecipeError(f"network: {cause}") from cause
    timing = Timing.of(encoder, recipe.network)
    sets = prepare_sets(listed, recipe, timing, cache / "audio")
    survey(sets, timing)
    labelled = sum(
        item.length
        for role, items in sets.training.items()
        if role != "unlabelled"
        for item in items
    )
    recipe = adapt_steps(recipe, labelled / timing.sample_rate / 60)
    _check_streams(recipe, sets)
    with fabric.rank_zero_first():
        checkpoint = _claim(work, recipe, sets, fabric.world_size, restart)
        write_text(record / "recipe.toml", tomli_w.dumps(to_table(recipe)))

    postprocessing = recipe.postprocessing.for_classes(sets.classes)
    description = Description(
        classes=sets.classes,
        timing=timing,
        encoder=encoder,
        network=recipe.network,
        postprocessing=postprocessing,
    )
    seed_torch(recipe.seed)
    network = build_trainable(encoder, recipe.network, len(sets.classes))
    if pretrained:
        pretrained.load_into(network)
    del pretrained
    if recipe.start_from:
        _start_from(recipe.start_from, network, sets.classes)
    half = uses_bfloat16(recipe, fabric.device.type)
    trainer = Trainer(
        fabric,
        recipe,
        description,
        sets.streams,
        sets.validation,
        half,
        checkpoint,
        cache / "features",
    )
    trainer.fit(network.to(fabric.device), record / "tensorboard")
    fabric.barrier()
    return Fitted(network, trainer, sets)


def _launch(device: str | None) -> Fabric:
    """One process, or one of those that torchrun has started."""
    cuda = torch.cuda.is_available() and device != "cpu"
    if device == "cuda" and not cuda:
        raise TrainingError("cannot train on CUDA, as torch finds no GPU")
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    local = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    machines = (
        int(os.environ.get("WORLD_SIZE", "1")) // local if "LOCAL_WORLD_SIZE" in os.environ else 1
    )
    strategy = "ddp" if local * machines > 1 else "auto"
    fabric = Fabric(
        accelerator="cuda" if cuda else "cpu", devices=local, num_nodes=machines, strategy=strategy
    )
    if strategy == "ddp":
        fabric.launch()
    if not fabric.is_global_zero:
        logging.getLogger("harken").setLevel(logging.ERROR)
    return fabric


def uses_bfloat16(recipe: Recipe, device: str) -> bool:
    if recipe.precision != "auto":
        return recipe.precision == "bfloat16"
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _start_from(model: Path, network: Trainable, classes: tuple[str, ...]) -> None:
    known = read_description(model).classes
    if known != classes:
        difference = some_of(sorted(set(known) ^ set(classes))) or "their order"
        raise RecipeError(
            f"start_from: the classes of {model} and of the training data differ in {difference}"
        )
    load_strictly(network, read_weights(model / WEIGHTS_FILE), model / WEIGHTS_FILE)


def _check_streams(recipe: Recipe, sets: Sets) -> None:
    used, declined = set[Stream](), set[Stream]()
    for stage in (stage for stage in recipe.stages if stage.steps):
        shares = set(shares_for(stage.batch, sets.streams))
        used |= shares
        declined |= {name for name, share in stage.batch.items() if share == 0}
        if not (shares if isinstance(stage.objective, Reconstruction) else shares - {"unlabelled"}):
            raise RecipeError(
                f"stages.{stage.name}.batch: has no share for the data at hand: {', '.join(sets.streams)}"
            )
    for name in sorted(set(sets.streams) - used):
        if name not in declined:
            raise RecipeError(
                f"no stage's batch has a share for the {name} data, so it would go unused"
            )
        log.warning("The %s data goes unused, as the recipe gives it a share of 0", name)


def _claim(work: Path, recipe: Recipe, sets: Sets, processes: int, restart: bool) -> Path:
    """The checkpoint's path. One that is already there must be from the same recipe and data."""
    checkpoint, claim = work / "checkpoint.pt", work / "run.json"
    settings = finishing.without_paths(recipe) | {
        "encoder": recipe.encoder.model_dump(),
        "tuning": None,
    }
    held_out = [[item.digest for item in each.recordings] for each in sets.validation]
    identity = json.dumps([settings, sets.classes, sets.fingerprint, held_out, processes])
    if not claim.exists() or claim.read_text() != identity:
        if checkpoint.exists() and not restart:
            raise TrainingError(
                f"{work}: holds a run with other settings or data; repeat its command to resume it, "
                "or pass --overwrite to start again"
            )
        checkpoint.unlink(missing_ok=True)
        shutil.rmtree(work / "features", ignore_errors=True)
        write_text(claim, identity)
    return checkpoint
