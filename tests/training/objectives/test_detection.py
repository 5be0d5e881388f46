"""The supervised losses, the averaged teacher, and each pseudo-label rule."""

import math

import pytest
import torch
from support.batches import CLASSES, losses_of, mixed_batch
from support.networks import tiny_encoder, tiny_network
from support.training import TIMING

from harken.events import Checked
from harken.model.description import Description
from harken.networks.crnn import Crnn
from harken.networks.settings import CrnnSettings, Fusion
from harken.networks.trainable import Prediction
from harken.postprocess.settings import Postprocessing, Rule
from harken.training.objectives.semi_supervised import SemiSupervised
from harken.training.objectives.supervised import Supervised, supervised_losses
from harken.training.recipe.augmentation import Augmentation
from harken.training.recipe.objectives import OBJECTIVES

pytestmark = pytest.mark.slow

# Median filters of one frame for a, and of three for the others.
RULES = Postprocessing(default=Rule(length=0.06), classes={"a": Rule(length=0.02)})
DESCRIPTION = Description(classes=CLASSES, timing=TIMING, postprocessing=RULES)


def objective_of(kind, network=None, augmentation=None, **settings):
    build = Supervised if kind == "supervised" else SemiSupervised
    chosen = OBJECTIVES[kind](kind=kind, **settings)
    return build(network or tiny_network(), augmentation or Augmentation(), chosen, DESCRIPTION)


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
    return Crnn(tiny_encoder(), settings, len(CLASSES))


def test_the_teacher_gets_no_gradient_and_alone_fuses():
    batch = mixed_batch()
    plain = losses_of(objective_of("mean-teacher", consistency=40), batch)
    objective = objective_of("mean-teacher", consistency=40, fusion=Fusion(window=1.0, step=0.5))
    objective.teacher.requires_grad_(True)  # Even then.
    fused = losses_of(objective, batch)
    assert fused["frames"] == plain["frames"]
    assert fused["consistency"] != plain["consistency"]
    fused["consistency"].backward()
    assert all(parameter.grad is None for parameter in objective.teacher.parameters())
    assert objective.student.detection_head.weight.grad.any()


def test_the_loss_is_the_published_one():
    objective = objective_of("mean-teacher", consistency=40)
    batch = mixed_batch()
    with torch.no_grad():
        objective.teacher.detection_head.bias += 1
        objective.teacher.tagging_head.classifier.bias -= 1
    mel = objective.student.prepare(batch.inputs)
    student = objective.student.predict(mel)
    teacher = objective.teacher.predict(mel)

    bce = torch.nn.BCELoss()
    mse = torch.nn.MSELoss()
    tags = batch.targets.tags[2:4]
    supervised = (
        bce(student.frames[:2], batch.targets.frames[:2])
        + 0.5 * bce(student.clip[2:4], tags)
        + 2 * bce(student.tags[2:4], tags)
    )
    consistency = (
        mse(student.frames, teacher.frames)
        + 0.5 * mse(student.clip, teacher.tags)
        + 2 * mse(student.tags, teacher.tags)
    )
    torch.testing.assert_close(
        sum(losses_of(objective, batch).values()), supervised + 40 * consistency
    )


def test_a_mean_teacher_without_consistency_is_supervised():
    batch = mixed_batch()
    assert losses_of(objective_of("mean-teacher"), batch) == losses_of(
        objective_of("supervised"), batch
    )


def test_only_the_student_hears_the_noise_and_only_in_the_taught_streams():
    batch = mixed_batch()
    settings = {"consistency": 1, "consistency_on": ["unlabelled"], "tag_weight": 0}
    plain = losses_of(objective_of("mean-teacher", **settings), batch)
    objective = objective_of("mean-teacher", noise={"filter_decibels": (-20, 20)}, **settings)
    heard = []
    objective.teacher.encoder.register_forward_pre_hook(lambda _, mels: heard.extend(mels))
    noisy = losses_of(objective.train(), batch)

    torch.testing.assert_close(noisy["frames"], plain["frames"])
    assert noisy["consistency"] > 1e-8 > plain["consistency"]
    torch.testing.assert_close(heard, [objective.student.prepare(batch.inputs[4:])])
    assert objective.student.training
    assert not objective.teacher.training


