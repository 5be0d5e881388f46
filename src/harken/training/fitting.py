"""Training one of a run's networks, from the listed recordings to its weights."""

import hashlib
import json
import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from lightning_fabric import Fabric

from harken.convert.pretrained import Pretrained, find_pretrained
from harken.detection.detector import Detector
from harken.detection.engines.torch import TorchEngine
from harken.errors import RecipeError, some_of
from harken.model.description import Description, usual_bands
from harken.model.folder import WEIGHTS_FILE, member_folders, read_description
from harken.model.timing import Timing
from harken.model.weights import load_strictly, read_weights
from harken.networks.building import build_trainable
from harken.networks.cnn import Cnn
from harken.networks.settings import CnnSettings, EncoderSettings
from harken.networks.trainable import Trainable
from harken.postprocess.settings import Rule
from harken.training.adapt import adapt_network, adapt_steps
from harken.training.checkpoint import Checkpoint
from harken.training.data.audio_cache import AudioCache
from harken.training.data.batches import shares_for
from harken.training.data.manifest import list_sets
from harken.training.data.partial import known_stretches
from harken.training.data.prepare import Sets, prepare_sets, sets_for
from harken.training.data.teacher import Teacher
from harken.training.launch import seed_torch
from harken.training.recipe.data import Stream
from harken.training.recipe.files import without_paths
from harken.training.recipe.settings import Recipe
from harken.training.record import RunRecord
from harken.training.survey import survey
from harken.training.trainer import Trainer

log = logging.getLogger(__name__)


class Fitted(NamedTuple):
    network: Trainable
    trainer: Trainer
    sets: Sets

    def detector(self) -> Detector:
        """The trained network in torch. A frozen encoder's features come from their cache."""
        trainer = self.trainer
        network = trainer.as_trained_in(trainer.recipe.active_stages[-1], self.network)
        return Detector.of(TorchEngine(network), trainer.description)


@dataclass
class Fitter:
    """Trains a run's networks in turn. Each goes on from its checkpoint, if it has one."""

    fabric: Fabric
    recipe: Recipe
    record: RunRecord
    # The recipe's, opened.
    teacher: Detector | None = None

    def __post_init__(self) -> None:
        data = self.recipe.data
        self._listed = list_sets(self.recipe, self.teacher.classes if self.teacher else ())
        self._cache = data.root / data.cache if data.cache else self.record.work
        self._scorer = Teacher(self.teacher, self._cache / "teacher") if self.teacher else None
        self._networks = 0

    def first(self) -> Fitted:
        """The recipe's own network. Its sets say what is held out, for the others too."""
        pretrained, encoder = _find_encoder(self.recipe)
        recipe, timing = self._adapted(self.recipe, encoder)
        sets = prepare_sets(self._listed, recipe, timing, self._audio(timing), self._scorer)
        survey(sets, timing)
        recipe = _with_steps(recipe, sets, timing)
        check_streams(recipe, set(sets.streams))
        if self.fabric.is_global_zero:
            self.record.claim(recipe, _identity(recipe, sets))
        self.fabric.barrier()
        return self._fit(recipe, pretrained, encoder, sets)

    def further(self, recipe: Recipe, first: Fitted, name: str) -> Fitted:
        """Another network on the same audio. `name` tells its stages from the others'."""
        stages = [each.model_copy(update={"name": f"{name}-{each.name}"}) for each in recipe.stages]
        recipe = recipe.model_copy(update={"stages": tuple(stages)})
        pretrained, encoder = _find_encoder(recipe)
        recipe, timing = self._adapted(recipe, encoder)
        sets = sets_for(recipe, timing, first.sets, self._audio(timing), self._scorer)
        return self._fit(_with_steps(recipe, sets, timing), pretrained, encoder, sets)

    def _adapted(self, recipe: Recipe, encoder: EncoderSettings | None) -> tuple[Recipe, Timing]:
        recipe = adapt_network(recipe, self._listed, encoder, self.teacher)
        try:
            recipe.network.check_encoder(encoder)
        except ValueError as cause:
            raise RecipeError(f"network: {cause}") from cause
        return recipe, Timing.of(encoder, recipe.network)

    def _audio(self, timing: Timing) -> AudioCache:
        threads = torch.get_num_threads()
        return AudioCache(self._cache / "audio", timing.sample_rate, self.recipe.data, threads)

    def _fit(
        self,
        recipe: Recipe,
        pretrained: Pretrained | None,
        encoder: EncoderSettings | None,
        sets: Sets,
    ) -> Fitted:
        seed_torch(recipe.seed)
        network = build_trainable(encoder, recipe.network, len(sets.classes))
        if pretrained:
            assert not isinstance(network, Cnn)
            pretrained.load_into(network)
            pretrained.weights.clear()  # They include the layers that were cut.
        if recipe.start_from and (source := self._source(recipe)):
            _start_from(source, network, sets.classes)
        else:
            recipe = recipe.model_copy(update={"start_from": None})

        number = self._networks
        self._networks += 1
        trainer = Trainer(
            fabric=self.fabric,
            recipe=recipe,
            description=_describe(recipe, encoder, sets, self.teacher),
            streams=sets.streams,
            validation=sets.validation,
            checkpoint=Checkpoint(self.record.checkpoint(number)),
            features=self._cache / "features",
        )
        trainer.fit(network.to(self.fabric.device), self.record.tensorboard(number))
        self.fabric.barrier()
        return Fitted(network, trainer, sets)

    def _source(self, recipe: Recipe) -> Path | None:
        """The part of `start_from` that has this network's system. A run may have kept only one."""
        assert recipe.start_from
        model = recipe.start_from
        folders = member_folders(model, read_description(model)) or [model]
        for folder in folders:
            stored = read_description(folder).read_architecture(folder)
            if stored.network.system == recipe.network.system:
                return folder
        return None if self.recipe.beside else folders[0]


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
    if recipe.beside:
        used |= {name for name in present if any(recipe.shares_of(name))}
    for name in sorted(present - used):
        if name not in declined:
            raise RecipeError(
                f"no stage's batch has a share for the {name} data, so it would go unused"
            )
        log.warning("The %s data goes unused, as the recipe gives it a share of 0", name)


def _find_encoder(recipe: Recipe) -> tuple[Pretrained | None, EncoderSettings | None]:
    choice = recipe.encoder
    if choice.weights == "none" or isinstance(recipe.network, CnnSettings):
        return None, None
    pretrained = find_pretrained(choice.weights)
    return pretrained, pretrained.cut(choice.layers, choice.taps, choice.pooling)


def _with_steps(recipe: Recipe, sets: Sets, timing: Timing) -> Recipe:
    # Scenes are mixed without end, however few the clips.
    windows = math.inf
    minutes = _labelled_minutes(sets, timing)
    if "clips" not in sets.training:
        windows = 60 * minutes * timing.sample_rate / timing.window
    return adapt_steps(recipe, minutes, windows)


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
            if not recipe.has_edges:
                rules = {label: rule for label, rule in rules.items() if rule.method != "edges"}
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
