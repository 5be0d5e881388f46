"""The averaged teacher: a network whose weights are a running average of the student's."""

import copy

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from harken.networks.trainable import Trainable


def averaged_copy(student: Trainable) -> Trainable:
    """A copy to start the average from. Frozen parameters are shared, and take no more memory."""
    frozen = {
        id(parameter): parameter
        for parameter in student.parameters()
        if not parameter.requires_grad
    }
    return copy.deepcopy(student, memo=frozen).requires_grad_(False)


@torch.no_grad()
def update_average(teacher: nn.Module, student: nn.Module, decay: float, step: int) -> None:
    # Early on this is the plain mean of all steps, so that the random start is soon forgotten.
    decay = min(1 - 1 / (step + 1), decay)
    pairs = zip(teacher.parameters(), student.parameters(), strict=True)
    learning = [(average, current) for average, current in pairs if current.requires_grad]
    averages, currents = map(list, zip(*learning, strict=True))
    get_ema_multi_avg_fn(decay)(averages, currents, step)  # All of them in a few kernels.


@torch.no_grad()
def copy_batch_statistics(teacher: nn.Module, student: nn.Module) -> None:
    """For a teacher that never runs in training, and so gathers no statistics of its own."""
    for target, source in zip(teacher.modules(), student.modules(), strict=True):
        if isinstance(target, nn.BatchNorm2d):
            for name, buffer in target.named_buffers():
                buffer.copy_(source.get_buffer(name))
