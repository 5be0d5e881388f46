"""The one training loop."""

import io
import logging
import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from harken.errors import AudioError, TrainingError
from harken.files import replacing
from harken.model.description import Description
from harken.networks.mat_sed import MatSed
from harken.networks.trainable import Trainable
from harken.training.calibration import calibrate
from harken.training.data.batches import Batches, Collator, shares_for
from harken.training.data.crops import Source
from harken.training.feature_cache import FeatureCache
from harken.training.frozen import CachedMatSed, encoded_streams
from harken.training.monitor import Entry, Monitor
from harken.training.objectives.base import MaskedReconstruction, Objective
from harken.training.objectives.teacher import TEACHERS
from harken.training.recipe.settings import Recipe, Reconstruction, Stage, Stream
from harken.training.validation import Validation

log = logging.getLogger(__name__)

SECONDS_BETWEEN_CHECKPOINTS = 30.0
# A large model is saved less often, so that saving takes no more than this share of the time.
_MOST_TIME_SAVING = 0.02
_CALIBRATION_CLIPS = 48


@dataclass
class State:
    """How far a run has come. With the objective's and the optimiser's tensors, it is a checkpoint."""

    stage: int = 0
    step: int = 0
    best_score: float = -math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    history: list[Entry] = field(default_factory=list)


