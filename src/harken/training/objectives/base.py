"""What the loop asks of a stage's objective, and masked reconstruction."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.layers.heads import ReconstructionHead
from harken.networks.mat_sed import MatSed
from harken.networks.trainable import PLAIN, ForwardOptions, Trainable
from harken.training.data.batches import Batch, Targets
from harken.training.objectives import augment
from harken.training.recipe import settings as recipe
from harken.training.validation import Validation

Losses = dict[str, Tensor]


class Objective(nn.Module, ABC):
    """Called on a batch and a step, it gives the weighted losses, whose sum is minimised."""

    # Whether more (1) or less (-1) of what `validate` measures is better.
    sign: int

    def __init__(self, network: Trainable, augmentation: recipe.Augmentation) -> None:
        super().__init__()
        self.student = network
        self.augmentation = augmentation
        self.augmented = ForwardOptions(distort=functools.partial(augment.distort, augmentation))

    def parts(self) -> dict[str, list[nn.Parameter]]:
        return self.student.parts()

    def candidates(self) -> dict[str, Trainable]:
        """The networks that the stage may pass on."""
        return {"student": self.student}

    def after_step(self, step: int) -> None:
        """Called once the optimiser has moved the student."""

    @abstractmethod
    def validate(self, network: Trainable, sets: Sequence[Validation]) -> dict[str, float]:
        """Figures, whose sum ranks the candidates."""

    def shifted(self, batch: Batch) -> tuple[Tensor, Targets]:
        network, settings = self.student, self.augmentation
        inputs = network.prepare(batch.inputs, settings.filterbank_jitter)
        deviation = settings.time_shift / network.settings.frame
        inputs, frames = augment.time_shift(
            inputs, batch.targets.frames, deviation, network.time_axis, network.steps_per_frame
        )
        return inputs, batch.targets._replace(frames=frames)


class MaskedReconstruction(Objective):
    """The context network learns to restore blocks of frame features that were hidden from it."""

    sign = -1
    student: MatSed

    def __init__(
        self, network: MatSed, augmentation: recipe.Augmentation, settings: recipe.Reconstruction
    ) -> None:
        super().__init__(network, augmentation)
        self.settings = settings
        self.head = ReconstructionHead(
            network.settings.context.output_width, network.encoder.settings.width
        )

    def parts(self) -> dict[str, list[nn.Parameter]]:
        return super().parts() | {"heads": list(self.head.parameters())}

    def forward(self, batch: Batch, step: int) -> Losses:
        return {"reconstruction": self.loss(self.shifted(batch)[0], self.augmented)}

    def loss(self, inputs: Tensor, options: ForwardOptions = PLAIN) -> Tensor:
        with torch.no_grad():
            features = self.student.features(inputs, options).float()
        hidden, chosen = self.hide(features)
        return functional.mse_loss(
            self.head(self.student.context(hidden)[chosen]).float(), features[chosen]
        )

    def hide(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The features with random blocks masked, and the (batch, frames) flags of those blocks."""
        batch, frames, _ = features.shape
        block = max(1, round(self.settings.block / self.student.settings.frame))
        blocks = -(-frames // block)
        ranks = torch.rand(batch, blocks, device=features.device).argsort(dim=1)
        chosen = (ranks < max(1, round(self.settings.masked * blocks))).repeat_interleave(
            block, dim=1
        )[:, :frames]
        fate = torch.rand(batch, frames, 1, device=features.device)
        strangers = features.flatten(0, 1)[
            torch.randint(batch * frames, (batch, frames), device=features.device)
        ]
        masked = torch.where(
            fate < self.settings.token + self.settings.swapped, strangers, features
        )
        masked = torch.where(fate < self.settings.token, self.head.mask_token, masked)
        return torch.where(chosen[..., None], masked, features), chosen

    def validate(self, network: Trainable, sets: Sequence[Validation]) -> dict[str, float]:
        torch.manual_seed(0)  # The same masks every time, so that losses compare.
        total = count = 0.0
        for windows in (windows for each in sets for windows in each.windows(8)):
            waveform = torch.from_numpy(windows).to(self.head.mask_token.device)
            total += len(windows) * self.loss(network.prepare(waveform)).item()
            count += len(windows)
        return {"loss": total / count}
