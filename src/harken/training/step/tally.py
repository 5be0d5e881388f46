"""Losses that stay on the device for a few steps, as reading one waits for all queued work."""

import torch
from torch import Tensor

from harken.training.monitor import Figures
from harken.training.objectives.base import Losses

_STEPS_BETWEEN_READINGS_ON_GPU = 10


class Tally:
    def __init__(self, device: torch.device) -> None:
        self._capacity = _STEPS_BETWEEN_READINGS_ON_GPU if device.type == "cuda" else 1
        self._steps: dict[int, tuple[list[str], Tensor]] = {}

    @property
    def is_full(self) -> bool:
        return len(self._steps) >= self._capacity

    def add(self, step: int, losses: Losses) -> None:
        self._steps[step] = (list(losses), torch.stack(list(losses.values())))

    def read(self) -> dict[int, Figures]:
        """The losses of each step since the last reading."""
        figures = {
            step: dict(zip(names, values.tolist(), strict=True))
            for step, (names, values) in self._steps.items()
        }
        self._steps.clear()
        return figures
