"""What a stage learns: masked reconstruction, or detection under a mean teacher."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.detection.detector import Detector
from harken.networks.heads import ReconstructionHead
from harken.networks.mat_sed import MatSed
from harken.networks.settings import Fusion
from harken.training import augment, recipe
from harken.training.batches import Batch, Targets
from harken.training.validation import Validation

Losses = dict[str, Tensor]


class Objective(nn.Module, ABC):
    """Called on a batch and a step, it gives the weighted losses, whose sum is minimised."""

    # What `validate` measures, and whether more is better (1) or worse (-1).
    metric: str
    sign: int

    def __init__(self, network: MatSed, augmentation: recipe.Augmentation) -> None:
        super().__init__()
        self.student = network
        self.augmentation = augmentation

    def parts(self) -> dict[str, list[nn.Parameter]]:
        return self.student.parts()

    def candidates(self) -> dict[str, MatSed]:
        """The networks that the stage may pass on."""
        return {"student": self.student}

    def after_step(self, step: int) -> None:
        """Called once the optimiser has moved the student."""

    @abstractmethod
    def validate(self, network: MatSed, validation: Validation, detector: Callable[[MatSed], Detector]) -> float: ...

    def shifted_mel(self, batch: Batch) -> tuple[Tensor, Targets]:
        mel = self.student.encoder.front_end(batch.waveform, self.augmentation.filterbank_jitter)
        deviation = self.augmentation.time_shift / self.student.settings.frame
        mel, frames = augment.time_shift(mel, batch.targets.frames, deviation)
        return mel, batch.targets._replace(frames=frames)

    def own_view(self, mel: Tensor) -> Tensor:
        return augment.own_view(mel, self.augmentation, self.student.encoder.front_end.units_per_decibel)


class MaskedReconstruction(Objective):
    """The context network learns to restore blocks of frame features that were hidden from it."""

    metric, sign = "loss", -1

    def __init__(self, network: MatSed, augmentation: recipe.Augmentation, settings: recipe.Reconstruction) -> None:
        super().__init__(network, augmentation)
        self.settings = settings
        self.head = ReconstructionHead(network.settings.context.width, network.encoder.settings.width)

    def parts(self) -> dict[str, list[nn.Parameter]]:
        return super().parts() | {"heads": list(self.head.parameters())}

    def forward(self, batch: Batch, step: int) -> Losses:
        return {"reconstruction": self.loss(self.own_view(self.shifted_mel(batch)[0]))}

    def loss(self, mel: Tensor) -> Tensor:
        with torch.no_grad():
            features = self.student.features(mel).float()
        hidden, chosen = self.hide(features)
        return functional.mse_loss(self.head(self.student.context(hidden)[chosen]).float(), features[chosen])

    def hide(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The features with random blocks masked, and the (batch, frames) flags of those blocks."""
        batch, frames, _ = features.shape
        block = max(1, round(self.settings.block / self.student.settings.frame))
        blocks = -(-frames // block)
        ranks = torch.rand(batch, blocks, device=features.device).argsort(dim=1)
        chosen = (ranks < max(1, round(self.settings.masked * blocks))).repeat_interleave(block, dim=1)[:, :frames]
        fate = torch.rand(batch, frames, 1, device=features.device)
        strangers = features.flatten(0, 1)[torch.randint(batch * frames, (batch, frames), device=features.device)]
        masked = torch.where(fate < self.settings.token + self.settings.swapped, strangers, features)
        masked = torch.where(fate < self.settings.token, self.head.mask_token, masked)
        return torch.where(chosen[..., None], masked, features), chosen

    def validate(self, network: MatSed, validation: Validation, detector: Callable[[MatSed], Detector]) -> float:
        torch.manual_seed(0)  # The same masks every time, so that losses compare.
        total = count = 0.0
        for windows in validation.windows(8):
            waveform = torch.from_numpy(windows).to(self.head.mask_token.device)
            total += len(windows) * self.loss(network.encoder.front_end(waveform)).item()
            count += len(windows)
        return total / count


class MeanTeacher(Objective):
    """The student learns from the labels, and from a running average of itself, which alone sees local windows."""

    metric, sign = "PSDS1", 1

    def __init__(self, network: MatSed, augmentation: recipe.Augmentation, settings: recipe.MeanTeacher) -> None:
        super().__init__(network, augmentation)
        self.settings = settings
        self.teacher = copy.deepcopy(network).requires_grad_(False)

    def candidates(self) -> dict[str, MatSed]:
        return {name: self.student if name == "student" else self.teacher for name in self.settings.candidates}

    def forward(self, batch: Batch, step: int) -> Losses:
        settings = self.settings
        mel, targets = self.shifted_mel(batch)
        if torch.rand(()) < self.augmentation.mixup:
            mel, targets = augment.mixup(mel, targets, self.augmentation.mixup_beta)
        tags, tags_known = targets.tags, targets.tags_known
        if settings.tag_strong_clips:
            tags, tags_known = (torch.maximum(tags, targets.frames.amax(dim=1)), tags_known | targets.frames_known)

        student = self.student.predict(self.own_view(mel))
        losses = {
            "frames": _cross_entropy(student.frames, targets.frames, targets.frames_known[:, None]),
            "clip": settings.clip_weight * _cross_entropy(student.clip, tags, tags_known),
            "tags": settings.tag_weight * _cross_entropy(student.tags, tags, tags_known),
        }
        if weight := settings.consistency_at(step):
            with torch.no_grad():
                teacher = self.teacher.predict(self.own_view(mel), settings.fusion)
            losses["consistency"] = weight * (
                functional.mse_loss(student.frames, teacher.frames)
                # As published, the student's pooled score follows the teacher's tagging head.
                + settings.clip_weight * functional.mse_loss(student.clip, teacher.tags)
                + settings.tag_weight * functional.mse_loss(student.tags, teacher.tags)
            )
        return losses

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        decay = min(1 - 1 / (step + 1), self.settings.teacher_decay)
        for average, current in zip(self.teacher.parameters(), self.student.parameters(), strict=True):
            if current.requires_grad:
                average.lerp_(current, 1 - decay)

    def validate(self, network: MatSed, validation: Validation, detector: Callable[[MatSed], Detector]) -> float:
        with _fusing(network, self.settings.fusion):
            return validation.psds1(detector(network))


def _cross_entropy(scores: Tensor, targets: Tensor, known: Tensor) -> Tensor:
    """The mean over the known elements, or zero if there are none."""
    known = known.expand_as(scores)
    with torch.autocast(scores.device.type, enabled=False):
        # torch refuses NaN scores here. They go round it instead, so that the loop sees a NaN loss.
        total = functional.binary_cross_entropy(scores.nan_to_num(0.5), targets, known.float(), reduction="sum")
    return total / known.sum().clamp(min=1) + 0 * scores.detach().sum()


@contextmanager
def _fusing(network: MatSed, fusion: Fusion | None) -> Iterator[None]:
    settings = network.settings
    network.settings = settings.model_copy(update={"fusion": fusion})
    try:
        yield
    finally:
        network.settings = settings


def build_objective(network: MatSed, augmentation: recipe.Augmentation, stage: recipe.Stage) -> Objective:
    if isinstance(stage.objective, recipe.Reconstruction):
        return MaskedReconstruction(network, augmentation, stage.objective)
    return MeanTeacher(network, augmentation, stage.objective)