@pytest.mark.parametrize(("streams", "examples"), [(["weak"], [2]), (["synthetic"], [])])
def test_the_teacher_spends_no_time_on_examples_that_it_does_not_label(streams, examples):
    objective = objective_of("self-training", consistency=1, consistency_on=streams)
    heard = []
    objective.teacher.encoder.register_forward_pre_hook(lambda _, mels: heard.extend(mels))
    loss = losses_of(objective, mixed_batch())["consistency"]
    assert [len(mel) for mel in heard] == examples
    assert (loss > 0) == bool(examples)


@pytest.mark.parametrize(("loss", "each"), [("squared", 0.09), ("cross-entropy", math.log(2))])
def test_a_mean_teacher_also_teaches_onsets_and_offsets(loss, each):
    def scoring(value):
        frames = torch.full((6, 5, 3), value)
        return Prediction(frames, frames[:, 0], edges=torch.stack([frames] * 2, dim=2))

    rule = objective_of("mean-teacher", loss=loss, clip_weight=0, edge_weight=3).rule
    taught = torch.ones(6, 3, dtype=torch.bool)
    total = rule.loss(scoring(0.5), scoring(0.2), mixed_batch().targets, taught)
    assert float(total) == pytest.approx(each * (1 + 3 * 2))


@pytest.mark.parametrize(("step", "share"), [(1, 0.5), (9, 0.1), (5000, 0.001)])
def test_the_teacher_is_a_running_average(step, share):
    objective = objective_of("supervised")
    before = objective.teacher.detection_head.bias.clone()
    with torch.no_grad():
        objective.student.detection_head.bias += 1
    objective.after_step(step)
    torch.testing.assert_close(objective.teacher.detection_head.bias, before + share)


def test_a_tagging_head_without_a_loss_teaches_nothing():
    objective = objective_of("mean-teacher", consistency=1, tag_weight=0)
    assert losses_of(objective, mixed_batch())["consistency"] < 1e-10


TEACHER = Prediction(
    frames=torch.tensor(
        [[0.9, 0.2, 0.8, 0.5, 0.1], [0.9, 0.2, 0.8, 0.1, 0.1], [0.9, 0.9, 0.9, 0.9, 0.9]]
    ).T.unsqueeze(0),
    clip=torch.tensor([[0.8, 0.6, 0.5]]),
)
# The teacher's confidence, summed over the frames whose pseudo-label is one, and zero.
IN_ONES = 0.8 * (0.9 + 0.8) + 0.6 * (0.9 + 0.2)
IN_ZEROS = 0.8 * 0.8 + 0.6 * 1.0 + 0.5 * 4.5


