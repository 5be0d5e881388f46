"""Pseudo-label rules: how the averaged teacher's scores become a loss for the student."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from harken.model.description import Description
from harken.networks.trainable import Prediction
from harken.postprocess.cleaning import clean
from harken.postprocess.settings import Rule
from harken.training.data.batches import ALL_ROWS, Targets, send
from harken.training.objectives.losses import cross_entropy, masked_mean
from harken.training.recipe import objectives as recipe

_SMOOTHED_FRAMES = 5
# A class that the teacher has missed altogether is not scaled up from its noise.
_FAINTEST_PEAK = 0.05


class PseudoLabelRule(Protocol):
    def loss(
        self,
        student: Prediction,
        teacher: Prediction,
        targets: Targets,
        taught: Tensor,
        rows: slice = ALL_ROWS,
    ) -> Tensor:
        """The loss against the teacher, where the (batch, classes) flags `taught` are set.

        The targets and the flags are the whole batch's, and the predictions are for these rows.
        """


@dataclass(frozen=True)
class MeanTeacher:
    """The teacher's scores as they are (Tarvainen and Valpola, 2017)."""

    settings: recipe.MeanTeacher
    description: Description

    def loss(
        self,
        student: Prediction,
        teacher: Prediction,
        targets: Targets,
        taught: Tensor,
        rows: slice = ALL_ROWS,
    ) -> Tensor:
        settings = self.settings
        teacher_clip = teacher.clip
        # As published, MAT-SED's pooled score follows the teacher's tagging head.
        # A head with no loss of its own gives only noise.
        if teacher.tags is not None and settings.tag_weight > 0:
            teacher_clip = teacher.tags

        in_frames = taught.unsqueeze(1)
        loss = masked_mean(self._distance(student.frames, teacher.frames), in_frames, rows)
        clip_loss = masked_mean(self._distance(student.clip, teacher_clip), taught, rows)
        loss = loss + settings.clip_weight * clip_loss
        if student.tags is not None:
            tag_loss = masked_mean(self._distance(student.tags, teacher_clip), taught, rows)
            loss = loss + settings.tag_weight * tag_loss
        if student.edges is not None and teacher.edges is not None:
            edge_losses = self._distance(student.edges, teacher.edges).sum(dim=2)
            loss = loss + settings.edge_weight * masked_mean(edge_losses, in_frames, rows)
        return loss

    def _distance(self, scores: Tensor, teacher_scores: Tensor) -> Tensor:
        if self.settings.loss == "squared":
            return (scores - teacher_scores) ** 2
        return cross_entropy(scores, teacher_scores.nan_to_num(0))


@dataclass(frozen=True)
class ConfidentMeanTeacher:
    """Hard, smoothed labels, weighted by the teacher's confidence.

    The method is from Xiao et al., 2023, and the equations are numbered as in Yue et al., 2024.
    """

    settings: recipe.ConfidentMeanTeacher
    description: Description

    def pseudo_labels(self, teacher: Prediction) -> tuple[Tensor, Tensor]:
        """Equations 3 and 4: a clip's classes, and their frames after each one's median filter."""
        present = teacher.clip > self.settings.clip_threshold  # (batch, classes)
        sounding = present.unsqueeze(1) & (teacher.frames > self.settings.frame_threshold)
        postprocessing = self.description.postprocessing
        lengths = [postprocessing.rule(label).length for label in self.description.classes]
        frames = _median_filter(sounding.float(), lengths, self.description.timing.frame_seconds)
        return present.float(), frames

    def loss(
        self,
        student: Prediction,
        teacher: Prediction,
        targets: Targets,
        taught: Tensor,
        rows: slice = ALL_ROWS,
    ) -> Tensor:
        """Equations 5 and 6. A pseudo-label is used only where there is no true label."""
        clip_labels, frame_labels = self.pseudo_labels(teacher)
        clip_weights = self._weights(clip_labels, teacher.clip)
        frame_weights = self._weights(frame_labels, teacher.clip.unsqueeze(1) * teacher.frames)
        clip_loss = masked_mean(
            clip_weights * cross_entropy(student.clip, clip_labels),
            taught & ~targets.frames_known & ~targets.tags_known,
            rows,
        )
        frame_loss = masked_mean(
            frame_weights * cross_entropy(student.frames, frame_labels),
            taught.unsqueeze(1) & ~targets.known,
            rows,
        )
        # Weighted like the true tags, or one guessed tag could count for many of them.
        return self.settings.clip_weight * clip_loss + frame_loss

    def _weights(self, labels: Tensor, confidence: Tensor) -> Tensor:
        if self.settings.weighting == "none":
            return torch.ones_like(labels)
        if self.settings.weighting == "positive":
            return labels * confidence  # This can only raise scores: nothing opposes false alarms.
        return labels * confidence + (1 - labels) * (1 - confidence)


@dataclass(frozen=True)
class SelfTraining:
    """A clip's tags say which classes are in it, and the teacher says where."""

    settings: recipe.SelfTraining
    description: Description

    def pseudo_labels(self, teacher: Prediction, targets: Targets) -> Tensor:
        """(batch, frames, classes) soft labels."""
        frame_seconds = self.description.timing.frame_seconds
        lengths = [_SMOOTHED_FRAMES * frame_seconds] * len(self.description.classes)
        smoothed = _median_filter(teacher.frames, lengths, frame_seconds)
        # A class that is present must sound somewhere, so its scores are scaled to peak at 1.
        scaled = smoothed / smoothed.amax(dim=1, keepdim=True).clamp(min=_FAINTEST_PEAK)
        sharpened = (self.settings.sharpening * scaled.logit(eps=1e-6)).sigmoid()

        from_tags = sharpened * targets.tags.unsqueeze(1)
        # A class that the teacher doubts keeps its scores. Calling it absent would teach misses.
        seems_present = teacher.clip > self.settings.clip_threshold
        guessed = torch.where(seems_present.unsqueeze(1), sharpened, smoothed)
        return torch.where(targets.tags_known.unsqueeze(1), from_tags, guessed)

    def loss(
        self,
        student: Prediction,
        teacher: Prediction,
        targets: Targets,
        taught: Tensor,
        rows: slice = ALL_ROWS,
    ) -> Tensor:
        labels = self.pseudo_labels(teacher, targets.select(rows)).nan_to_num(0)
        unknown = taught.unsqueeze(1) & ~targets.known
        return masked_mean(cross_entropy(student.frames, labels), unknown, rows)


RULES: dict[type[recipe.SemiSupervised], Callable[[Any, Description], PseudoLabelRule]] = {
    recipe.MeanTeacher: MeanTeacher,
    recipe.ConfidentMeanTeacher: ConfidentMeanTeacher,
    recipe.SelfTraining: SelfTraining,
}


def _median_filter(scores: Tensor, seconds: Sequence[float], frame_seconds: float) -> Tensor:
    """Filter (batch, frames, classes) scores, with a length for each class."""
    batch, _, classes = scores.shape
    rules = [Rule(method="median", length=length) for length in seconds]
    columns = scores.transpose(0, 1).flatten(1).cpu().numpy()  # (frames, batch * classes)
    filtered = np.concatenate(list(clean([columns[:, None]], rules * batch, frame_seconds)))
    medians = send(torch.from_numpy(filtered).to(scores.dtype), scores.device)
    return medians.unflatten(1, (batch, classes)).transpose(0, 1)
