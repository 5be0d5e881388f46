"""The one training loop."""

import logging
import math
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from lightning_fabric import Fabric

from harken.errors import AudioError, TrainingError
from harken.model.description import Description
from harken.networks.mat_sed import MatSed
from harken.networks.trainable import Trainable
from harken.training.calibration import calibrate
from harken.training.checkpoint import Checkpoint, Saved, State
from harken.training.data.batches import Batch, Batches, shares_for
from harken.training.data.crops import Source
from harken.training.data.targets import TargetEncoder
from harken.training.feature_cache import FeatureCache
from harken.training.frozen import CachedHead, encoded_streams
from harken.training.launch import seed_torch, uses_bfloat16
from harken.training.monitor import Figures, Monitor, StageMonitor
from harken.training.objectives.base import Losses, Objective
from harken.training.objectives.building import build_objective
from harken.training.recipe.data import Stream
from harken.training.recipe.settings import Recipe
from harken.training.recipe.stages import Stage
from harken.training.step.accumulation import Accumulator
from harken.training.step.loading import load_batches
from harken.training.step.memory import explaining_memory
from harken.training.step.optimiser import build_optimiser
from harken.training.step.tally import Tally
from harken.training.validation import Validation

log = logging.getLogger(__name__)

_CALIBRATION_EXAMPLES = 48


