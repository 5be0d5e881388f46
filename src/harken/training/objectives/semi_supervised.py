"""Learning to detect from labels, and from the averaged teacher's scores."""

import torch
from torch import Tensor

from harken.model.description import Description
from harken.networks.trainable import Trainable
from harken.training.data.batches import ALL_ROWS, Targets, send
from harken.training.objectives.base import Losses, Prepared, distorting
from harken.training.objectives.pseudo_labels import RULES
from harken.training.objectives.supervised import Supervised, supervised_losses
from harken.training.recipe import objectives as recipe
from harken.training.recipe.augmentation import Augmentation
from harken.training.recipe.data import STREAMS


class SemiSupervised(Supervised):
    """Adds a loss against the teacher, by a pseudo-label rule. Only the teacher fuses windows."""

    settings: recipe.SemiSupervised

    def __init__(
        self,
        network: Trainable,
        augmentation: Augmentation,
        settings: recipe.SemiSupervised,
        description: Description,
    ) -> None:
        super().__init__(network, augmentation, settings, description)
        self.rule = RULES[type(settings)](settings, description)

    @property
    def runs_teacher(self) -> bool:
        return self.settings.consistency > 0

    def forward(self, batch: Prepared, step: int, rows: slice = ALL_ROWS) -> Losses:
        targets = batch.targets
        annotated = targets.annotated[rows]
        encoded = self.student.encode_frozen(batch.inputs[rows])
        options = distorting(batch.student_distortion, rows)._replace(annotated=annotated)
        student = self.student.predict(encoded, options)
        losses = supervised_losses(student, targets, self.settings, rows)

        weight = self.settings.consistency_at(step)
        if weight > 0:
            options = distorting(batch.teacher_distortion, rows)
            options = options._replace(annotated=annotated, fusion=self.settings.fusion)
            with torch.no_grad():
                teacher = self.teacher.predict(encoded, options)
            loss = self.rule.loss(student, teacher, targets, self._taught(targets), rows)
            losses["consistency"] = weight * loss
        return losses

    def _taught(self, targets: Targets) -> Tensor:
        """(batch, classes): flags where the loss against the teacher applies."""
        chosen = [stream in self.settings.consistency_on for stream in STREAMS]
        in_chosen_stream = send(torch.tensor(chosen), targets.streams.device)[targets.streams]
        return targets.annotated & in_chosen_stream.unsqueeze(1)
