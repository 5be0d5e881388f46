"""Masked reconstruction, which pretrains MAT-SED's context network without labels."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harken.networks.layers.heads import ReconstructionHead
from harken.networks.mat_sed import MatSedHead
from harken.networks.trainable import PLAIN, ForwardOptions, Trainable
from harken.training.data.batches import ALL_ROWS, Batch
from harken.training.objectives.base import Losses, Objective, Prepared, distorting
from harken.training.recipe.augmentation import Augmentation
from harken.training.recipe.objectives import Reconstruction
from harken.training.validation import Validation

_VALIDATION_BATCH = 8

# What becomes of a frame. As in BERT, one that is masked may also stay as it is.
_VISIBLE, _KEPT, _SWAPPED, _TOKEN = range(4)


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

    def prepare(self, batch: Batch) -> Prepared:
        return super().prepare(batch)._replace(masking=self.draw_masking(len(batch.inputs)))

    def forward(self, batch: Prepared, step: int, rows: slice = ALL_ROWS) -> Losses:
        assert batch.masking is not None
        options = distorting(batch.student_distortion, rows)
        return {"reconstruction": self.loss(batch.inputs, batch.masking, options, rows)}

    def loss(
        self,
        inputs: Tensor,
        masking: Tensor,
        options: ForwardOptions = PLAIN,
        rows: slice = ALL_ROWS,
    ) -> Tensor:
        """What some rows add to the mean squared error on the batch's masked frames."""
        with torch.no_grad():
            features = self.student.features(inputs[rows], options).float()  # (rows, frames, width)
        restored = self.head(self.student.context(self.corrupt(features, masking[rows])))
        errors = (restored.float() - features).square().mean(dim=2)
        masked = masking != _VISIBLE
        return (errors * masked[rows]).sum() / masked.sum()

    def draw_masking(self, batch: int) -> Tensor:
        """(batch, frames): what becomes of each frame, when random blocks are masked."""
        settings = self.settings
        frames = self.student.settings.frames
        device = self.head.mask_token.device

        frames_per_block = max(1, round(settings.block / self.student.settings.frame))
        blocks = math.ceil(frames / frames_per_block)
        ranks = torch.rand(batch, blocks, device=device).argsort(dim=1)
        masked_blocks = ranks < max(1, round(settings.masked * blocks))
        masked = masked_blocks.repeat_interleave(frames_per_block, dim=1)[:, :frames]

        draw = torch.rand(batch, frames, device=device)
        masking = torch.where(draw < settings.token + settings.swapped, _SWAPPED, _KEPT)
        masking = torch.where(draw < settings.token, _TOKEN, masking)
        return torch.where(masked, masking, _VISIBLE)

    def corrupt(self, features: Tensor, masking: Tensor) -> Tensor:
        """Put the mask token, or a random frame of these examples, where the masking says so."""
        positions = torch.randint(masking.numel(), masking.shape, device=features.device)
        random_frames = features.flatten(0, 1)[positions]
        masking = masking.unsqueeze(2)
        swapped = torch.where(masking == _SWAPPED, random_frames, features)
        return torch.where(masking == _TOKEN, self.head.mask_token, swapped)

    def validate(self, network: Trainable, sets: Sequence[Validation]) -> dict[str, float]:
        torch.manual_seed(0)  # The same masks every time, so that the losses can be compared.
        total = 0.0
        count = 0
        for validation in sets:
            for windows in validation.windows(_VALIDATION_BATCH):
                waveform = torch.from_numpy(windows).to(self.head.mask_token.device)
                loss = self.loss(network.prepare_audio(waveform), self.draw_masking(len(windows)))
                total += len(windows) * loss.item()
                count += len(windows)
        return {"loss": total / count}
