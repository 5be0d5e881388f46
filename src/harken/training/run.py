"""A training run, from a recipe to a model folder."""

import contextlib
import hashlib
import json
import logging
from pathlib import Path
from typing import NamedTuple

import torch
from lightning_fabric import Fabric

from harken.convert.pretrained import Pretrained, find_pretrained
from harken.detection.detector import Detector
from harken.errors import HarkenError, RecipeError, some_of
from harken.model.description import Description, Precision, usual_bands
from harken.model.folder import WEIGHTS_FILE, check_vacant, read_description
from harken.model.timing import Timing
from harken.model.weights import load_strictly, read_weights
from harken.networks.building import build_trainable
from harken.networks.settings import EncoderSettings
from harken.networks.trainable import Trainable
from harken.outputs import locked
from harken.postprocess.settings import Rule
from harken.training.adapt import adapt_network, adapt_steps
from harken.training.checkpoint import Checkpoint
from harken.training.data.audio_cache import AudioCache
from harken.training.data.batches import shares_for
from harken.training.data.manifest import list_sets
from harken.training.data.partial import known_stretches
from harken.training.data.prepare import Sets, prepare_sets
from harken.training.data.teacher import Teacher
from harken.training.finish import finish
from harken.training.launch import seed_torch
from harken.training.recipe.data import Stream
from harken.training.recipe.files import without_paths
from harken.training.recipe.settings import Recipe
from harken.training.record import RECORD_FOLDER, RunRecord
from harken.training.survey import survey
from harken.training.trainer import Trainer

log = logging.getLogger(__name__)


class Fitted(NamedTuple):
    network: Trainable
    trainer: Trainer
    sets: Sets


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
            network, trainer, sets = fit(fabric, recipe, record, teacher)
        except HarkenError:
            if fabric.is_global_zero and not record.checkpoint.exists():
                record.remove_work()  # There is nothing to resume, and it may be gigabytes.
            raise
        if not fabric.is_global_zero:
            return
        report = finish(
            network, trainer.description, trainer.recipe, sets, output, precision, overwrite
        )
        record.publish(trainer.recipe, trainer.state.history, report)
        record.remove_work()
    for line in report.splitlines():
        log.info("%s", line.rstrip())
    log.info("Use the model with: harken detect AUDIO --model %s", output)


def fit(
    fabric: Fabric, recipe: Recipe, record: RunRecord, teacher: Detector | None = None
) -> Fitted:
    """Train a network, or go on from the record's checkpoint, without writing a model."""
    listed = list_sets(recipe, teacher.classes if teacher else ())
    pretrained, encoder = _find_encoder(recipe)
    teacher_timing = teacher.description.timing if teacher else None
    recipe = adapt_network(recipe, listed, encoder, teacher_timing)
    try:
        recipe.network.check_encoder(encoder)
    except ValueError as cause:
        raise RecipeError(f"network: {cause}") from cause

    timing = Timing.of(encoder, recipe.network)
    cache = recipe.data.root / recipe.data.cache if recipe.data.cache else record.work
    audio = AudioCache(cache / "audio", timing.sample_rate, recipe.data, torch.get_num_threads())
    scorer = Teacher(teacher, cache / "teacher") if teacher else None
    sets = prepare_sets(listed, recipe, timing, audio, scorer)
    survey(sets, timing)
    recipe = adapt_steps(recipe, _labelled_minutes(sets, timing))
    check_streams(recipe, set(sets.streams))
    if fabric.is_global_zero:
        record.claim(recipe, _identity(recipe, sets))
    fabric.barrier()

    seed_torch(recipe.seed)
    network = build_trainable(encoder, recipe.network, len(sets.classes))
    if pretrained:
        pretrained.load_into(network)
    del pretrained  # It also holds the layers that were cut.
    if recipe.start_from:
        _start_from(recipe.start_from, network, sets.classes)

    trainer = Trainer(
        fabric=fabric,
        recipe=recipe,
        description=_describe(recipe, encoder, sets, teacher),
        streams=sets.streams,
        validation=sets.validation,
        checkpoint=Checkpoint(record.checkpoint),
        features=cache / "features",
    )
    trainer.fit(network.to(fabric.device), record.tensorboard)
    fabric.barrier()
    return Fitted(network, trainer, sets)


