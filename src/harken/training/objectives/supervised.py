"""Learning to detect from labels."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from harken.detection.engines.torch import TorchEngine
from harken.model.description import Description
from harken.networks.trainable import Prediction, Trainable
from harken.training.data.batches import ALL_ROWS, Targets
from harken.training.objectives import augment, averaging
from harken.training.objectives.base import Losses, Objective, Prepared, distorting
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
    def gathers_statistics(self) -> bool:
        return False

    def forward(self, batch: Prepared, step: int, rows: slice = ALL_ROWS) -> Losses:
        encoded = self.student.encode_frozen(batch.inputs[rows])
        options = distorting(batch.student_distortion, rows)
        options = options._replace(annotated=batch.targets.annotated[rows])
        student = self.student.predict(encoded, options)
        return supervised_losses(student, batch.targets, self.settings, rows)

    def augmented(self, inputs: Tensor, targets: Targets) -> tuple[Tensor, Targets]:
        inputs, targets = super().augmented(inputs, targets)
        if torch.rand(()) < self.augmentation.mixup:
            return augment.mixup(inputs, targets, self.augmentation.mixup_beta)
        return inputs, targets

    def after_step(self, step: int) -> None:
        averaging.update_average(self.teacher, self.student, self.settings.teacher_decay, step)
        if not self.gathers_statistics:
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


def supervised_losses(
    student: Prediction, targets: Targets, settings: Detection, rows: slice = ALL_ROWS
) -> Losses:
    """The cross-entropy of frame scores, of clip scores, and of any tags and edges.

    The targets are the whole batch's, and the prediction is for these rows of it.
    """
    if settings.tag_strong_clips:
        targets = _tagged_by_frames(targets)
    own = targets.select(rows)
    frame_losses = cross_entropy(student.frames, own.frames, settings.positive_weight)
    frame_loss = masked_mean(frame_losses, targets.known, rows)
    clip_loss = masked_mean(cross_entropy(student.clip, own.tags), targets.tags_known, rows)
    losses = {"frames": frame_loss, "clip": settings.clip_weight * clip_loss}
    if student.tags is not None:
        tag_loss = masked_mean(cross_entropy(student.tags, own.tags), targets.tags_known, rows)
        losses["tags"] = settings.tag_weight * tag_loss
    if student.edges is not None:
        edge_losses = cross_entropy(student.edges, own.edges, settings.positive_weight).sum(dim=2)
        losses["edges"] = settings.edge_weight * masked_mean(edge_losses, targets.known, rows)
    return losses


def _tagged_by_frames(targets: Targets) -> Targets:
    """Add the tags that follow from the frame labels."""
    peaks = (targets.frames * targets.known).amax(dim=1)  # (batch, classes)
    # One event shows that a class is present, but it takes every frame to show that it is absent.
    settled = (peaks > 0) | targets.known.all(dim=1)
    return targets._replace(
        tags=torch.maximum(targets.tags, peaks), tags_known=targets.tags_known | settled
    )
