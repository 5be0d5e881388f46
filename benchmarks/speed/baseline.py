"""The published computation in eager float32 torch: one window at a time, all twelve blocks, attention written out.

PaSST is its makers' own, from `hear21passt`, which must be on the path. The rest of MAT-SED follows the paper's
formulas, and is checked against the published code's output. The other systems are harken's torch modules with
their attention written out. All use harken's front ends, which are a negligible part of the time.
"""

import copy
import sys
import time
import warnings
from unittest import mock

import numpy as np
import speed_inputs
import torch
from torch import nn
from torch.nn import functional

from harken.networks.layers.front_ends import PasstFrontEnd

WIDTH, HEADS, FRAMES = 768, 12, 1000


def _passt() -> nn.Module:
    # It wants timm only for downloading weights, which must not happen here.
    hub = mock.Mock(download_cached_file=mock.Mock(side_effect=RuntimeError("downloads are off")))
    sys.modules.update({"timm": hub, "timm.models": hub, "timm.models._hub": hub})
    from hear21passt.models import passt

    passt.first_RUN = False
    warnings.filterwarnings("ignore", "Input image size")
    return passt.PaSST(stride=10, distilled=True)


def _layers(**modules: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(modules)


class ContextBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.mlp = _layers(fc1=nn.Linear(WIDTH, WIDTH), fc2=nn.Linear(WIDTH, WIDTH))
        self.attn = _layers(
            in_proj=nn.Linear(WIDTH, 3 * WIDTH),
            out_proj=nn.Linear(WIDTH, WIDTH),
            linear_pos=nn.Linear(WIDTH, WIDTH, bias=False),
        )
        self.attn.pos_bias_u, self.attn.pos_bias_v = (
            nn.Parameter(torch.zeros(HEADS, 64)) for _ in range(2)
        )

    def forward(self, frames, sinusoids):
        attn, normal = self.attn, self.norm1(frames)
        query, key, value = attn.in_proj(normal).unflatten(2, (3, HEADS, 64)).permute(2, 0, 3, 1, 4)
        by_distance = (query + attn.pos_bias_v[:, None]) @ attn.linear_pos(sinusoids).view(
            -1, HEADS, 64
        ).permute(1, 2, 0)
        strides = (*by_distance.stride()[:2], 2 * FRAMES - 2, 1)
        by_key = by_distance.as_strided((len(frames), HEADS, FRAMES, FRAMES), strides, FRAMES - 1)
        weights = (((query + attn.pos_bias_u[:, None]) @ key.mT + by_key) / 8).softmax(dim=-1)
        frames = normal + attn.out_proj((weights @ value).transpose(1, 2).flatten(2))
        return frames + self.mlp.fc2(functional.gelu(self.mlp.fc1(self.norm2(frames))))


class MatSed(nn.Module):
    """Its tensors have the names of the authors' checkpoints."""

    def __init__(self):
        super().__init__()
        self.front_end, self.patch_transformer = PasstFrontEnd(), _passt()
        self.out_norm, self.classifier = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 10)
        self.decoder = _layers(encoder_blocks=nn.ModuleList(ContextBlock() for _ in range(3)))
        self.at_adpater = nn.Sequential(nn.Identity(), nn.Linear(WIDTH, 10))
        angles = torch.arange(FRAMES - 1.0, -FRAMES, -1).double()[:, None] * 1e4 ** (
            -torch.arange(0, WIDTH, 2) / WIDTH
        )
        self.sinusoids = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1).float()
        self.load_state_dict(
            {
                name.removeprefix("module."): value
                for name, value in speed_inputs.weights("mat-sed").items()
            }
        )

    def encode(self, mel):
        """The tenth block's columns, and the last layer's tokens."""
        passt, outputs = self.patch_transformer, []
        hooks = [
            module.register_forward_hook(
                lambda _module, _input, output: outputs.append(output[:, 2:])
            )
            for module in (passt.blocks[9], passt.norm)
        ]
        passt.forward_features(mel[:, None])
        for hook in hooks:
            hook.remove()
        return self.out_norm(outputs[0]).unflatten(1, (12, -1)).mean(dim=1), outputs[1]

    def features(self, mel, step=None):
        def upsampled(columns):
            return functional.interpolate(columns.mT, scale_factor=10, mode="linear").mT

        columns, tokens = self.encode(mel)
        whole = upsampled(torch.cat([columns, columns[:, -1:]], dim=1))
        if step is None:
            return whole, tokens
        total, count = torch.zeros_like(whole), torch.zeros(FRAMES, 1)
        for start in range(0, 488 + step, step):
            local = upsampled(self.encode(mel[..., start : start + 512])[0])
            total[:, start : start + local.shape[1]] += local
            count[start : start + local.shape[1]] += 1
        return 0.5 * whole + 0.5 * total / count.clamp(min=1), tokens

    def context(self, features):
        features = features * WIDTH**0.5
        for block in self.decoder.encoder_blocks:
            features = block(features, self.sinusoids)
        return features

    def forward(self, mel, step=None, temperature=1.0):
        features, tokens = self.features(mel, step)
        frames = (self.classifier(self.context(features)) / temperature).sigmoid()
        clip = ((frames * frames).sum(dim=1) / frames.sum(dim=1)).clamp(1e-7, 1)
        return frames, clip, self.at_adpater(tokens.mean(dim=1)).sigmoid()


