"""What a run needs to go on after it was stopped."""

import io
import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from harken.files import replacing
from harken.training.monitor import Entry

SECONDS_BETWEEN_CHECKPOINTS = 30.0
# A large model is saved less often, so that saving takes no more than this share of the time.
_MOST_TIME_SAVING = 0.02


@dataclass
class State:
    """How far a run has come."""

    stage: int = 0
    step: int = 0
    # The stage's best candidate so far.
    best_score: float = -math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    # What earlier stages left in parts that this one's objective does not hold.
    inherited_weights: dict[str, Tensor] = field(default_factory=dict)
    history: list[Entry] = field(default_factory=list)


class Saved(NamedTuple):
    state: State
    objective: dict[str, Any]
    optimiser: dict[str, Any]


class Checkpoint:
    """A file that is replaced as training goes on. With no path, nothing is saved."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._due_at = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS

    @property
    def exists(self) -> bool:
        return self.path is not None and self.path.exists()

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self._due_at

    def load(self) -> Saved | None:
        if self.path is None or not self.exists:
            return None
        contents = torch.load(self.path, map_location="cpu", weights_only=True)
        return Saved(State(**contents["state"]), contents["objective"], contents["optimiser"])

    def save(self, state: State, objective: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        if self.path is None:
            return
        began = time.monotonic()
        contents = {
            "state": vars(state),
            "objective": objective.state_dict(),
            "optimiser": optimiser.state_dict(),
        }
        # Through memory, as torch reports a full disk as a RuntimeError that names no cause.
        buffer = io.BytesIO()
        torch.save(contents, buffer)
        with replacing(self.path, durable=True) as draft:
            draft.write_bytes(buffer.getbuffer())
        now = time.monotonic()
        self._due_at = now + max(SECONDS_BETWEEN_CHECKPOINTS, (now - began) / _MOST_TIME_SAVING)
