"""Learning to detect from labels, and from the averaged teacher's scores."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from harken.model.description import Description
from harken.networks.layers.front_ends import FrontEnd
from harken.networks.trainable import PLAIN, ForwardOptions, Prediction, Trainable
from harken.training.data.batches import ALL_ROWS, Batch, Targets, send
from harken.training.objectives.augment import Distortion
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
        # Unless it runs as in detection, a teacher takes its batch statistics from every example.
        has_statistics = any(isinstance(each, nn.BatchNorm2d) for each in network.modules())
        teaches_all = set(STREAMS) <= set(settings.consistency_on)
        self._hears_all = settings.noise is None and (has_statistics or teaches_all)

    @property
    def gathers_statistics(self) -> bool:
        return self.settings.consistency > 0 and self._hears_all

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.settings.noise:
            self.teacher.eval()  # Dropout is noise too.
        return self

    def prepare(self, batch: Batch) -> Prepared:
        prepared = super().prepare(batch)
        if self.settings.noise is None:
            return prepared
        return prepared._replace(noise=Distortion.draw(self.settings.noise, len(batch.inputs)))

    def forward(self, batch: Prepared, step: int, rows: slice = ALL_ROWS) -> Losses:
        targets = batch.targets
        taught = self._taught(targets)
        annotated = targets.annotated[rows]
        encoded = self.student.encode_frozen(batch.inputs[rows])
        options = _student_options(batch, taught, rows)._replace(annotated=annotated)
        student = self.student.predict(encoded, options)
        losses = supervised_losses(student, targets, self.settings, rows)

        weight = self.settings.consistency_at(step)
        if weight == 0:
            return losses
        if self._hears_all:
            teacher = self._teacher_scores(batch, encoded, rows)
        else:
            teacher = self._scores_where_taught(batch, taught, student, rows)
        loss = self.rule.loss(student, teacher, targets, taught, rows)
        return losses | {"consistency": weight * loss}

    @torch.no_grad()
    def _teacher_scores(self, batch: Prepared, encoded: Any, rows: slice | Tensor) -> Prediction:
        options = PLAIN if batch.noise else distorting(batch.teacher_distortion, rows)
        annotated = batch.targets.annotated[rows]
        options = options._replace(fusion=self.settings.fusion, annotated=annotated)
        return self.teacher.predict(encoded, options)

    @torch.no_grad()
    def _scores_where_taught(
        self, batch: Prepared, taught: Tensor, student: Prediction, rows: slice
    ) -> Prediction:
        """The teacher's scores. To save time, examples that it does not label get the student's."""
        (places,) = taught[rows].any(dim=1).nonzero(as_tuple=True)
        if len(places) == 0:
            return Prediction._make(None if own is None else own.detach() for own in student)
        chosen = torch.arange(len(taught))[rows][places.cpu()]
        encoded = self.teacher.encode_frozen(batch.inputs[chosen])
        teacher = self._teacher_scores(batch, encoded, chosen)
        return Prediction._make(
            None if own is None or given is None else own.index_copy(0, places, given)
            for own, given in zip(student, teacher, strict=True)
        )

    def _taught(self, targets: Targets) -> Tensor:
        """(batch, classes): flags where the loss against the teacher applies."""
        chosen = [stream in self.settings.consistency_on for stream in STREAMS]
        in_chosen_stream = send(torch.tensor(chosen), targets.streams.device)[targets.streams]
        return targets.annotated & in_chosen_stream.unsqueeze(1)


def _student_options(batch: Prepared, taught: Tensor, rows: slice) -> ForwardOptions:
    usual = distorting(batch.student_distortion, rows)
    noise = batch.noise
    if noise is None:
        return usual
    noisy_rows = taught[rows].any(dim=1)[:, None, None]

    def distort(mel: Tensor, front_end: FrontEnd) -> Tensor:
        mel = usual.distort(mel, front_end)
        return torch.where(noisy_rows, noise.apply(mel, front_end, rows), mel)

    return ForwardOptions(distort=distort)
