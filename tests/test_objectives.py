import math

import numpy as np
import pytest
import torch
from support import tiny_network

from harken.detection.model import Timing
from harken.events import Event
from harken.networks.frontends import PasstFrontEnd, WhisperFrontEnd
from harken.networks.settings import Fusion
from harken.training import augment, recipe
from harken.training.batches import collate
from harken.training.examples import Example, frame_targets
from harken.training.objectives import MaskedReconstruction, MeanTeacher

CLASSES = ("a", "b", "c")
TIMING = Timing(sample_rate=16_000, window=32_000, frame=320, overlap=0)


def mixed_batch():
    """Two strong clips, two weak and two unlabelled."""
    noise = np.random.default_rng(0).normal(0, 0.1, (6, 32_000)).astype(np.float32)
    known = [
        {"events": [Event("a", 0.2, 0.8)]},
        {"events": [Event("b", 1, 2)]},
        {"tags": {"a"}},
        {"tags": {"b", "c"}},
        {},
        {},
    ]
    return collate([Example(clip, **facts) for clip, facts in zip(noise, known, strict=True)], CLASSES, TIMING)


def reconstruction(**settings):
    return MaskedReconstruction(
        tiny_network(), recipe.Augmentation(), recipe.Reconstruction(kind="reconstruction", **settings)
    )


def mean_teacher(**settings):
    return MeanTeacher(tiny_network(), recipe.Augmentation(), recipe.MeanTeacher(kind="mean-teacher", **settings))


def test_the_context_network_sees_the_mask_in_every_clip_of_a_batch():
    objective, seen = reconstruction(masked=0.75, token=1.0, swapped=0.0), []
    objective.student.context.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    objective(mixed_batch(), 1)
    masked = (seen[0] == objective.head.mask_token).all(dim=-1)
    assert masked.sum(dim=1).tolist() == [75] * 6
    blocks = masked.unflatten(1, (20, 5))
    assert (blocks.all(dim=-1) == blocks.any(dim=-1)).all()
    assert len(masked.unique(dim=0)) == 6


def test_masked_frames_follow_the_80_10_10_rule():
    objective, features = reconstruction(), torch.randn(100, 100, 16)
    hidden, chosen = objective.hide(features)
    kept, token = (hidden == features).all(dim=-1), (hidden == objective.head.mask_token).all(dim=-1)
    assert kept[~chosen].all()
    assert (token[chosen].float().mean(), kept[chosen].float().mean()) == pytest.approx((0.8, 0.1), abs=0.02)


def test_the_reconstruction_loss_counts_masked_frames_only():
    objective, seen = reconstruction(token=1.0, swapped=0.0).eval(), {}
    objective.student.context.register_forward_hook(
        lambda _, inputs, output: seen.update(input=inputs[0], output=output)
    )
    mel = objective.student.encoder.front_end(mixed_batch().waveform)
    loss = objective.loss(mel)
    masked = (seen["input"] == objective.head.mask_token).all(dim=-1)
    errors = (objective.head(seen["output"]) - objective.student.features(mel)) ** 2
    torch.testing.assert_close(loss, errors[masked].mean())
    (gradient,) = torch.autograd.grad(loss, seen["output"])
    assert (gradient.any(dim=-1) == masked).all()


def test_the_reconstruction_target_carries_no_gradient():
    objective = reconstruction()
    objective(mixed_batch(), 1)["reconstruction"].backward()
    assert all(parameter.grad is None for parameter in objective.student.pool.parameters())


def test_the_teacher_gets_no_gradient_and_alone_fuses():
    objective, fused = mean_teacher(consistency=40, fusion=Fusion(window=1.0, step=0.5)), []
    for name in ("student", "teacher"):
        network = getattr(objective, name)
        network.local_features = lambda *given, name=name, own=network.local_features: fused.append(name) or own(*given)
    objective.teacher.requires_grad_(True)  # Even then.
    objective(mixed_batch(), 1)["consistency"].backward()
    assert fused == ["teacher"]
    assert all(parameter.grad is None for parameter in objective.teacher.parameters())
    assert objective.student.detection_head.weight.grad.any()


