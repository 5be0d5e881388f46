"""What the training loop asks of a stage's objective."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from harken.networks.trainable import ForwardOptions, Trainable
from harken.training.data.batches import ALL_ROWS, Batch, Targets, send
from harken.training.objectives import augment
from harken.training.recipe.augmentation import Augmentation
from harken.training.validation import Validation

Losses = dict[str, Tensor]


class Prepared(NamedTuple):
    """A whole batch on the device, with all that is drawn for it before it is divided."""

    inputs: Tensor
    targets: Targets
    # The student and the teacher each get their own.
    student_distortion: augment.Distortion
    teacher_distortion: augment.Distortion
    # (batch, frames), where the objective hides frames: what becomes of each.
    masking: Tensor | None = None
    # What only the student gets, in the examples that the teacher labels.
    noise: augment.Distortion | None = None


def distorting(distortion: augment.Distortion, rows: slice | Tensor) -> ForwardOptions:
    return ForwardOptions(distort=functools.partial(distortion.apply, rows=rows))


class Objective(nn.Module, ABC):
    """Turns a batch into losses for the student, which is the network that is being trained."""

    # Of the figures that `validate` gives.
    higher_is_better: bool

    def __init__(self, network: Trainable, augmentation: Augmentation) -> None:
        super().__init__()
        self.student = network
        self.augmentation = augmentation

    @abstractmethod
    def forward(self, batch: Prepared, step: int, rows: slice = ALL_ROWS) -> Losses:
        """What some rows add to the batch's weighted losses, by name. Their sum is minimised."""

    @abstractmethod
    def validate(self, network: Trainable, sets: Sequence[Validation]) -> dict[str, float]:
        """A candidate's figures by name. Their sum ranks the candidates."""

    def parts(self) -> dict[str, list[nn.Parameter]]:
        """The parameters, in the groups that a stage sets learning rates for."""
        return self.student.parts()

    def candidates(self) -> dict[str, Trainable]:
        """The networks that the stage may pass on."""
        return {"student": self.student}

    def after_step(self, step: int) -> None:
        """Called once the optimiser has moved the student."""

    def prepare(self, batch: Batch) -> Prepared:
        """Augment a batch from the host, and send it to the student's device."""
        device = next(self.student.parameters()).device
        inputs, targets = self.augmented(send(batch.inputs, device), batch.targets)
        return Prepared(
            inputs,
            targets.to(device),
            student_distortion=augment.Distortion.draw(self.augmentation, len(inputs)),
            teacher_distortion=augment.Distortion.draw(self.augmentation, len(inputs)),
        )

    def augmented(self, inputs: Tensor, targets: Targets) -> tuple[Tensor, Targets]:
        """The student's inputs, and the targets, after a random shift in time."""
        network = self.student
        inputs = network.prepare(inputs, self.augmentation.filterbank_jitter)
        deviation = self.augmentation.time_shift / network.settings.frame  # In frames.
        return augment.time_shift(
            inputs, targets, deviation, network.time_axis, network.steps_per_frame
        )