@dataclass
class Trainer:
    fabric: Fabric
    recipe: Recipe
    description: Description
    streams: Mapping[Stream, Source]
    validation: Sequence[Validation]
    half: bool
    checkpoint: Path
    features: Path
    state: State = field(default_factory=State)

    def fit(self, network: Trainable, tensorboard: Path) -> None:
        """Take the network through every stage, from the checkpoint on if there is one."""
        saved = None
        if self.checkpoint.exists():
            saved = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
            self.state = State(**saved["state"])
            log.info(
                "Resuming %s after step %d",
                self.recipe.stages[self.state.stage].name,
                self.state.step,
            )
        elif self.recipe.calibrate and not self.recipe.start_from:
            self._calibrate(network)
        with closing(
            Monitor(self.state.history, tensorboard if self.fabric.is_global_zero else None)
        ) as monitor:
            for index in range(self.state.stage, len(self.recipe.stages)):
                if (stage := self.recipe.stages[index]).steps:
                    if self.state.step < stage.steps:
                        with monitor.watching(stage, self.state.step):
                            self._run_stage(
                                self.as_trained_in(stage, network), stage, saved, monitor
                            )
                    network.load_state_dict(self.state.best_weights)
                self.state, saved = State(stage=index + 1, history=self.state.history), None

    def as_trained_in(self, stage: Stage, network: Trainable) -> Trainable:
        """The network, or the same weights reading cached features."""
        if not self.recipe.caches(stage):
            return network
        assert isinstance(network, MatSed)
        cache = FeatureCache(
            network, stage.fusion, self.features, self.half, self.recipe.cache_in_int8
        )
        return CachedMatSed(network, cache)

    def _calibrate(self, network: Trainable) -> None:
        last = [stage for stage in self.recipe.stages if stage.steps][-1]
        batches = self._batches(last, self.streams, (self.recipe.seed, len(self.recipe.stages)))
        count = math.ceil(_CALIBRATION_CLIPS / sum(last.batch.values()))
        with self._autocast():
            calibrate(network, [self.fabric.to_device(batches[number]) for number in range(count)])

    def _run_stage(
        self, network: Trainable, stage: Stage, saved: dict[str, Any] | None, monitor: Monitor
    ) -> None:
        fabric, state, seed = self.fabric, self.state, (self.recipe.seed, self.state.stage)
        seed_torch(*seed)
        objective, optimiser = self._set_up(network, stage)
        if saved:
            objective.load_state_dict(saved["objective"])
            optimiser.load_state_dict(saved["optimiser"])
        model, wrapped_optimiser = fabric.setup(objective, optimiser)
        streams = self.streams
        if isinstance(network, CachedMatSed):
            streams = encoded_streams(self.recipe, stage, streams, network.cache)
        batches = self._batches(stage, streams, seed)

        def batch_for(step: int) -> Any:
            return fabric.to_device(batches[(step - 1) * fabric.world_size + fabric.global_rank])

        save_at = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        with ThreadPoolExecutor(1) as loader:
            upcoming = loader.submit(batch_for, state.step + 1)
            for step in range(state.step + 1, stage.steps + 1):
                batch, upcoming = upcoming.result(), loader.submit(batch_for, step + 1)
                seed_torch(*seed, step, *[fabric.global_rank] * (fabric.world_size > 1))
                objective.train()
                with self._autocast():
                    losses = model(batch, step)
                loss = torch.stack(list(losses.values())).sum()
                fabric.backward(loss)
                norm = fabric.clip_gradients(
                    model,
                    wrapped_optimiser,
                    max_norm=self.recipe.gradient_norm,
                    error_if_nonfinite=False,
                )
                if norm is None or not (loss + norm).isfinite():
                    raise self._diverged(stage, step)
                for group in optimiser.param_groups:
                    group["lr"] = group["full_rate"] * stage.rate_factor(step)
                wrapped_optimiser.step()
                wrapped_optimiser.zero_grad()
                objective.after_step(step)
                state.step = step

                validating = (
                    step == stage.steps or step % (stage.validate_every or stage.steps) == 0
                )
                scores = self._validate(objective, stage) if validating else None
                monitor.note(step, {name: value.item() for name, value in losses.items()}, scores)
                if fabric.is_global_zero and (validating or time.monotonic() > save_at):
                    took = self._save(objective, optimiser)
                    save_at = time.monotonic() + max(
                        SECONDS_BETWEEN_CHECKPOINTS, took / _MOST_TIME_SAVING
                    )

    def _batches(
        self, stage: Stage, streams: Mapping[Stream, Source], seed: Sequence[int]
    ) -> Batches:
        collate = Collator(self.description.classes, self.description.timing, self.recipe.targets)
        return Batches(streams, shares_for(stage.batch, self.streams), collate, seed)

    def _set_up(self, network: Trainable, stage: Stage) -> tuple[Objective, torch.optim.Optimizer]:
        """The stage's objective, with every part frozen that the stage gives no rate."""
        settings, augmentation = stage.objective, self.recipe.augmentation
        objective: Objective
        if isinstance(settings, Reconstruction):
            assert isinstance(network, MatSed)
            objective = MaskedReconstruction(network, augmentation, settings).to(self.fabric.device)
            _train_only(objective, stage)
        else:
            _train_only(network, stage)  # First, so that the teacher can share what is frozen.
            objective = TEACHERS[settings.kind](network, augmentation, settings, self.description)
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
        return objective, torch.optim.AdamW(
            groups, weight_decay=self.recipe.weight_decay, fused=True
        )

    def _autocast(self) -> torch.autocast:
        # Not Fabric's mixed precision, which would also round the waveform and the targets to bfloat16.
        return torch.autocast(self.fabric.device.type, torch.bfloat16, enabled=self.half)

    def _validate(self, objective: Objective, stage: Stage) -> dict[str, float]:
        """Score the stage's candidates, and keep the weights that it should pass on."""
        state, scores = self.state, dict[str, float]()
        objective.eval()
        if not self.validation or stage.keep == "last":
            state.best_weights = {}
        for name, network in objective.candidates().items():
            try:
                with torch.no_grad(), self._autocast():
                    figures = (
                        objective.validate(network, self.validation) if self.validation else {}
                    )
            except (
                AudioError
            ) as cause:  # The audio has been read before, so the scores must be NaN.
                raise self._diverged(stage, state.step) from cause
            scores |= {f"{name} {figure}": value for figure, value in figures.items()}
            merit = objective.sign * sum(figures.values())
            # On a tie the later weights win: early ones all score a PSDS1 of zero.
            if not state.best_weights or merit >= state.best_score:
                state.best_score = merit
                state.best_weights = {
                    key: tensor.cpu().clone() for key, tensor in network.state_dict().items()
                }
        return scores

    def _diverged(self, stage: Stage, step: int) -> TrainingError:
        kept = (
            f"the last good checkpoint is {self.checkpoint}"
            if self.checkpoint.exists()
            else "no checkpoint was due yet"
        )
        return TrainingError(
            f"{stage.name}: the loss became NaN or infinite at step {step}, so try lower learning rates; {kept}"
        )

    def _save(self, objective: Objective, optimiser: torch.optim.Optimizer) -> float:
        """Write the checkpoint, and return the seconds that it took."""
        began, contents = time.monotonic(), io.BytesIO()
        # Through memory, as torch reports a full disk as a RuntimeError that names no cause.
        torch.save(
            {
                "state": vars(self.state),
                "objective": objective.state_dict(),
                "optimiser": optimiser.state_dict(),
            },
            contents,
        )
        with replacing(self.checkpoint, durable=True) as draft:
            draft.write_bytes(contents.getbuffer())
        return time.monotonic() - began


def _train_only(owner: Objective | Trainable, stage: Stage) -> None:
    owner.requires_grad_(False)
    for part in stage.trained:
        for parameter in owner.parts()[part]:
            parameter.requires_grad_(True)


def seed_torch(*keys: int) -> None:
    """Random state is never saved: it follows from the seed, the stage, the step and the rank."""
    torch.manual_seed(int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0]))
