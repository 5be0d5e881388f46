import math

import numpy as np
import pytest
import torch
from support.networks import tiny_network

from harken.events import Event, frame_targets
from harken.model.description import Description
from harken.model.timing import Timing
from harken.networks.crnn import Crnn
from harken.networks.layers.front_ends import KaldiFrontEnd, PasstFrontEnd, WhisperFrontEnd
from harken.networks.settings import CrnnSettings, Fusion
from harken.networks.trainable import Prediction
from harken.postprocess.settings import Postprocessing, Rule
from harken.training.data.batches import Collator
from harken.training.data.crops import Example
from harken.training.objectives import augment
from harken.training.objectives.base import MaskedReconstruction
from harken.training.objectives.teacher import ConfidentMeanTeacher, MeanTeacher, SelfTraining
from harken.training.recipe import settings as recipe
from harken.training.recipe.files import read_recipe

CLASSES = ("a", "b", "c")
TIMING = Timing(sample_rate=16_000, window=32_000, frame=320, overlap=0)
# Median filters of one frame for a, and of three for the others.
RULES = Postprocessing(default=Rule(length=0.06), classes={"a": Rule(length=0.02)})
DESCRIPTION = Description(classes=CLASSES, timing=TIMING, postprocessing=RULES)


def mixed_batch(annotated=None):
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
    examples = [
        Example(clip, **facts, annotated=annotated)
        for clip, facts in zip(noise, known, strict=True)
    ]
    return Collator(CLASSES, TIMING, recipe.TargetSettings())(
        examples, ["strong"] * 2 + ["weak"] * 2 + ["unlabelled"] * 2
    )


def reconstruction(**settings):
    return MaskedReconstruction(
        tiny_network(),
        recipe.Augmentation(),
        recipe.Reconstruction(kind="reconstruction", **settings),
    )


def mean_teacher(**settings):
    return MeanTeacher(
        tiny_network(),
        recipe.Augmentation(),
        recipe.MeanTeacher(kind="mean-teacher", **settings),
        DESCRIPTION,
    )


def confident(network=None, augmentation=None, **settings):
    settings = recipe.ConfidentMeanTeacher(kind="confident-mean-teacher", **settings)
    return ConfidentMeanTeacher(
        network or tiny_network(), augmentation or recipe.Augmentation(), settings, DESCRIPTION
    )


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
    kept, token = (
        (hidden == features).all(dim=-1),
        (hidden == objective.head.mask_token).all(dim=-1),
    )
    assert kept[~chosen].all()
    assert (token[chosen].float().mean(), kept[chosen].float().mean()) == pytest.approx(
        (0.8, 0.1), abs=0.02
    )


def test_the_reconstruction_loss_counts_masked_frames_only():
    objective, seen = reconstruction(token=1.0, swapped=0.0).eval(), {}
    objective.student.context.register_forward_hook(
        lambda _, inputs, output: seen.update(input=inputs[0], output=output)
    )
    mel = objective.student.encoder.front_end(mixed_batch().inputs)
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
        network.local_features = lambda *given, name=name, own=network.local_features: (
            fused.append(name) or own(*given)
        )
    objective.teacher.requires_grad_(True)  # Even then.
    objective(mixed_batch(), 1)["consistency"].backward()
    assert fused == ["teacher"]
    assert all(parameter.grad is None for parameter in objective.teacher.parameters())
    assert objective.student.detection_head.weight.grad.any()


def test_the_loss_is_the_published_one():
    objective, batch = mean_teacher(consistency=40), mixed_batch()
    with torch.no_grad():
        objective.teacher.detection_head.bias += 1
        objective.teacher.tagging_head.classifier.bias -= 1
    mel = objective.student.encoder.front_end(batch.inputs)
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
    mel, shifted = augment.time_shift(
        as_spectrogram(frames, spectra_per_frame), frames, 9, 2, spectra_per_frame
    )
    assert torch.equal(mel, as_spectrogram(shifted, spectra_per_frame))
    assert not torch.equal(shifted, frames)


def test_mixup_blends_audio_and_labels_alike_and_only_within_a_kind():
    targets = mixed_batch().targets
    identity = torch.eye(6)[
        :, :, None
    ]  # After mixing, each row holds its clip's share of every clip.
    blended = False
    for seed in range(10):
        torch.manual_seed(seed)
        mel, mixed = augment.mixup(identity, targets, (2.0, 2.0))
        shares = mel[:, :, 0]
        torch.testing.assert_close(
            mixed.frames, torch.einsum("ij,jtc->itc", shares, targets.frames)
        )
        torch.testing.assert_close(mixed.tags, shares @ targets.tags)
        assert not shares[
            torch.block_diag(torch.ones(2, 2), torch.ones(2, 2), torch.eye(2)) == 0
        ].any()
        blended |= bool(shares[0, 1] and shares[2, 3])
    assert blended


