"""The optimiser: AdamW, or Muon (Jordan et al., 2024) for the hidden layers' matrices."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from harken.training.recipe.settings import Recipe

_MOMENTUM = 0.9
# A few steps of this polynomial bring a matrix's singular values close to 1.
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEPS = 4
# The size of AdamW's usual update, so that the same rates suit both (Liu et al., 2025).
_UPDATE_SIZE = 0.2
# A thinner matrix is an input layer or a table, which Muon does not suit.
_THINNEST_MATRIX = 16


def build_optimiser(
    parts: Mapping[str, Sequence[nn.Parameter]], rates: Mapping[Any, float], recipe: Recipe
) -> torch.optim.Optimizer:
    """Each group keeps its part's rate as `full_rate`."""
    groups = []
    for part, rate in rates.items():
        takes_muon = recipe.optimiser == "muon" and part != "heads"
        matrices = {each for each in parts[part] if takes_muon and _is_matrix(each)}
        if others := [each for each in parts[part] if each not in matrices]:
            groups.append({"params": others, "full_rate": rate})
        if matrices:
            ordered = [each for each in parts[part] if each in matrices]
            groups.append({"params": ordered, "full_rate": rate, "muon": True})
    if recipe.optimiser == "adamw":
        return torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
    return _MuonAndAdamW(groups, betas=(0.9, 0.99), weight_decay=recipe.weight_decay, fused=True)


class _MuonAndAdamW(torch.optim.AdamW):
    """torch's own Muon takes no convolutions, and would need a second optimiser beside it."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"] if group.get("muon") else ():
                if parameter.grad is not None:
                    self._move(parameter, parameter.grad, group["lr"], group["weight_decay"])
                    parameter.grad = None  # So that AdamW passes it over.
        super().step()

    def _move(self, parameter: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        state = self.state[parameter]
        if not state:
            # AdamW looks for a step count in every state that it loads.
            state.update(momentum=torch.zeros_like(parameter), step=torch.zeros(()))
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        direction = gradient.lerp(momentum, _MOMENTUM).flatten(1)  # Nesterov's.
        size = _UPDATE_SIZE * math.sqrt(max(direction.shape))
        parameter.mul_(1 - rate * decay)
        parameter.sub_(_orthogonalised(direction).view_as(parameter), alpha=rate * size)


def _is_matrix(parameter: Tensor) -> bool:
    return parameter.ndim > 1 and min(parameter.shape[:2]) >= _THINNEST_MATRIX


def _orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    first, second, third = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=second, alpha=third)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=first)
    return matrix
