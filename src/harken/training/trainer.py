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
from harken.parallel import in_order
from harken.training.calibration import calibrate
from harken.training.checkpoint import Checkpoint, Saved, State
from harken.training.data.batches import Batch, Batches, shares_for
from harken.training.data.crops import Source
from harken.training.data.targets import TargetEncoder
from harken.training.feature_cache import FeatureCache
from harken.training.frozen import CachedHead, encoded_streams
from harken.training.launch import seed_torch, uses_bfloat16
from harken.training.monitor import Monitor, StageMonitor
from harken.training.objectives.base import Objective
from harken.training.objectives.building import build_objective
from harken.training.recipe.data import Stream
from harken.training.recipe.settings import Recipe
from harken.training.recipe.stages import Stage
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

    def fit(self, network: Trainable, tensorboard: Path | None = None) -> None:
        """Take the network through every stage, from the checkpoint on if there is one."""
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

        steps = range(self.state.step + 1, stage.steps + 1)
        with closing(self._load_batches(network, stage, steps)) as batches:
            for step, batch in zip(steps, batches, strict=True):
                objective.train()
                losses = self._take_step(model, fabric_optimiser, batch, stage, step)
                objective.after_step(step)
                self.state.step = step

                validates = stage.validates_at(step)
                monitor.note(step, losses, self._validate(objective, stage) if validates else None)
                if self.fabric.is_global_zero and (validates or self.checkpoint.is_due):
                    self.checkpoint.save(self.state, objective, optimiser)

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
    ) -> dict[str, float]:
        """Move the weights once. `model` and `optimiser` are as Fabric has wrapped them."""
        fabric = self.fabric
        keys = (*self._stage_seed, step)
        if fabric.world_size > 1:
            keys += (fabric.global_rank,)  # Each process draws its own augmentation.
        seed_torch(*keys)

        with self._autocast():
            losses = model(batch, step)
        loss = torch.stack(list(losses.values())).sum()
        fabric.backward(loss)
        norm = fabric.clip_gradients(
            model, optimiser, max_norm=self.recipe.gradient_norm, error_if_nonfinite=False
        )
        if norm is None or not (loss + norm).isfinite():
            raise self._diverged(stage, step)

        for group in optimiser.param_groups:
            group["lr"] = group["full_rate"] * stage.rate_factor(step)
        optimiser.step()
        optimiser.zero_grad()
        return {name: value.item() for name, value in losses.items()}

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
        """This process's batch for each step, prepared on a thread one step ahead."""
        fabric = self.fabric
        streams = self.streams
        if isinstance(network, CachedHead):
            streams = encoded_streams(self.recipe, stage, streams, network.cache)
        batches = self._batches(stage, streams, self._stage_seed)

        def load(step: int) -> Batch:
            return fabric.to_device(batches[(step - 1) * fabric.world_size + fabric.global_rank])

        return in_order(load, steps, threads=1, ahead=1)

    def _batches(
        self, stage: Stage, streams: Mapping[Stream, Source], seed: Sequence[int]
    ) -> Batches:
        encode = TargetEncoder(
            self.description.classes,
            self.description.timing,
            self.recipe.targets,
            self.recipe.teacher.weight,
        )
        return Batches(streams, shares_for(stage.batch, self.streams), encode, seed)

    def _optimiser(self, objective: Objective, stage: Stage) -> torch.optim.Optimizer:
        parts = objective.parts()
        groups = [
            {"params": parts[part], "full_rate": rate}
            for part, rate in stage.trained.items()
            if parts[part]
        ]
        if not groups:
            raise TrainingError(
                f"{stage.name}: this network has none of the parts that the stage trains"
            )
        return torch.optim.AdamW(groups, weight_decay=self.recipe.weight_decay, fused=True)

    @property
    def _stage_seed(self) -> tuple[int, ...]:
        return self.recipe.seed, self.state.stage

    @property
    def _use_bfloat16(self) -> bool:
        return uses_bfloat16(self.recipe, self.fabric.device.type)

    def _autocast(self) -> torch.autocast:
        # Fabric's own mixed precision would also round the waveform and the targets to bfloat16.
        return torch.autocast(self.fabric.device.type, torch.bfloat16, enabled=self._use_bfloat16)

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
