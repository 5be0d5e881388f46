"""What the training loop asks of a stage's objective."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from harken.networks.trainable import ForwardOptions, Trainable
from harken.training.data.batches import Batch, Targets
from harken.training.objectives import augment
from harken.training.recipe.augmentation import Augmentation
from harken.training.validation import Validation

Losses = dict[str, Tensor]


class Objective(nn.Module, ABC):
    """Turns a batch into losses for the student, which is the network that is being trained."""

    # Of the figures that `validate` gives.
    higher_is_better: bool

    def __init__(self, network: Trainable, augmentation: Augmentation) -> None:
        super().__init__()
        self.student = network
        self.augmentation = augmentation
        self.distorting = ForwardOptions(distort=functools.partial(augment.distort, augmentation))

    @abstractmethod
    def forward(self, batch: Batch, step: int) -> Losses:
        """The weighted losses by name. Their sum is minimised."""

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

    def prepare(self, batch: Batch) -> tuple[Tensor, Targets]:
        """The student's inputs, and the targets, after a random shift in time."""
        network = self.student
        inputs = network.prepare(batch.inputs, self.augmentation.filterbank_jitter)
        deviation = self.augmentation.time_shift / network.settings.frame  # In frames.
        return augment.time_shift(
            inputs, batch.targets, deviation, network.time_axis, network.steps_per_frame
        )