def test_the_loss_is_the_published_one():
    objective, batch = mean_teacher(consistency=40), mixed_batch()
    objective.augmentation = recipe.Augmentation()
    with torch.no_grad():
        objective.teacher.detection_head.bias += 1
        objective.teacher.tagging_head.classifier.bias -= 1
    mel = objective.student.encoder.front_end(batch.waveform)
    student, teacher = objective.student.predict(mel), objective.teacher.predict(mel)
    bce, mse = torch.nn.BCELoss(), torch.nn.MSELoss()
    tags = batch.targets.tags[2:4]
    expected = (
        bce(student.frames[:2], batch.targets.frames[:2])
        + 0.5 * bce(student.clip[2:4], tags)
        + 2 * bce(student.tags[2:4], tags)
        + 40
        * (
            mse(student.frames, teacher.frames)
            + 0.5 * mse(student.clip, teacher.tags)
            + 2 * mse(student.tags, teacher.tags)
        )
    )
    torch.testing.assert_close(sum(objective(batch, 1).values()), expected)


@pytest.mark.parametrize(("step", "share"), [(1, 0.5), (9, 0.1), (5000, 0.001)])
def test_the_teacher_is_a_running_average(step, share):
    objective = mean_teacher()
    before = objective.teacher.detection_head.bias.clone()
    with torch.no_grad():
        objective.student.detection_head.bias += 1
    objective.after_step(step)
    torch.testing.assert_close(objective.teacher.detection_head.bias, before + share)


def as_spectrogram(frames, spectra_per_frame):
    """A spectrogram that spells out its own targets, so that any slip between the two shows."""
    return frames.mT.repeat_interleave(spectra_per_frame, dim=-1)


@pytest.mark.parametrize("spectra_per_frame", [1, 4])
def test_time_shift_moves_audio_and_labels_together(spectra_per_frame):
    torch.manual_seed(0)
    frames = torch.rand(8, 50, 3)
    mel, shifted = augment.time_shift(as_spectrogram(frames, spectra_per_frame), frames, deviation=9)
    assert torch.equal(mel, as_spectrogram(shifted, spectra_per_frame))
    assert not torch.equal(shifted, frames)


def test_mixup_blends_audio_and_labels_alike_and_only_within_a_kind():
    targets = mixed_batch().targets
    identity = torch.eye(6)[:, :, None]  # After mixing, each row holds its clip's share of every clip.
    blended = False
    for seed in range(10):
        torch.manual_seed(seed)
        mel, mixed = augment.mixup(identity, targets, (2.0, 2.0))
        shares = mel[:, :, 0]
        torch.testing.assert_close(mixed.frames, torch.einsum("ij,jtc->itc", shares, targets.frames))
        torch.testing.assert_close(mixed.tags, shares @ targets.tags)
        assert not shares[torch.block_diag(torch.ones(2, 2), torch.ones(2, 2), torch.eye(2)) == 0].any()
        blended |= bool(shares[0, 1] and shares[2, 3])
    assert blended


@pytest.mark.parametrize("front_end", [PasstFrontEnd(normalise_peak=False), WhisperFrontEnd()])
def test_filter_augment_is_in_true_decibels(front_end):
    torch.manual_seed(0)
    noise = 10 * torch.randn(1, 16_000)
    boosted = augment.filter_augment(front_end(noise), (20, 20), front_end.units_per_decibel)
    assert (boosted - front_end(10 * noise)).abs().median() < 1e-5


def test_filter_augment_has_two_to_four_steps_of_at_least_four_bands():
    torch.manual_seed(0)
    widths = [
        augment.filter_augment(torch.zeros(1, 128, 1), (-6, 6), 1).unique_consecutive(return_counts=True)[1]
        for _ in range(200)
    ]
    assert {len(each) for each in widths} == {2, 3, 4}
    assert torch.cat(widths).min() == 4


def test_frequency_warp_moves_bands_by_no_more_than_its_limit():
    torch.manual_seed(0)
    bands = torch.arange(128.0)[None, :, None]
    moves = torch.stack([augment.frequency_warp(bands, 0.03) - bands for _ in range(50)]).abs()
    assert 3 < moves.max() <= 128 * 0.03


def test_an_event_marks_every_frame_that_it_touches():
    timing = Timing(sample_rate=100, window=100, frame=1, overlap=0)
    targets = frame_targets([Event("a", 0.03, 0.07), Event("b", 0.285, 0.291), Event("c", 0.99, 3.0)], CLASSES, timing)
    assert [np.flatnonzero(column).tolist() for column in targets.T] == [[3, 4, 5, 6], [28, 29], [99]]


def test_the_published_schedules():
    _, heads, end_to_end = recipe.read_recipe("mat-sed").stages
    factors = [end_to_end.rate_factor(step) for step in (1, 394, 5910, 11_820)]
    assert factors == pytest.approx([0.1 + 0.9 / 394, 1, 1, math.exp(-1)])
    assert [heads.objective.consistency_at(step) for step in (1576, 3152, 5000)] == [1, 2, 2]
    assert [end_to_end.objective.consistency_at(step) for step in (2955, 5910)] == [20, 40]
