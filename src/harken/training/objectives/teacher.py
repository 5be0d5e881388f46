"""Learning to detect: from labels, and from a teacher that is the running average of the student."""

import copy
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harken.detection.detector import Detector
from harken.detection.engines.torch import TorchEngine
from harken.model.description import Description
from harken.networks.trainable import Prediction, Trainable
from harken.postprocess.cleaning import clean
from harken.postprocess.settings import Rule
from harken.training.data.batches import Batch, Targets
from harken.training.objectives import augment
from harken.training.objectives.base import Losses, Objective
from harken.training.recipe import settings as recipe
from harken.training.validation import Validation

_SMOOTHED_FRAMES = 5
# A class that the teacher has missed altogether is not scaled up from its noise.
_FAINTEST_PEAK = 0.05


class MeanTeacher(Objective):
    """Tarvainen and Valpola, 2017. Only the teacher sees local windows."""

    sign = 1

    def __init__(
        self,
        network: Trainable,
        augmentation: recipe.Augmentation,
        settings: recipe.Teaching,
        description: Description,
    ) -> None:
        super().__init__(network, augmentation)
        self.settings, self.description = settings, description
        # What is frozen is shared, and not copied.
        frozen = {
            id(parameter): parameter
            for parameter in network.parameters()
            if not parameter.requires_grad
        }
        self.teacher = copy.deepcopy(network, frozen).requires_grad_(False)

    def candidates(self) -> dict[str, Trainable]:
        return {
            name: self.student if name == "student" else self.teacher
            for name in self.settings.candidates
        }

    def forward(self, batch: Batch, step: int) -> Losses:
        settings = self.settings
        inputs, targets = self.shifted(batch)
        if torch.rand(()) < self.augmentation.mixup:
            inputs, targets = augment.mixup(inputs, targets, self.augmentation.mixup_beta)
        tags, tags_known = targets.tags, targets.tags_known
        if settings.tag_strong_clips:
            tags, tags_known = (
                torch.maximum(tags, targets.frames.amax(dim=1)),
                tags_known | targets.frames_known,
            )

        shared, options = (
            self.student.encode_frozen(inputs),
            self.augmented._replace(annotated=targets.annotated),
        )
        student = self.student.predict(shared, options)
        losses = {
            "frames": masked_mean(
                cross_entropy(student.frames, targets.frames), targets.frames_known
            ),
            "clip": settings.clip_weight
            * masked_mean(cross_entropy(student.clip, tags), tags_known),
        }
        if student.tags is not None:
            losses["tags"] = settings.tag_weight * masked_mean(
                cross_entropy(student.tags, tags), tags_known
            )
        if weight := settings.consistency_at(step):
            with torch.no_grad():
                teacher = self.teacher.predict(shared, options._replace(fusion=settings.fusion))
            streams = torch.tensor(
                [name in settings.consistency_on for name in recipe.STREAMS], device=tags.device
            )
            taught = targets.annotated & streams[targets.streams][:, None]
            losses["consistency"] = weight * self.consistency(student, teacher, targets, taught)
        return losses

    def consistency(
        self, student: Prediction, teacher: Prediction, targets: Targets, taught: Tensor
    ) -> Tensor:
        # As published, MAT-SED's pooled score follows the teacher's tagging head. Without a loss, that head is noise.
        clip = (
            teacher.tags if teacher.tags is not None and self.settings.tag_weight else teacher.clip
        )
        loss = masked_mean((student.frames - teacher.frames) ** 2, taught)
        loss = loss + self.settings.clip_weight * masked_mean((student.clip - clip) ** 2, taught)
        if student.tags is not None:
            loss = loss + self.settings.tag_weight * masked_mean((student.tags - clip) ** 2, taught)
        return loss

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        decay = min(1 - 1 / (step + 1), self.settings.teacher_decay)
        for average, current in zip(
            self.teacher.parameters(), self.student.parameters(), strict=True
        ):
            if current.requires_grad:
                average.lerp_(current, 1 - decay)
        if not self.settings.consistency:
            # A teacher that never runs gathers no batch statistics of its own.
            for own, students in zip(self.teacher.modules(), self.student.modules(), strict=True):
                if isinstance(own, torch.nn.BatchNorm2d):
                    for name, buffer in own.named_buffers():
                        buffer.copy_(students.get_buffer(name))

    def validate(self, network: Trainable, sets: Sequence[Validation]) -> dict[str, float]:
        settings, figures = network.settings, defaultdict[str, float](float)
        network.settings = settings.model_copy(update={"fusion": self.settings.fusion})
        try:
            for each in sets:
                figures[each.figure] += each.score(
                    Detector.of(TorchEngine(network), self.description)
                )
        finally:
            network.settings = settings
        return dict(figures)