@dataclass
class Trainer:
    fabric: Fabric
    recipe: Recipe
    description: Description
    streams: Mapping[Stream, Source]
    validation: Sequence[Validation]
    checkpoint: Checkpoint
    # The folder for a frozen encoder's features.
    features: Path
    state: State = field(default_factory=State)
    # The current stage's.
    accumulator: Accumulator | None = None

    def fit(self, network: Trainable, tensorboard: Path | None = None) -> None:
        """Take the network through every stage, from the checkpoint on if there is one."""
        with explaining_memory(self.fabric.device, self._memory_advice):
            self._run_stages(network, tensorboard)

    def _run_stages(self, network: Trainable, tensorboard: Path | None) -> None:
        stages = self.recipe.stages
        saved = self.checkpoint.load()
        if saved:
            self.state = saved.state
            network.load_state_dict(network.state_dict() | self.state.inherited_weights)
            log.info("Resuming %s after step %d", stages[self.state.stage].name, self.state.step)
        elif self.recipe.calibrate and not self.recipe.start_from:
            self._calibrate(network)

        shown = self.fabric.is_global_zero
        with closing(Monitor(self.state.history, tensorboard, shown)) as monitor:
            for stage in stages[self.state.stage :]:
                trained = self.as_trained_in(stage, network)
                if self.state.step < stage.steps:
                    with monitor.watching(stage, self.state.step) as stage_monitor:
                        self.run_stage(trained, stage, stage_monitor, saved)
                if stage.steps:
                    trained.load_state_dict(self.state.best_weights)
                self.state = self._next_state(network)
                saved = None

    def as_trained_in(self, stage: Stage, network: Trainable) -> Trainable:
        """The network, or its head on cached features."""
        if not self.recipe.caches(stage):
            return network
        assert isinstance(network, MatSed)
        use_int8 = self.recipe.cache_in_int8
        cache = FeatureCache(
            network.backbone, stage.fusion, self.features, self._use_bfloat16, use_int8
        )
        return CachedHead(network, cache)

    def run_stage(
        self, network: Trainable, stage: Stage, monitor: StageMonitor, saved: Saved | None = None
    ) -> None:
        """Take a stage's remaining steps, and leave the weights to pass on in `state`."""
        seed_torch(*self._stage_seed)
        objective = build_objective(network, stage, self.recipe.augmentation, self.description)
        objective.to(self.fabric.device)
        optimiser = self._optimiser(objective, stage)
        if saved:
            objective.load_state_dict(saved.objective)
            optimiser.load_state_dict(saved.optimiser)
        model, fabric_optimiser = self.fabric.setup(objective, optimiser)
        self.accumulator = Accumulator(
            self.fabric, objective, model, self._autocast, self.recipe.micro_batch
        )

        tally = Tally(self.fabric.device)
        steps = range(self.state.step + 1, stage.steps + 1)
        with closing(self._load_batches(network, stage, steps)) as batches:
            for step, batch in zip(steps, batches, strict=True):
                objective.train()
                tally.add(step, self._take_step(model, fabric_optimiser, batch, stage, step))
                objective.after_step(step)
                self.state.step = step

                validates = stage.validates_at(step)
                saves = self.fabric.is_global_zero and (validates or self.checkpoint.is_due)
                if validates or saves or tally.is_full:
                    self._report(tally.read(), objective, stage, monitor)
                if saves:
                    self.checkpoint.save(self.state, objective, optimiser)
        self.accumulator = None

    def _next_state(self, network: Trainable) -> State:
        state = State(stage=self.state.stage + 1, history=self.state.history)
        done = self.recipe.stages[: state.stage]
        trained_encoder = any(stage.steps and not self.recipe.caches(stage) for stage in done)
        if trained_encoder and any(map(self.recipe.caches, self.recipe.stages[state.stage :])):
            # A cached stage's checkpoint has only the head, and the encoder is no longer as loaded.
            state.inherited_weights = _copy_weights(network)
        return state

    def _take_step(
        self, model: Any, optimiser: Any, batch: Batch, stage: Stage, step: int
    ) -> Losses:
        """Move the weights once. `model` and `optimiser` are as Fabric has wrapped them."""
        assert self.accumulator
        losses = self.accumulator.backward(batch, step, seed=(*self._stage_seed, step))
        norm = self.fabric.clip_gradients(
            model, optimiser, max_norm=self.recipe.gradient_norm, error_if_nonfinite=False
        )
        for group in optimiser.param_groups:
            group["lr"] = group["full_rate"] * stage.rate_factor(step)
        optimiser.step()
        optimiser.zero_grad()
        assert norm is not None
        # A gradient that is not finite makes the losses NaN, and so shows when they are read.
        return {name: value + 0 * norm for name, value in losses.items()}

    def _report(
        self,
        losses: Mapping[int, Figures],
        objective: Objective,
        stage: Stage,
        monitor: StageMonitor,
    ) -> None:
        """Check and log the latest steps' losses, and validate if that is due after the last."""
        for step, figures in losses.items():
            if not all(map(math.isfinite, figures.values())):
                raise self._diverged(stage, step)
            validation = self._validate(objective, stage) if stage.validates_at(step) else None
            monitor.note(step, figures, validation)

    def _validate(self, objective: Objective, stage: Stage) -> dict[str, float]:
        """Score the stage's candidates, and keep the weights that it should pass on."""
        state = self.state
        objective.eval()
        if not self.validation or stage.keep == "last":
            state.best_weights = {}
        all_figures: dict[str, float] = {}
        for name, network in objective.candidates().items():
            figures = self._figures(objective, network, stage)
            all_figures |= {f"{name} {figure}": value for figure, value in figures.items()}
            total = sum(figures.values())
            score = total if objective.higher_is_better else -total
            # On a tie the later weights win: early ones all score a PSDS1 of zero.
            if not state.best_weights or score >= state.best_score:
                state.best_score = score
                state.best_weights = _copy_weights(network)
        return all_figures

    def _figures(self, objective: Objective, network: Trainable, stage: Stage) -> dict[str, float]:
        if not self.validation:
            return {}
        try:
            with torch.no_grad(), self._autocast():
                return objective.validate(network, self.validation)
        except AudioError as cause:
            # The audio has been read before, so the scores must be NaN.
            raise self._diverged(stage, self.state.step) from cause

    def _calibrate(self, network: Trainable) -> None:
        last = self.recipe.active_stages[-1]
        seed = (self.recipe.seed, len(self.recipe.stages))  # No stage has this one.
        batches = self._batches(last, self.streams, seed)
        count = math.ceil(_CALIBRATION_EXAMPLES / sum(last.batch.values()))
        with self._autocast():
            calibrate(network, [self.fabric.to_device(batches[number]) for number in range(count)])

    def _load_batches(self, network: Trainable, stage: Stage, steps: range) -> Generator[Batch]:
        streams = self.streams
        if isinstance(network, CachedHead):
            streams = encoded_streams(self.recipe, stage, streams, network.cache)
        batches = self._batches(stage, streams, self._stage_seed)
        return load_batches(batches, steps, self.fabric.device, self.recipe.workers)

    def _batches(
        self, stage: Stage, streams: Mapping[Stream, Source], seed: Sequence[int]
    ) -> Batches:
        encode = TargetEncoder(
            self.description.classes,
            self.description.timing,
            self.recipe.targets,
            self.recipe.teacher.weight,
            with_edges=self.recipe.has_edges,
        )
        return Batches(streams, shares_for(stage.batch, self.streams), encode, seed)

    def _optimiser(self, objective: Objective, stage: Stage) -> torch.optim.Optimizer:
        parts = objective.parts()
        if not any(parts[part] for part in stage.trained):
            raise TrainingError(
                f"{stage.name}: this network has none of the parts that the stage trains"
            )
        return build_optimiser(parts, stage.trained, self.recipe)

    @property
    def _stage_seed(self) -> tuple[int, ...]:
        return self.recipe.seed, self.state.stage

    @property
    def _use_bfloat16(self) -> bool:
        return uses_bfloat16(self.recipe, self.fabric.device.type)

    def _autocast(self) -> torch.autocast:
        # Fabric's own mixed precision would also round the waveform and the targets to bfloat16.
        return torch.autocast(self.fabric.device.type, torch.bfloat16, enabled=self._use_bfloat16)

    def _memory_advice(self) -> str:
        examples = self.accumulator.micro_batch if self.accumulator else None
        if examples and examples > 1:
            return (
                f"set the recipe's micro_batch to {examples // 2}, to take fewer examples at a "
                "time, and the run will go on from its last checkpoint"
            )
        return "end other programs that use it, or choose a smaller encoder or network.window"

    def _diverged(self, stage: Stage, step: int) -> TrainingError:
        kept = "no checkpoint was due yet"
        if self.checkpoint.exists:
            kept = f"the last good checkpoint is {self.checkpoint.path}"
        return TrainingError(
            f"{stage.name}: the loss became NaN or infinite at step {step}, "
            f"so try lower learning rates; {kept}"
        )


def _copy_weights(network: Trainable) -> dict[str, torch.Tensor]:
    return {key: tensor.cpu().clone() for key, tensor in network.state_dict().items()}