def _written_out(query, key, value, bias=None):
    logits = (query * query.shape[-1] ** -0.5) @ key.mT
    return (logits if bias is None else logits + bias).softmax(dim=-1) @ value


@torch.no_grad()
def detection(name: str) -> float:
    """Seconds for one 10 s clip."""
    if name == "mat-sed":
        network, waveform = (
            MatSed().eval(),
            torch.from_numpy(speed_inputs.seeded.waveform(32_000))[None],
        )
        network(network.front_end(waveform))  # To warm up.
        began = time.perf_counter()
        frames = network(network.front_end(waveform), step=31, temperature=0.5)[0]
        seconds = time.perf_counter() - began
        expected = np.load(speed_inputs.CONFORMANCE / "mat-sed.expected.npz")["win_frame"]
        np.testing.assert_allclose(frames[0].T, expected, atol=1e-4)
        return seconds
    network, waveform = (
        speed_inputs.network(name),
        torch.from_numpy(speed_inputs.seeded.waveform(16_000))[None],
    )
    with mock.patch.object(functional, "scaled_dot_product_attention", _written_out):
        network(waveform)
        began = time.perf_counter()
        for _ in range(6):
            network(waveform)
        return (time.perf_counter() - began) / 6


def training(stage: str, clips: str) -> float:
    """Seconds for each clip of a stage's second step. Augmentation is left out, in the baseline's favour."""
    student, head = (
        MatSed(),
        nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)),
    )
    teacher = None if stage == "reconstruction" else copy.deepcopy(student).requires_grad_(False)
    trained = {
        "reconstruction": [student.out_norm, student.decoder, head],
        "heads": [student.out_norm, student.classifier, student.at_adpater],
        "end-to-end": [student],
    }[stage]
    student.requires_grad_(False)
    optimiser = torch.optim.AdamW(nn.ModuleList(trained).requires_grad_(True).parameters(), 1e-5)
    for _ in range(2):
        began = time.perf_counter()
        mel = student.front_end(torch.randn(int(clips), 320_000))
        if teacher is None:
            features = student.features(mel)[0]
            masked = (torch.rand(len(mel), 100) < 0.76).repeat_interleave(10, dim=1)
            loss = functional.mse_loss(
                head(student.context(features * ~masked[..., None]))[masked], features[masked]
            )
        else:
            outputs = student(mel)
            with torch.no_grad():
                taught = teacher(mel, step=49 if stage == "end-to-end" else None)
            loss = sum(
                functional.binary_cross_entropy(own, torch.zeros_like(own))
                + functional.mse_loss(own, target)
                for own, target in zip(outputs, taught, strict=True)
            )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        for average, current in (
            zip(teacher.parameters(), student.parameters(), strict=True) if teacher else ()
        ):
            average.mul_(0.999).add_(current.detach(), alpha=0.001)
    return (time.perf_counter() - began) / int(clips)
