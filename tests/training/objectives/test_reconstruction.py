import pytest
import torch
from support.batches import losses_of, mixed_batch
from support.networks import tiny_network

from harken.training.objectives.reconstruction import MaskedReconstruction
from harken.training.recipe.augmentation import Augmentation
from harken.training.recipe.objectives import Reconstruction

pytestmark = pytest.mark.slow


def reconstruction(**settings):
    chosen = Reconstruction(kind="reconstruction", **settings)
    return MaskedReconstruction(tiny_network(), Augmentation(), chosen)


def watch_context(objective):
    """The context network's latest `input` and `output`."""
    seen = {}

    def note(_, inputs, output):
        seen.update(input=inputs[0], output=output)

    objective.student.context.register_forward_hook(note)
    return seen


def test_the_context_network_sees_the_mask_in_every_clip_of_a_batch():
    objective = reconstruction(masked=0.75, token=1.0, swapped=0.0)
    seen = watch_context(objective)
    losses_of(objective, mixed_batch())
    masked = (seen["input"] == objective.head.mask_token).all(dim=-1)
    assert masked.sum(dim=1).tolist() == [75] * 6
    blocks = masked.unflatten(1, (20, 5))
    assert (blocks.all(dim=-1) == blocks.any(dim=-1)).all()
    assert len(masked.unique(dim=0)) == 6


def test_masked_frames_follow_the_80_10_10_rule():
    objective = reconstruction()
    features = torch.randn(100, 100, 16)
    masking = objective.draw_masking(100)
    masked = masking != 0
    corrupted = objective.corrupt(features, masking)
    kept = (corrupted == features).all(dim=-1)
    token = (corrupted == objective.head.mask_token).all(dim=-1)
    assert kept[~masked].all()
    assert token[masked].float().mean() == pytest.approx(0.8, abs=0.02)
    assert kept[masked].float().mean() == pytest.approx(0.1, abs=0.02)


def test_the_loss_counts_masked_frames_only():
    objective = reconstruction(token=1.0, swapped=0.0).eval()
    seen = watch_context(objective)
    mel = objective.student.prepare(mixed_batch().inputs)
    loss = objective.loss(mel, objective.draw_masking(6))
    masked = (seen["input"] == objective.head.mask_token).all(dim=-1)
    errors = (objective.head(seen["output"]) - objective.student.features(mel)) ** 2
    torch.testing.assert_close(loss, errors[masked].mean())
    (gradient,) = torch.autograd.grad(loss, seen["output"])
    assert (gradient.any(dim=-1) == masked).all()


def test_the_target_carries_no_gradient():
    objective = reconstruction()
    losses_of(objective, mixed_batch())["reconstruction"].backward()
    assert all(parameter.grad is None for parameter in objective.student.pool.parameters())
