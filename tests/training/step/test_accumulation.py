"""Micro-batches add up to the whole batch."""

import functools

import pytest
import torch
from support.batches import CLASSES, mixed_batch
from support.networks import description_of, tiny_encoder, tiny_network

from harken.events import Checked
from harken.networks.cnn import Cnn
from harken.networks.crnn import Crnn
from harken.networks.encoders.beats import GatedAttention
from harken.networks.settings import CnnSettings, CrnnSettings, Fusion
from harken.training.launch import launch
from harken.training.objectives.building import build_objective
from harken.training.recipe.augmentation import Augmentation
from harken.training.recipe.stages import Stage
from harken.training.step import memory
from harken.training.step.accumulation import Accumulator, deal

pytestmark = pytest.mark.slow

AUGMENTATION = Augmentation(
    mixup=1, mixup_beta=(2, 2), time_shift=0.2, frequency_warp=0.03, filter_decibels=(-6, 6)
)
OBJECTIVES = [
    # Blocks of 7 frames leave a shorter one, so that clips differ in how many frames are masked.
    {"kind": "reconstruction", "block": 0.14, "swapped": 0},
    {"kind": "supervised", "tag_strong_clips": True},
    {"kind": "mean-teacher", "consistency": 2, "fusion": Fusion(window=1.0, step=0.5)},
    {"kind": "confident-mean-teacher", "consistency": 2, "consistency_on": ["weak"]},
    {"kind": "self-training", "consistency": 2},
    {
        "kind": "mean-teacher",
        "consistency": 2,
        "consistency_on": ["unlabelled"],
        "loss": "cross-entropy",
        "noise": {"filter_decibels": (-8, 8), "band_masks": 2, "time_masks": 4},
    },
]


def tiny_crnn():
    torch.manual_seed(0)
    sizes = {"bands": 16, "channels": (4,) * 7, "gru_width": 4, "exchange_width": 8}
    settings = CrnnSettings(window=2, frame=0.02, spectrum=0.016, exchanges=2, **sizes)
    return Crnn(tiny_encoder("beats"), settings, len(CLASSES))


def tiny_cnn():
    torch.manual_seed(0)
    settings = CnnSettings(window=2, overlap=0, bands=16, channels=(4,) * 4, width=8, layers=1)
    return Cnn(settings, len(CLASSES))


def objective_of(settings, build=tiny_network):
    network = build()
    parts = ["context", "heads"] if settings["kind"] == "reconstruction" else network.parts()
    rates = dict.fromkeys(parts, 1e-3)
    stage = Stage(name="a", objective=settings, steps=1, batch={}, learning_rates=rates)
    objective = build_objective(network, stage, AUGMENTATION, description_of(network))
    return objective.eval()  # Without dropout and batch statistics.


def accumulator_of(objective, micro_batch):
    fabric = launch("cpu")
    autocast = functools.partial(torch.autocast, "cpu", enabled=False)
    return Accumulator(fabric, objective, fabric.setup_module(objective), autocast, micro_batch)


def losses_and_gradients(objective, micro_batch, batch=None):
    objective.zero_grad()
    losses = accumulator_of(objective, micro_batch).backward(batch or mixed_batch(), 1, (0,))
    gradients = {name: weight.grad for name, weight in objective.named_parameters()}
    assert any(gradient is not None and gradient.any() for gradient in gradients.values())
    return losses, gradients


@pytest.mark.parametrize("checked", [None, (Checked(0, 1, "a"),)])
@pytest.mark.parametrize(
    ("settings", "build"),
    [
        *((settings, tiny_network) for settings in OBJECTIVES),
        (OBJECTIVES[3], tiny_crnn),
        (OBJECTIVES[1], tiny_cnn),
        (OBJECTIVES[5], tiny_cnn),
    ],
)
def test_micro_batches_give_the_whole_batch_s_losses_and_gradients(settings, build, checked):
    objective = objective_of(settings, build)
    batch = mixed_batch(annotated={"a", "b"}, checked=checked, with_edges=build is tiny_cnn)
    whole = losses_and_gradients(objective, 6, batch)
    for micro_batch in (1, 4):
        in_parts = losses_and_gradients(objective, micro_batch, batch)
        torch.testing.assert_close(in_parts, whole, rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize("examples", [1, 7, 64])
@pytest.mark.parametrize("processes", [1, 3, 8])
def test_each_row_is_dealt_once_whatever_each_process_has_room_for(examples, processes):
    dealt = []
    for rank in range(processes):
        parts = [range(examples)[rows] for rows in deal(examples, rank + 2, rank, processes)]
        assert all(1 <= len(part) <= rank + 2 for part in parts)
        dealt += [row for part in parts for row in part]
    assert sorted(dealt) == list(range(examples))


def test_the_micro_batch_is_the_largest_that_fits_and_divides_evenly(monkeypatch):
    objective = objective_of(OBJECTIVES[1])
    prepared = objective.prepare(mixed_batch())
    for fitting, chosen in [(6, 6), (5, 3), (2, 2), (1, 1)]:
        needed = memory.kept_bytes(functools.partial(objective, prepared, 1, slice(fitting)))
        monkeypatch.setattr(memory, "_CPU_BYTES", needed * 103 // 100)
        accumulator = accumulator_of(objective, None)
        accumulator.backward(mixed_batch(), 1, (0,))
        assert accumulator.micro_batch == chosen


def test_choosing_it_leaves_no_trace():
    chosen, given = (objective_of(OBJECTIVES[3], tiny_crnn).train() for _ in range(2))
    results = [losses_and_gradients(chosen, None), losses_and_gradients(given, 6)]
    torch.testing.assert_close(*results, rtol=0, atol=0)
    torch.testing.assert_close(chosen.state_dict(), given.state_dict(), rtol=0, atol=0)


def test_a_step_that_runs_out_of_gpu_memory_is_taken_again_in_smaller_parts():
    objective = objective_of(OBJECTIVES[1])
    expected = losses_and_gradients(objective, 1)

    def fail(_, inputs):
        if len(inputs[0]) > 2:
            raise torch.OutOfMemoryError

    objective.student.detection_head.register_forward_pre_hook(fail)
    torch.testing.assert_close(losses_and_gradients(objective, None), expected, rtol=0, atol=0)
    with pytest.raises(torch.OutOfMemoryError):
        losses_and_gradients(objective, 3)  # A size that the user gave stands.


def test_beats_keeps_no_position_bias_for_each_clip():
    attention = GatedAttention(width=8, heads=2)
    tokens = torch.randn(4, 100, 8, requires_grad=True)
    bias = torch.randn(2, 100, 100, requires_grad=True)
    assert memory.kept_bytes(lambda: attention.with_bias(tokens, bias)) < 2 * bias.nbytes

    query, key, value = attention.project(tokens)
    plain = attention.output(attention._attend(query, key, value, bias))
    shared = attention.with_bias(tokens, bias)
    gradients = [torch.autograd.grad(result.sum(), (tokens, bias)) for result in (plain, shared)]
    torch.testing.assert_close(*gradients)
