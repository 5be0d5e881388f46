"""A training run, from a recipe to a model folder."""

import json
import logging
import os
import shutil
from collections import Counter
from pathlib import Path

import tomli_w
import torch
from lightning_fabric import Fabric

from harken.convert.pretrained import find_pretrained
from harken.detection.model import Description, Precision, Timing
from harken.errors import RecipeError, TrainingError
from harken.files import replacing
from harken.networks.building import build_trainable
from harken.networks.mat_sed import MatSed
from harken.report.plots import plot_history
from harken.training import finishing
from harken.training.adapt import adapt_network, adapt_steps
from harken.training.batches import shares_for
from harken.training.examples import Source
from harken.training.frozen import CachedMatSed, Encoded, FeatureCache
from harken.training.loop import Trainer, seed_torch
from harken.training.recipe import Recipe, Reconstruction, Stream
from harken.training.recipe_files import to_table
from harken.training.sets import Sets, prepare_sets
from harken.training.sources import list_sets
from harken.training.survey import survey

log = logging.getLogger(__name__)

# The record of the run, which the model does not need, and in it what is removed once the model is written.
RECORD_FOLDER, WORK_FOLDER = "training", "unfinished"


def train(recipe: Recipe, output: Path, device: str | None, precision: Precision, restart: bool) -> None:
    fabric = _launch(device)
    record, work = output / RECORD_FOLDER, output / RECORD_FOLDER / WORK_FOLDER
    listed = list_sets(recipe)
    pretrained = None if recipe.encoder.weights == "none" else find_pretrained(recipe.encoder.weights)
    encoder = pretrained.cut(recipe.encoder.layers, recipe.encoder.taps) if pretrained else None
    recipe = adapt_network(recipe, listed, encoder)
    try:
        recipe.network.check_encoder(encoder.kind if encoder else None)
    except ValueError as cause:
        raise RecipeError(f"network: {cause}") from cause
    timing = Timing.of(encoder, recipe.network)
    sets = prepare_sets(listed, recipe, timing, work / "audio")
    survey(sets, timing)
    labelled = sum(item.length for role, items in sets.training.items() if role != "unlabelled" for item in items)
    recipe = adapt_steps(recipe, labelled / timing.sample_rate / 60)
    _check_streams(recipe, sets)
    with fabric.rank_zero_first():
        checkpoint = _claim(work, recipe, sets, fabric.world_size, restart)
        _write_text(record / "recipe.toml", tomli_w.dumps(to_table(recipe)))

    postprocessing = recipe.postprocessing.for_classes(sets.classes)
    description = Description(
        classes=sets.classes, timing=timing, encoder=encoder, network=recipe.network, postprocessing=postprocessing
    )
    seed_torch(recipe.seed)
    network = build_trainable(encoder, recipe.network, len(sets.classes))
    if pretrained:
        pretrained.load_into(network)
    del pretrained
    trained, streams, half = network.to(fabric.device), sets.streams, _uses_bfloat16(recipe, fabric.device.type)
    if recipe.cached_examples:
        assert encoder and isinstance(network, MatSed)
        cache = FeatureCache(network, work / "features", half)
        trained = CachedMatSed(encoder, network.settings, len(sets.classes)).to(fabric.device)
        trained.load_state_dict(network.state_dict())
        trained.use(cache)
        streams = _encoded(recipe, sets, cache)

    trainer = Trainer(fabric, recipe, description, streams, sets.validation, half, checkpoint)
    trainer.fit(trained, record / "tensorboard")
    fabric.barrier()
    if fabric.is_global_zero:
        network.load_state_dict(trained.state_dict())
        _write_text(record / "history.json", json.dumps(trainer.state.history) + "\n")
        plot_history(trainer.state.history, record / "curves.png")
        _write_text(record / "report.txt", finishing.finish(network, description, recipe, sets, output, precision))
        shutil.rmtree(work)


def _launch(device: str | None) -> Fabric:
    """One process, or one of those that torchrun has started."""
    cuda = torch.cuda.is_available() and device != "cpu"
    if device == "cuda" and not cuda:
        raise TrainingError("cannot train on CUDA, as torch finds no GPU")
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    local = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    machines = int(os.environ.get("WORLD_SIZE", "1")) // local if "LOCAL_WORLD_SIZE" in os.environ else 1
    strategy = "ddp" if local * machines > 1 else "auto"
    fabric = Fabric(accelerator="cuda" if cuda else "cpu", devices=local, num_nodes=machines, strategy=strategy)
    if strategy == "ddp":
        fabric.launch()
    if not fabric.is_global_zero:
        logging.getLogger("harken").setLevel(logging.ERROR)
    return fabric


def _uses_bfloat16(recipe: Recipe, device: str) -> bool:
    if recipe.precision != "auto":
        return recipe.precision == "bfloat16"
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _encoded(recipe: Recipe, sets: Sets, cache: FeatureCache) -> dict[Stream, Source]:
    """Each stream gets the share of the cached examples that it has in the draws of all stages."""
    draws: Counter[Stream] = Counter()
    for stage in recipe.stages:
        draws.update({name: share * stage.steps for name, share in shares_for(stage.batch, sets.streams).items()})
    counts = shares_for(draws, sets.streams, min(recipe.cached_examples, draws.total()))
    log.info("Encoding %d training windows", sum(counts.values()))
    return {
        name: Encoded(name, sets.streams[name], max(1, count), cache, recipe.augmentation, (recipe.seed, number))
        for number, (name, count) in enumerate(counts.items())
    }


def _check_streams(recipe: Recipe, sets: Sets) -> None:
    used = set()
    for stage in (stage for stage in recipe.stages if stage.steps):
        shares = set(shares_for(stage.batch, sets.streams))
        used |= shares
        if not (shares if isinstance(stage.objective, Reconstruction) else shares - {"unlabelled"}):
            raise RecipeError(
                f"stages.{stage.name}.batch: has no share for the data at hand: {', '.join(sets.streams)}"
            )
    if unused := set(sets.streams) - used:
        raise RecipeError(f"no stage's batch has a share for the {min(unused)} data, so it would go unused")


def _claim(work: Path, recipe: Recipe, sets: Sets, processes: int, restart: bool) -> Path:
    """The checkpoint's path. One that is already there must be from the same recipe and data."""
    checkpoint, claim = work / "checkpoint.pt", work / "run.json"
    settings = finishing.without_paths(recipe) | {"encoder": recipe.encoder.model_dump(), "tuning": None}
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
        _write_text(claim, identity)
    return checkpoint


def _write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
