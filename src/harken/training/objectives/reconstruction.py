"""Masked reconstruction, which pretrains MAT-SED's context network without labels."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.layers.heads import ReconstructionHead
from harken.networks.mat_sed import MatSedHead
from harken.networks.trainable import PLAIN, ForwardOptions, Trainable
from harken.training.data.batches import Batch
from harken.training.objectives.base import Losses, Objective
from harken.training.recipe.augmentation import Augmentation
from harken.training.recipe.objectives import Reconstruction
from harken.training.validation import Validation

_VALIDATION_BATCH = 8


class MaskedReconstruction(Objective):
    """The context network learns to restore blocks of frame features that were masked."""

    higher_is_better = False
    student: MatSedHead

    def __init__(
        self, network: MatSedHead, augmentation: Augmentation, settings: Reconstruction
    ) -> None:
        super().__init__(network, augmentation)
        self.settings = settings
        self.head = ReconstructionHead(network.settings.context.output_width, network.feature_width)

    def parts(self) -> dict[str, list[nn.Parameter]]:
        return super().parts() | {"heads": list(self.head.parameters())}

    def forward(self, batch: Batch, step: int) -> Losses:
        inputs, _ = self.prepare(batch)
        return {"reconstruction": self.loss(inputs, self.distorting)}

    def loss(self, inputs: Tensor, options: ForwardOptions = PLAIN) -> Tensor:
        """The mean squared error on the masked frames."""
        with torch.no_grad():
            features = self.student.features(inputs, options).float()  # (batch, frames, width)
        corrupted, masked = self.mask(features)
        restored = self.head(self.student.context(corrupted)[masked])  # (masked frames, width)
        return functional.mse_loss(restored.float(), features[masked])

    def mask(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The features with random blocks masked, and the (batch, frames) flags of those blocks."""
        settings = self.settings
        batch, frames, _ = features.shape
        device = features.device

        frames_per_block = max(1, round(settings.block / self.student.settings.frame))
        blocks = math.ceil(frames / frames_per_block)
        ranks = torch.rand(batch, blocks, device=device).argsort(dim=1)
        masked_blocks = ranks < max(1, round(settings.masked * blocks))
        masked = masked_blocks.repeat_interleave(frames_per_block, dim=1)[:, :frames]

        # As in BERT, a masked frame becomes the mask token or a random frame, or stays as it is.
        draw = torch.rand(batch, frames, 1, device=device)
        positions = torch.randint(batch * frames, (batch, frames), device=device)
        random_frames = features.flatten(0, 1)[positions]
        replaced = torch.where(draw < settings.token + settings.swapped, random_frames, features)
        replaced = torch.where(draw < settings.token, self.head.mask_token, replaced)
        return torch.where(masked.unsqueeze(2), replaced, features), masked

    def validate(self, network: Trainable, sets: Sequence[Validation]) -> dict[str, float]:
        torch.manual_seed(0)  # The same masks every time, so that the losses can be compared.
        total = 0.0
        count = 0
        for validation in sets:
            for windows in validation.windows(_VALIDATION_BATCH):
                waveform = torch.from_numpy(windows).to(self.head.mask_token.device)
                total += len(windows) * self.loss(network.prepare_audio(waveform)).item()
                count += len(windows)
        return {"loss": total / count}