def test_pseudo_labels_follow_equations_3_and_4():
    clip, frames = objective_of("confident-mean-teacher").rule.pseudo_labels(TEACHER)
    assert clip.tolist() == [[1, 1, 0]]
    # b's 1 0 1 0 0 is median-filtered, and c's frames fall with its clip.
    assert frames[0].T.tolist() == [[1, 0, 1, 0, 0], [1, 1, 0, 0, 0], [0, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("weighting", "clip_ones", "clip_zeros", "frame_ones", "frame_zeros"),
    [
        ("none", 2, 1, 4, 11),
        ("positive", 0.8 + 0.6, 0, IN_ONES, 0),
        ("both", 0.8 + 0.6, 0.5, IN_ONES, 11 - IN_ZEROS),
    ],
)
def test_confident_losses_follow_equations_5_and_6(
    weighting, clip_ones, clip_zeros, frame_ones, frame_zeros
):
    # The student says 0.25 everywhere, so a one costs ln 4 and a zero ln 4/3, times its weight.
    student = Prediction(torch.full((1, 5, 3), 0.25), torch.full((1, 3), 0.25))
    clip_loss = (clip_ones * math.log(4) + clip_zeros * math.log(4 / 3)) / 3
    frame_loss = (frame_ones * math.log(4) + frame_zeros * math.log(4 / 3)) / 15
    rule = objective_of("confident-mean-teacher", weighting=weighting, clip_weight=0.05).rule
    batch = mixed_batch().targets

    def loss(row):
        targets = batch._make(field[row : row + 1] for field in batch)
        targets = targets._replace(known=targets.known[:, :5])
        return rule.loss(student, TEACHER, targets, targets.annotated).item()

    strong, weak, unlabelled = map(loss, (0, 2, 4))
    expected = (0, frame_loss, 0.05 * clip_loss + frame_loss)
    assert (strong, weak, unlabelled) == pytest.approx(expected, rel=1e-5)


def test_self_training_takes_classes_from_tags_and_times_from_the_teacher():
    rule = objective_of("self-training", consistency=1).rule
    targets = mixed_batch().targets
    frames = torch.full((6, 100, 3), 0.002)
    frames[:, 20:40] = 0.2
    frames[:, 70] = 0.9  # Too short to pass the filter.
    clip = torch.full((6, 3), 0.2)
    clip[4, 1] = 0.6
    teacher = Prediction(frames, clip)

    labels = rule.pseudo_labels(teacher, targets)
    span = torch.zeros(100).index_fill(0, torch.arange(20, 40), 1)
    torch.testing.assert_close(labels[2], span[:, None] * targets.tags[2], atol=1e-3, rtol=0)
    torch.testing.assert_close(labels[4, :, 1], span, atol=1e-3, rtol=0)
    torch.testing.assert_close(labels[5, :, 1], 0.002 + 0.198 * span)

    student = frames.clone().requires_grad_()
    rule.loss(Prediction(student, clip), teacher, targets, targets.annotated).backward()
    assert student.grad.flatten(1).any(dim=1).tolist()[:5] == [False, False, True, True, True]


@pytest.mark.parametrize("build", [tiny_network, tiny_crnn])
@pytest.mark.parametrize("kind", ["mean-teacher", "confident-mean-teacher"])
def test_a_class_that_a_set_does_not_annotate_touches_no_loss_or_gradient(build, kind):
    def loss_and_gradients(unknown_target, unknown_bias):
        network = build()
        for name, parameter in network.named_parameters():
            if name.endswith(("head.bias", "classifier.bias")):
                parameter.data[2] += unknown_bias
        augmentation = Augmentation(mixup=1, time_shift=0.2)
        objective = objective_of(kind, network, augmentation, consistency=2, tag_strong_clips=True)
        batch = mixed_batch(annotated={"a", "b"})
        batch.targets.frames[..., 2] = unknown_target
        batch.targets.tags[..., 2] = unknown_target
        torch.manual_seed(1)
        loss = sum(losses_of(objective, batch).values())
        loss.backward()
        return [loss, *(weight.grad for weight in network.parameters() if weight.requires_grad)]

    usual = loss_and_gradients(0, 0)
    for changed in (loss_and_gradients(1, 0), loss_and_gradients(0, 3)):
        torch.testing.assert_close(changed, usual, rtol=0, atol=0)


def test_frames_that_nobody_checked_touch_no_supervised_loss():
    targets = mixed_batch(checked=(Checked(0, 1, "a"),)).targets
    shapes = (targets.frames.shape, targets.tags.shape, targets.tags.shape)
    student = Prediction(*(torch.full(shape, 0.3, requires_grad=True) for shape in shapes))
    settings = OBJECTIVES["supervised"](kind="supervised", tag_strong_clips=True)
    sum(supervised_losses(student, targets, settings).values()).backward()
    assert torch.equal(student.frames.grad != 0, targets.known)
    # A mark shows that its class is in the clip. Half a clip cannot show that one is not.
    for scores in (student.clip, student.tags):
        assert scores.grad[:2].sign().tolist() == [[-1, 0, 0], [0, -1, 0]]


def test_gradients_cross_both_ways_and_the_encoder_stays():
    network = tiny_crnn()
    objective = objective_of("confident-mean-teacher", network, consistency=1).train()
    before = {name: tensor.clone() for name, tensor in network.encoder.state_dict().items()}
    parameters = [parameter for part in network.parts().values() for parameter in part]
    optimiser = torch.optim.Adam(parameters, 1e-2)
    for step in range(1, 4):
        optimiser.zero_grad()
        sum(losses_of(objective, mixed_batch(), step).values()).backward()
        optimiser.step()
        objective.after_step(step)
    for exchange in network.exchanges:
        assert exchange.to_rows.key_value.weight.grad.any()
        assert exchange.to_tokens.key_value.weight.grad.any()
    torch.testing.assert_close(network.encoder.state_dict(), before, rtol=0, atol=0)
    assert not network.encoder.training
    assert objective.teacher.encoder.norm.weight is network.encoder.norm.weight