class ConfidentMeanTeacher(MeanTeacher):
    """Hard, smoothed pseudo-labels, weighted by the teacher's confidence (Xiao et al., 2023; Yue et al., 2024)."""

    settings: recipe.ConfidentMeanTeacher

    def pseudo_labels(self, teacher: Prediction) -> tuple[Tensor, Tensor]:
        """Equations 3 and 4: a clip's classes, and those classes' frames after each one's median filter."""
        clip = teacher.clip > self.settings.clip_threshold
        active = (clip[:, None] & (teacher.frames > self.settings.frame_threshold)).float()
        lengths = [
            self.description.postprocessing.rule(label).length for label in self.description.classes
        ]
        return clip.float(), _median_filtered(
            active, lengths, self.description.timing.frame_seconds
        )

    def consistency(
        self, student: Prediction, teacher: Prediction, targets: Targets, taught: Tensor
    ) -> Tensor:
        """Equations 5 and 6. A pseudo-label never stands against a true one."""
        clip, frames = self.pseudo_labels(teacher)
        clip_losses = self._weights(clip, teacher.clip) * cross_entropy(student.clip, clip)
        frame_losses = self._weights(
            frames, teacher.clip[:, None] * teacher.frames
        ) * cross_entropy(student.frames, frames)
        untimed = taught & ~targets.frames_known
        # Weighted like the true tags, or a guessed tag could count for many of them.
        clip_loss = self.settings.clip_weight * masked_mean(
            clip_losses, untimed & ~targets.tags_known
        )
        return clip_loss + masked_mean(frame_losses, untimed)

    def _weights(self, labels: Tensor, confidence: Tensor) -> Tensor:
        if self.settings.weighting == "none":
            return torch.ones_like(labels)
        # Weighting only the ones could only raise scores, and nothing would oppose false alarms.
        return labels * confidence + (1 - labels) * (1 - confidence) * (
            self.settings.weighting == "both"
        )


class SelfTraining(MeanTeacher):
    """A clip's tags say which classes are in it, and the teacher says where."""

    settings: recipe.SelfTraining

    def pseudo_labels(self, teacher: Prediction, targets: Targets) -> Tensor:
        """Each class that is present is scaled to peak at 1, as it must sound somewhere, and then sharpened."""
        frame = self.description.timing.frame_seconds
        frames = _median_filtered(
            teacher.frames, [_SMOOTHED_FRAMES * frame] * len(self.description.classes), frame
        )
        scaled = frames / frames.amax(dim=1, keepdim=True).clamp(min=_FAINTEST_PEAK)
        sharp = (self.settings.sharpening * scaled.logit(1e-6)).sigmoid()
        # Without tags, a class that the teacher doubts keeps its scores. Calling it absent would teach the misses.
        guessed = torch.where((teacher.clip > self.settings.clip_threshold)[:, None], sharp, frames)
        return torch.where(targets.tags_known[:, None], sharp * targets.tags[:, None], guessed)

    def consistency(
        self, student: Prediction, teacher: Prediction, targets: Targets, taught: Tensor
    ) -> Tensor:
        losses = cross_entropy(student.frames, self.pseudo_labels(teacher, targets).nan_to_num(0))
        return masked_mean(losses, taught & ~targets.frames_known)


TEACHERS = {
    "mean-teacher": MeanTeacher,
    "confident-mean-teacher": ConfidentMeanTeacher,
    "self-training": SelfTraining,
}


def _median_filtered(frames: Tensor, seconds: list[float], frame: float) -> Tensor:
    """Filter (batch, frames, classes), with a length for each class."""
    rules = [Rule(method="median", length=length) for length in seconds]
    side_by_side = frames.transpose(0, 1).flatten(1).cpu().numpy()
    filtered = np.concatenate(list(clean([side_by_side], rules * len(frames), frame)))
    return torch.from_numpy(filtered).to(frames).unflatten(1, (len(frames), -1)).transpose(0, 1)


def cross_entropy(scores: Tensor, targets: Tensor) -> Tensor:
    with torch.autocast(scores.device.type, enabled=False):
        # torch refuses NaN scores here. They go round it instead, so that the loop sees a NaN loss.
        return (
            functional.binary_cross_entropy(scores.nan_to_num(0.5), targets, reduction="none")
            + 0 * scores.detach()
        )


def masked_mean(losses: Tensor, known: Tensor) -> Tensor:
    """Of (batch, classes) or (batch, frames, classes), over the clips of which any class is known.

    As published, an unknown class adds nothing and still counts in the divisor.
    """
    by_class = losses.mean(dim=1) if losses.ndim == 3 else losses
    return (by_class * known).sum() / (known.any(dim=1).sum().clamp(min=1) * known.shape[1])
