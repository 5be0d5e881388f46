"""Timing the published computation, in eager float32 torch.

MAT-SED's scores are checked against the published code's. The other systems are harken's torch
modules with their attention written out.
"""

import copy
import time
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.speed.baseline_network import FRAMES, WIDTH, MatSed
from benchmarks.speed.inputs import CONFORMANCE, seeded
from benchmarks.speed.seeded_models import seeded_network

# The authors' settings: frames between local windows, and how masking and averaging go.
TEST_STEP = 31
TEACHER_STEP = 49
MASKED_SHARE = 0.76
MASK_FRAMES = 10
TEACHER_DECAY = 0.999


@torch.no_grad()
def detection(name: str) -> float:
    """Seconds for one 10 s clip, after one to warm up."""
    if name == "mat-sed":
        return _mat_sed_detection()
    network, _ = seeded_network(name)
    waveform = torch.from_numpy(seeded.waveform(16_000))[None]
    repeats = 6
    with mock.patch.object(functional, "scaled_dot_product_attention", _written_out_attention):
        network(waveform)
        began = time.perf_counter()
        for _ in range(repeats):
            network(waveform)
        return (time.perf_counter() - began) / repeats


def training(stage: str, batch: str) -> float:
    """Seconds for each clip of a second step. Augmentation is left out, in its favour."""
    return train(MatSed(), stage, int(batch), steps=2)


def train(student: MatSed, stage: str, clips: int, steps: int) -> float:
    """Take steps on the student's device, and give the host's seconds for each clip of the last."""
    device = student.sinusoids.device
    student.requires_grad_(False)
    head = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)).to(device)
    teacher = None if stage == "reconstruction" else copy.deepcopy(student)
    parts = {
        "reconstruction": [student.out_norm, student.decoder, head],
        "heads": [student.out_norm, student.classifier, student.at_adpater],
        "end-to-end": [student],
    }
    trained = nn.ModuleList(parts[stage]).requires_grad_(True)
    optimiser = torch.optim.AdamW(trained.parameters(), 1e-5)
    for _ in range(steps):
        began = time.perf_counter()
        mel = student.front_end(torch.randn(clips, 320_000, device=device))
        if teacher is None:
            loss = _reconstruction_loss(student, head, mel)
        else:
            step = TEACHER_STEP if stage == "end-to-end" else None
            loss = _mean_teacher_loss(student, teacher, mel, step)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if teacher:
            for average, current in zip(teacher.parameters(), student.parameters(), strict=True):
                average.lerp_(current.detach(), 1 - TEACHER_DECAY)
    return (time.perf_counter() - began) / clips


def _mat_sed_detection() -> float:
    network = MatSed().eval()
    waveform = torch.from_numpy(seeded.waveform(32_000))[None]
    network(network.front_end(waveform))
    began = time.perf_counter()
    frame_scores, _, _ = network(network.front_end(waveform), TEST_STEP, temperature=0.5)
    seconds = time.perf_counter() - began
    expected = np.load(CONFORMANCE / "mat-sed.expected.npz")["win_frame"]
    np.testing.assert_allclose(frame_scores[0].T, expected, atol=1e-4)
    return seconds


def _written_out_attention(query: Tensor, key: Tensor, value: Tensor, bias=None) -> Tensor:
    logits = (query * query.shape[-1] ** -0.5) @ key.mT
    if bias is not None:
        logits = logits + bias
    return logits.softmax(dim=-1) @ value


def _reconstruction_loss(student: MatSed, head: nn.Module, mel: Tensor) -> Tensor:
    features, _ = student.features(mel)
    masked_blocks = torch.rand(len(mel), FRAMES // MASK_FRAMES, device=mel.device) < MASKED_SHARE
    masked = masked_blocks.repeat_interleave(MASK_FRAMES, dim=1)
    restored = head(student.context(features * ~masked[..., None]))
    return functional.mse_loss(restored[masked], features[masked])


def _mean_teacher_loss(student: MatSed, teacher: MatSed, mel: Tensor, step: int | None) -> Tensor:
    outputs = student(mel)
    with torch.no_grad():
        targets = teacher(mel, step)
    loss = mel.new_zeros(())
    for scores, target in zip(outputs, targets, strict=True):
        loss = loss + functional.binary_cross_entropy(scores, torch.zeros_like(scores))
        loss = loss + functional.mse_loss(scores, target)
    return loss
