"""A stage's objective, from its settings."""

from harken.model.description import Description
from harken.networks.mat_sed import MatSedHead
from harken.networks.trainable import Trainable
from harken.training.objectives.base import Objective
from harken.training.objectives.reconstruction import MaskedReconstruction
from harken.training.objectives.semi_supervised import SemiSupervised
from harken.training.objectives.supervised import Supervised
from harken.training.recipe import objectives as recipe
from harken.training.recipe.augmentation import Augmentation
from harken.training.recipe.stages import Stage


def build_objective(
    network: Trainable, stage: Stage, augmentation: Augmentation, description: Description
) -> Objective:
    """The objective, with every part frozen that the stage gives no learning rate."""
    settings = stage.objective
    if isinstance(settings, recipe.Reconstruction):
        assert isinstance(network, MatSedHead)
        objective = MaskedReconstruction(network, augmentation, settings)
        _train_only(objective, stage)
        return objective
    _train_only(network, stage)  # First, so that the teacher can share what is frozen.
    if isinstance(settings, recipe.Supervised):
        return Supervised(network, augmentation, settings, description)
    return SemiSupervised(network, augmentation, settings, description)


def _train_only(owner: Objective | Trainable, stage: Stage) -> None:
    owner.requires_grad_(False)
    parts = owner.parts()
    for part in stage.trained:
        for parameter in parts[part]:
            parameter.requires_grad_(True)