def check_streams(recipe: Recipe, present: set[Stream]) -> None:
    """Each stage needs data that it can learn from, and no data may go unused by accident."""
    used: set[Stream] = set()
    declined: set[Stream] = set()
    for stage in recipe.active_stages:
        drawn = set(shares_for(stage.batch, present))
        used |= drawn
        declined |= {name for name, share in stage.batch.items() if share == 0}
        needs_labels = not (stage.reconstructs or recipe.teacher.model)
        if not (drawn - {"unlabelled"} if needs_labels else drawn):
            at_hand = ", ".join(sorted(present))
            raise RecipeError(
                f"stages.{stage.name}.batch: has no share for the data at hand: {at_hand}"
            )
    for name in sorted(present - used):
        if name not in declined:
            raise RecipeError(
                f"no stage's batch has a share for the {name} data, so it would go unused"
            )
        log.warning("The %s data goes unused, as the recipe gives it a share of 0", name)


def _find_encoder(recipe: Recipe) -> tuple[Pretrained | None, EncoderSettings | None]:
    choice = recipe.encoder
    if choice.weights == "none":
        return None, None
    pretrained = find_pretrained(choice.weights)
    return pretrained, pretrained.cut(choice.layers, choice.taps, choice.pooling)


def _labelled_minutes(sets: Sets, timing: Timing) -> float:
    """Of the audio that labels or a teacher say anything about."""
    seconds = 0.0
    for role, recordings in sets.training.items():
        for decoded in recordings:
            if role != "unlabelled" or decoded.teacher_scores:
                stretches = known_stretches(decoded.recording, decoded.length / timing.sample_rate)
                seconds += sum(end - start for start, end in stretches)
    return seconds / 60


def _describe(
    recipe: Recipe, encoder: EncoderSettings | None, sets: Sets, teacher: Detector | None
) -> Description:
    recordings = [decoded.recording for decoded in sets.training_recordings]
    events = (event for recording in recordings for event in recording.events or ())
    bands = usual_bands(events, sets.classes)
    postprocessing = recipe.postprocessing
    if not sets.validation and any(recording.checked is not None for recording in recordings):
        default = _with_least_peak(postprocessing.default, recipe.tuning.least_peak)
        postprocessing = postprocessing.model_copy(update={"default": default})
    if teacher:
        taught = [label for label in teacher.classes if label in sets.classes]
        inherited = teacher.description.bands
        bands = {label: inherited[label] for label in taught if label in inherited} | bands
        if recipe.teacher.keep_rules:
            rules = {label: teacher.postprocessing.rule(label) for label in taught}
            # The scores that the student learns have been through the teacher's mask already.
            changes = {"classes": rules | postprocessing.classes, "weak_mask": False}
            postprocessing = postprocessing.model_copy(update=changes)
    return Description.of(
        encoder,
        recipe.network,
        sets.classes,
        postprocessing=postprocessing.for_classes(sets.classes),
        bands=bands,
    )


def _with_least_peak(rule: Rule, peak: float) -> Rule:
    """A median filter's events with their ends as they are, but only those that reach a peak."""
    if rule.method != "median" or peak <= rule.threshold:
        return rule
    return Rule(method="hysteresis", length=rule.length, low=rule.threshold, threshold=peak)


def _start_from(model: Path, network: Trainable, classes: tuple[str, ...]) -> None:
    known = read_description(model).classes
    if known != classes:
        difference = some_of(sorted(set(known) ^ set(classes))) or "their order"
        raise RecipeError(
            f"start_from: the classes of {model} and of the training data differ in {difference}"
        )
    load_strictly(network, read_weights(model / WEIGHTS_FILE), model / WEIGHTS_FILE)


def _identity(recipe: Recipe, sets: Sets) -> str:
    """A checksum of all that decides what is learnt. A run may resume on other hardware."""
    recipe = recipe.model_copy(update={"micro_batch": None, "workers": None})
    settings = without_paths(recipe) | {"encoder": recipe.encoder.model_dump(), "tuning": None}
    held_out = [
        [(decoded.digest, decoded.first) for decoded in each.recordings] for each in sets.validation
    ]
    parts = [settings, sets.classes, sets.fingerprint, held_out]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
