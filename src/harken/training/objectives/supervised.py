"""Learning to detect from labels."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from harken.detection.engines.torch import TorchEngine
from harken.model.description import Description
from harken.networks.trainable import Prediction, Trainable
from harken.training.data.batches import Batch, Targets
from harken.training.objectives import augment, averaging
from harken.training.objectives.base import Losses, Objective
from harken.training.objectives.losses import cross_entropy, masked_mean
from harken.training.recipe.augmentation import Augmentation
from harken.training.recipe.objectives import Detection
from harken.training.validation import Validation


class Supervised(Objective):
    """The student learns from the labels. Its running average, the teacher, only follows it."""

    higher_is_better = True

    def __init__(
        self,
        network: Trainable,
        augmentation: Augmentation,
        settings: Detection,
        description: Description,
    ) -> None:
        super().__init__(network, augmentation)
        self.settings = settings
        self.description = description
        self.teacher = averaging.averaged_copy(network)

    @property
    def runs_teacher(self) -> bool:
        return False

    def forward(self, batch: Batch, step: int) -> Losses:
        inputs, targets = self.prepare(batch)
        options = self.distorting._replace(annotated=targets.annotated)
        student = self.student.predict(self.student.encode_frozen(inputs), options)
        return supervised_losses(student, targets, self.settings)

    def prepare(self, batch: Batch) -> tuple[Tensor, Targets]:
        inputs, targets = super().prepare(batch)
        if torch.rand(()) < self.augmentation.mixup:
            return augment.mixup(inputs, targets, self.augmentation.mixup_beta)
        return inputs, targets

    def after_step(self, step: int) -> None:
        averaging.update_average(self.teacher, self.student, self.settings.teacher_decay, step)
        if not self.runs_teacher:
            averaging.copy_batch_statistics(self.teacher, self.student)

    def candidates(self) -> dict[str, Trainable]:
        networks = {"student": self.student, "teacher": self.teacher}
        return {name: networks[name] for name in self.settings.candidates}

    def validate(self, network: Trainable, sets: Sequence[Validation]) -> dict[str, float]:
        engine = TorchEngine(network.as_detector(self.settings.fusion))
        figures: dict[str, float] = defaultdict(float)
        for validation in sets:
            figures[validation.figure] += validation.score(engine, self.description)
        return dict(figures)


def supervised_losses(student: Prediction, targets: Targets, settings: Detection) -> Losses:
    """The cross-entropy of frame scores, of clip scores, and of a tagging head if there is one."""
    if settings.tag_strong_clips:
        targets = _tagged_by_frames(targets)
    frame_loss = masked_mean(cross_entropy(student.frames, targets.frames), targets.known)
    clip_loss = masked_mean(cross_entropy(student.clip, targets.tags), targets.tags_known)
    losses = {"frames": frame_loss, "clip": settings.clip_weight * clip_loss}
    if student.tags is not None:
        tag_loss = masked_mean(cross_entropy(student.tags, targets.tags), targets.tags_known)
        losses["tags"] = settings.tag_weight * tag_loss
    return losses


def _tagged_by_frames(targets: Targets) -> Targets:
    """Add the tags that follow from the frame labels."""
    peaks = (targets.frames * targets.known).amax(dim=1)  # (batch, classes)
    # One event shows that a class is present, but it takes every frame to show that it is absent.
    settled = (peaks > 0) | targets.known.all(dim=1)
    return targets._replace(
        tags=torch.maximum(targets.tags, peaks), tags_known=targets.tags_known | settled
    )
