"""The one training loop."""

import logging
import math
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from harken.detection.detector import Detector
from harken.detection.model import Description
from harken.detection.torch_engine import TorchEngine
from harken.errors import TrainingError
from harken.files import replacing
from harken.networks.mat_sed import MatSed
from harken.terminal import progress_bar
from harken.training.batches import Batches, shares_for
from harken.training.objectives import Objective, build_objective
from harken.training.recipe import Recipe, Stage
from harken.training.sets import Sets

log = logging.getLogger(__name__)

SECONDS_BETWEEN_CHECKPOINTS = 120.0


@dataclass
class State:
    """How far a run has come. With the objective's and the optimiser's tensors, it is a checkpoint."""

    stage: int = 0
    step: int = 0
    best_score: float = -math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)


class Trainer:
    def __init__(self, fabric: Fabric, recipe: Recipe, sets: Sets, description: Description, checkpoint: Path) -> None:
        self._fabric, self._recipe, self._sets, self._description = fabric, recipe, sets, description
        self._checkpoint = checkpoint
        self.state = State()

    def fit(self, network: MatSed) -> None:
        """Take the network through every stage, from the checkpoint on if there is one."""
        saved = None
        if self._checkpoint.exists():
            saved = torch.load(self._checkpoint, map_location="cpu", weights_only=True)
            self.state = State(**saved["state"])
            log.info("Resuming %s after step %d", self._recipe.stages[self.state.stage].name, self.state.step)
        for index in range(self.state.stage, len(self._recipe.stages)):
            if self._recipe.stages[index].steps:
                self._run_stage(network, self._recipe.stages[index], saved)
                network.load_state_dict(self.state.best_weights)
            self.state, saved = State(stage=index + 1, history=self.state.history), None

    def _run_stage(self, network: MatSed, stage: Stage, saved: dict[str, Any] | None) -> None:
        state, seed = self.state, (self._recipe.seed, self.state.stage)
        seed_torch(*seed)
        objective = self._fabric.to_device(build_objective(network, self._recipe.augmentation, stage))
        optimiser = self._optimiser(objective, stage)
        if saved:
            objective.load_state_dict(saved["objective"])
            optimiser.load_state_dict(saved["optimiser"])
        model, wrapped_optimiser = self._fabric.setup(objective, optimiser)
        shares = shares_for(stage.batch, self._sets.streams)
        batches = Batches(self._sets.streams, shares, self._sets.classes, self._description.timing, seed)

        recent: dict[str, list[float]] = defaultdict(list)
        saved_at = time.monotonic()
        with progress_bar() as bar, ThreadPoolExecutor(1) as loader:
            task = bar.add_task(stage.name, total=stage.steps, completed=state.step)
            upcoming = loader.submit(batches.at, state.step + 1)
            for step in range(state.step + 1, stage.steps + 1):
                batch, upcoming = upcoming.result(), loader.submit(batches.at, step + 1)
                seed_torch(*seed, step)
                objective.train()
                with self._autocast():
                    losses = model(self._fabric.to_device(batch), step)
                loss = sum(losses.values())
                self._fabric.backward(loss)
                norm = self._fabric.clip_gradients(
                    model, wrapped_optimiser, max_norm=self._recipe.gradient_norm, error_if_nonfinite=False
                )
                if not (loss + norm).isfinite():
                    raise TrainingError(
                        f"{stage.name}: the loss or its gradient is not finite at step {step}; try lower learning rates"
                    )
                for group in optimiser.param_groups:
                    group["lr"] = group["full_rate"] * stage.rate_factor(step)
                wrapped_optimiser.step()
                wrapped_optimiser.zero_grad()
                objective.after_step(step)
                state.step = step

                for name, value in losses.items():
                    recent[name].append(value.item())
                bar.update(task, completed=step, description=f"{stage.name}, loss {loss.item():.3f}")
                validating = step == stage.steps or step % (stage.validate_every or stage.steps) == 0
                if validating or time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS:
                    scores = self._validate(objective, stage) if validating else {}
                    self._record(stage, {name: float(np.mean(values)) for name, values in recent.items()} | scores)
                    self._save(objective, optimiser)
                    recent.clear()
                    saved_at = time.monotonic()

    def _autocast(self) -> torch.autocast:
        # Not Fabric's mixed precision, which would also round the waveform and the targets to bfloat16.
        device = self._fabric.device.type
        half = self._recipe.precision == "bfloat16"
        if self._recipe.precision == "auto":
            half = torch.cuda.is_bf16_supported(False) if device == "cuda" else _cpu_has_bfloat16()
        return torch.autocast(device, torch.bfloat16, enabled=half)

    def _optimiser(self, objective: Objective, stage: Stage) -> torch.optim.AdamW:
        objective.requires_grad_(False)
        parts = objective.parts()
        groups = [{"params": parts[part], "full_rate": rate} for part, rate in stage.learning_rates.items() if rate]
        optimiser = torch.optim.AdamW(groups, weight_decay=self._recipe.weight_decay, fused=True)
        for group in optimiser.param_groups:
            for parameter in group["params"]:
                parameter.requires_grad_(True)
        return optimiser

    def _validate(self, objective: Objective, stage: Stage) -> dict[str, float]:
        """Score the stage's candidates, and keep the weights that it should pass on."""
        validation, scores = self._sets.validation, {}
        objective.eval()
        if validation is None or stage.keep == "last":
            self.state.best_weights = {}
        for name, network in objective.candidates().items():
            merit = -math.inf
            if validation is not None:
                with torch.no_grad(), self._autocast():
                    score = objective.validate(network, validation, self._detector)
                scores[f"{name} {objective.metric}"], merit = score, objective.sign * score
            # On a tie the later weights win: early ones all score a PSDS1 of zero.
            if not self.state.best_weights or merit >= self.state.best_score:
                self.state.best_score = merit
                self.state.best_weights = {key: tensor.cpu().clone() for key, tensor in network.state_dict().items()}
        return scores

    def _detector(self, network: MatSed) -> Detector:
        return Detector.of(TorchEngine(network), self._description)

    def _record(self, stage: Stage, figures: dict[str, float]) -> None:
        self.state.history.append({"stage": stage.name, "step": self.state.step, **figures})
        listed = ", ".join(f"{name} {value:.4f}" for name, value in figures.items())
        log.info("%s %d/%d: %s", stage.name, self.state.step, stage.steps, listed)

    def _save(self, objective: Objective, optimiser: torch.optim.Optimizer) -> None:
        contents = {"state": vars(self.state), "objective": objective.state_dict(), "optimiser": optimiser.state_dict()}
        with replacing(self._checkpoint) as draft, draft.open("wb") as file:
            torch.save(contents, file)


def _cpu_has_bfloat16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def seed_torch(*keys: int) -> None:
    """Random state is never saved: it follows from the seed, the stage and the step."""
    torch.manual_seed(int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0]))