@pytest.mark.parametrize(
    "front_end", [PasstFrontEnd(normalise_peak=False), WhisperFrontEnd(), KaldiFrontEnd()]
)
def test_filter_augment_is_in_true_decibels(front_end):
    torch.manual_seed(0)
    noise = 10 * torch.randn(1, 16_000)
    boosted = augment.filter_augment(front_end(noise), (20, 20), front_end.units_per_decibel)
    assert (boosted - front_end(10 * noise)).abs().median() < 1e-5


def test_filter_augment_has_two_to_four_steps_of_at_least_four_bands():
    torch.manual_seed(0)
    widths = [
        augment.filter_augment(torch.zeros(1, 128, 1), (-6, 6), 1).unique_consecutive(
            return_counts=True
        )[1]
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
    targets = frame_targets(
        [Event("a", 0.03, 0.07), Event("b", 0.285, 0.291), Event("c", 0.99, 3.0)],
        CLASSES,
        100,
        0.01,
    )
    assert [np.flatnonzero(column).tolist() for column in targets.T] == [
        [3, 4, 5, 6],
        [28, 29],
        [99],
    ]


def test_the_published_schedules():
    _, heads, end_to_end = read_recipe("mat-sed").stages
    factors = [end_to_end.rate_factor(step) for step in (1, 394, 5910, 11_820)]
    assert factors == pytest.approx([0.1 + 0.9 / 394, 1, 1, math.exp(-1)])
    assert [heads.objective.consistency_at(step) for step in (1576, 3152, 5000)] == [1, 2, 2]
    assert [end_to_end.objective.consistency_at(step) for step in (2955, 5910)] == [20, 40]
    (detection,) = read_recipe("dcase2024-baseline").stages
    factors = [detection.rate_factor(step) for step in (2950, 5900, 23_600, 35_400)]
    assert factors == pytest.approx([math.exp(-1.25), 1, math.sqrt(0.5), 1e-5])
    assert detection.objective.consistency_at(2950) == pytest.approx(2 * math.exp(-1.25))


def test_quick_repeats_keep_a_gap_and_touching_events_do_not():
    events = [
        Event("a", 0.0, 0.08),
        Event("a", 0.081, 0.16),
        Event("b", 0.0, 0.08),
        Event("b", 0.08, 0.16),
    ]
    targets = frame_targets(events, CLASSES, 16, 0.01, nearest=True, gap=2)
    assert (np.flatnonzero(targets[:, 0] == 0).tolist(), targets[:, 1].all()) == ([7, 8], True)


def test_soft_labels_stay_soft_and_the_highest_wins():
    targets = frame_targets([Event("a", 0, 2, 0.9), Event("a", 1, 3, 0.2)], CLASSES, 4, 1.0)
    assert targets[:, 0].tolist() == pytest.approx([0.9, 0.9, 0.2, 0])


TEACHER = Prediction(
    frames=torch.tensor(
        [[0.9, 0.2, 0.8, 0.5, 0.1], [0.9, 0.2, 0.8, 0.1, 0.1], [0.9, 0.9, 0.9, 0.9, 0.9]]
    ).T[None],
    clip=torch.tensor([[0.8, 0.6, 0.5]]),
)


def test_pseudo_labels_follow_equations_3_and_4():
    clip, frames = confident().pseudo_labels(TEACHER)
    assert clip.tolist() == [[1, 1, 0]]
    # b's 1 0 1 0 0 is median-filtered, and c's frames fall with its clip.
    assert frames[0].T.tolist() == [[1, 0, 1, 0, 0], [1, 1, 0, 0, 0], [0, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("weighting", "clip_ones", "clip_zeros", "frame_ones", "frame_zeros"),
    [
        ("none", 2, 1, 4, 11),
        ("positive", 0.8 + 0.6, 0, 0.8 * (0.9 + 0.8) + 0.6 * (0.9 + 0.2), 0),
        (
            "both",
            0.8 + 0.6,
            0.5,
            0.8 * (0.9 + 0.8) + 0.6 * (0.9 + 0.2),
            11 - 0.8 * 0.8 - 0.6 * 1.0 - 0.5 * 4.5,
        ),
    ],
)
@pytest.mark.parametrize("scale", [1, 0.05])
def test_confident_losses_follow_equations_5_and_6(
    scale, weighting, clip_ones, clip_zeros, frame_ones, frame_zeros
):
    """The student says 0.25 everywhere, so a one costs ln 4 and a zero ln 4/3, each times its weight."""
    student = Prediction(torch.full((1, 5, 3), 0.25), torch.full((1, 3), 0.25))
    clip_loss = (clip_ones * math.log(4) + clip_zeros * math.log(4 / 3)) / 3
    frame_loss = (frame_ones * math.log(4) + frame_zeros * math.log(4 / 3)) / 15
    for row, expected in (
        (0, 0),
        (2, frame_loss),
        (4, scale * clip_loss + frame_loss),
    ):  # Strong, weak, unlabelled.
        targets = mixed_batch().targets._make(
            field[row : row + 1] for field in mixed_batch().targets
        )
        objective = confident(weighting=weighting, clip_weight=scale)
        loss = objective.consistency(student, TEACHER, targets, targets.annotated)
        assert loss.item() == pytest.approx(expected, rel=1e-5)


def tiny_crnn():
    torch.manual_seed(0)
    settings = CrnnSettings(
        window=2,
        frame=0.02,
        spectrum=0.016,
        bands=16,
        channels=(4,) * 7,
        gru_width=4,
        exchanges=2,
        exchange_width=8,
    )
    return Crnn(tiny_network().encoder.settings, settings, 3)


@pytest.mark.parametrize("build", [tiny_network, tiny_crnn])
@pytest.mark.parametrize("kind", ["mean-teacher", "confident-mean-teacher"])
def test_a_class_that_a_set_does_not_annotate_touches_no_loss_or_gradient(build, kind):
    def outcome(unknown_target, unknown_bias):
        network, augmentation = build(), recipe.Augmentation(mixup=1, time_shift=0.2)
        for name, parameter in network.named_parameters():
            if name.endswith(("head.bias", "classifier.bias")):
                parameter.data[2] += unknown_bias
        settings = {"consistency": 2, "tag_strong_clips": True}
        objective = confident(network, augmentation, **settings)
        if kind == "mean-teacher":
            objective = MeanTeacher(
                network, augmentation, recipe.MeanTeacher(kind=kind, **settings), DESCRIPTION
            )
        batch = mixed_batch(annotated={"a", "b"})
        batch.targets.frames[..., 2] = batch.targets.tags[..., 2] = unknown_target
        torch.manual_seed(1)
        loss = sum(objective(batch, 1).values())
        loss.backward()
        return [
            loss,
            *(parameter.grad for parameter in network.parameters() if parameter.requires_grad),
        ]

    for changed in (outcome(1, 0), outcome(0, 3)):
        torch.testing.assert_close(changed, outcome(0, 0), rtol=0, atol=0)


def test_gradients_cross_both_ways_and_the_encoder_stays():
    network = tiny_crnn()
    objective = confident(network, consistency=1).train()
    before = {name: tensor.clone() for name, tensor in network.encoder.state_dict().items()}
    optimiser = torch.optim.Adam(
        [parameter for part in network.parts().values() for parameter in part], 1e-2
    )
    for step in range(1, 4):
        optimiser.zero_grad()
        sum(objective(mixed_batch(), step).values()).backward()
        optimiser.step()
        objective.after_step(step)
    for exchange in network.exchanges:
        assert exchange.to_rows.key_value.weight.grad.any()
        assert exchange.to_tokens.key_value.weight.grad.any()
    torch.testing.assert_close(network.encoder.state_dict(), before, rtol=0, atol=0)
    assert not network.encoder.training
    assert objective.teacher.encoder.norm.weight is network.encoder.norm.weight


def test_a_tagging_head_without_a_loss_teaches_nothing():
    objective, batch = mean_teacher(consistency=1, tag_weight=0), mixed_batch()
    assert objective(batch, 1)["consistency"] < 1e-10


def test_self_training_takes_classes_from_tags_and_times_from_the_teacher():
    settings = recipe.SelfTraining(kind="self-training", consistency=1)
    objective, targets = (
        SelfTraining(tiny_network(), recipe.Augmentation(), settings, DESCRIPTION),
        mixed_batch().targets,
    )
    frames, clip = torch.full((6, 100, 3), 0.002), torch.full((6, 3), 0.2)
    frames[:, 20:40], frames[:, 70], clip[4, 1] = 0.2, 0.9, 0.6
    labels = objective.pseudo_labels(Prediction(frames, clip), targets)
    span = torch.zeros(100).index_fill(0, torch.arange(20, 40), 1)
    torch.testing.assert_close(labels[2], span[:, None] * targets.tags[2], atol=1e-3, rtol=0)
    torch.testing.assert_close(labels[4, :, 1], span, atol=1e-3, rtol=0)
    torch.testing.assert_close(labels[5, :, 1], 0.002 + 0.198 * span)

    student = frames.clone().requires_grad_()
    objective.consistency(
        Prediction(student, clip), Prediction(frames, clip), targets, targets.annotated
    ).backward()
    assert student.grad.flatten(1).any(dim=1).tolist()[:5] == [False, False, True, True, True]
