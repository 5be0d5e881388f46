"""Losses that read only what is known."""

import torch
from torch import Tensor
from torch.nn import functional

from harken.training.data.batches import ALL_ROWS


def cross_entropy(scores: Tensor, targets: Tensor, positive_weight: float = 1.0) -> Tensor:
    """The binary cross-entropy of each score, in float32, weighted by its target."""
    with torch.autocast(scores.device.type, enabled=False):
        losses = functional.binary_cross_entropy(scores.nan_to_num(0.5), targets, reduction="none")
        if positive_weight != 1:
            losses = losses * (1 + (positive_weight - 1) * targets)
        # torch raises on a NaN score. Adding it back lets the loop report that training diverged.
        return losses + 0 * scores.detach()


def masked_mean(losses: Tensor, known: Tensor, rows: slice = ALL_ROWS) -> Tensor:
    """The mean of (batch, frames, classes) or (batch, classes) losses, where any class is known.

    `known` is for the whole batch, and `losses` for these rows, which give their part of its mean.
    As published, an unknown class adds nothing and still counts in the divisor.
    """
    if losses.ndim == 2:
        losses = losses.unsqueeze(1)
        known = known.unsqueeze(1)
    _, frames, classes = losses.shape
    total = (losses * known[rows]).mean(dim=1).sum()
    known_examples = known.any(dim=2).float().mean(dim=1).sum()  # A part of one counts in part.
    return total / (known_examples.clamp(min=1 / frames) * classes)
