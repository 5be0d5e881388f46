"""MAT-SED as it was published: one window at a time, all twelve blocks, attention written out.

PaSST is its makers' own, from `hear21passt`, which must be on the path. The rest follows the
paper's formulas. The front end is harken's, and is a negligible part of the time.
"""

import sys
import types
import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.speed.seeded_models import published_weights
from harken.networks.encoders.passt import PasstFrontEnd

WIDTH = 768
HEADS = 12
HEAD_WIDTH = WIDTH // HEADS
CLASSES = 10
FRAMES = 1000
FRAMES_PER_COLUMN = 10
PATCH_ROWS = 12
LOCAL_FRAMES = 512
# PaSST's class and distillation tokens come before the patches.
SPECIAL_TOKENS = 2


def _passt() -> nn.Module:
    # It imports timm only to download weights, which this benchmark never does.
    hub = types.SimpleNamespace(download_cached_file=None)
    sys.modules.update({"timm": hub, "timm.models": hub, "timm.models._hub": hub})
    from hear21passt.models import passt

    passt.first_RUN = False
    warnings.filterwarnings("ignore", "Input image size")
    return passt.PaSST(stride=10, distilled=True)


def _sinusoids() -> Tensor:
    """(2 * FRAMES - 1, WIDTH): one row for each distance between frames, the largest first."""
    distances = torch.arange(FRAMES - 1.0, -FRAMES, -1).double()
    frequencies = 1e4 ** (-torch.arange(0, WIDTH, 2) / WIDTH)
    angles = distances[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1).float()


def _upsample(columns: Tensor) -> Tensor:
    return functional.interpolate(columns.mT, scale_factor=FRAMES_PER_COLUMN, mode="linear").mT


class RelativeAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.in_proj = nn.Linear(WIDTH, 3 * WIDTH)
        self.out_proj = nn.Linear(WIDTH, WIDTH)
        self.linear_pos = nn.Linear(WIDTH, WIDTH, bias=False)
        self.pos_bias_u = nn.Parameter(torch.zeros(HEADS, HEAD_WIDTH))
        self.pos_bias_v = nn.Parameter(torch.zeros(HEADS, HEAD_WIDTH))

    def forward(self, frames: Tensor, sinusoids: Tensor) -> Tensor:
        projected = self.in_proj(frames).unflatten(2, (3, HEADS, HEAD_WIDTH))
        query, key, value = projected.permute(2, 0, 3, 1, 4)  # (batch, heads, frames, width)
        positions = self.linear_pos(sinusoids).view(-1, HEADS, HEAD_WIDTH).permute(1, 2, 0)
        by_distance = (query + self.pos_bias_v[:, None]) @ positions
        # Each row starts one distance earlier, which turns distances into keys.
        shape = (len(frames), HEADS, FRAMES, FRAMES)
        strides = (*by_distance.stride()[:2], 2 * FRAMES - 2, 1)
        by_position = by_distance.as_strided(shape, strides, FRAMES - 1)
        by_content = (query + self.pos_bias_u[:, None]) @ key.mT
        weights = ((by_content + by_position) / HEAD_WIDTH**0.5).softmax(dim=-1)
        return self.out_proj((weights @ value).transpose(1, 2).flatten(2))


class ContextBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH)
        self.attn = RelativeAttention()
        self.norm2 = nn.LayerNorm(WIDTH)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(WIDTH, WIDTH), "fc2": nn.Linear(WIDTH, WIDTH)})

    def forward(self, frames: Tensor, sinusoids: Tensor) -> Tensor:
        normalised = self.norm1(frames)
        frames = normalised + self.attn(normalised, sinusoids)
        hidden = functional.gelu(self.mlp.fc1(self.norm2(frames)))
        return frames + self.mlp.fc2(hidden)


class MatSed(nn.Module):
    """Its tensors have the names of the authors' checkpoints."""

    def __init__(self, passt: nn.Module | None = None) -> None:
        super().__init__()
        self.front_end = PasstFrontEnd()
        self.patch_transformer = passt or _passt()
        self.out_norm = nn.LayerNorm(WIDTH)
        blocks = nn.ModuleList(ContextBlock() for _ in range(3))
        self.decoder = nn.ModuleDict({"encoder_blocks": blocks})
        self.classifier = nn.Linear(WIDTH, CLASSES)
        self.at_adpater = nn.Sequential(nn.Identity(), nn.Linear(WIDTH, CLASSES))
        self.register_buffer("sinusoids", _sinusoids(), persistent=False)
        weights = published_weights("mat-sed")
        self.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})

    def encode(self, mel: Tensor) -> tuple[Tensor, Tensor]:
        """The tenth block's columns, and the last layer's tokens."""
        passt = self.patch_transformer
        outputs = []

        def keep(_module: nn.Module, _input: Tensor, output: Tensor) -> None:
            outputs.append(output[:, SPECIAL_TOKENS:])

        with passt.blocks[9].register_forward_hook(keep), passt.norm.register_forward_hook(keep):
            passt.forward_features(mel[:, None])
        tenth, last = outputs
        columns = self.out_norm(tenth).unflatten(1, (PATCH_ROWS, -1)).mean(dim=1)
        return columns, last

    def features(self, mel: Tensor, step: int | None = None) -> tuple[Tensor, Tensor]:
        """With a `step`, local windows that start so many frames apart are fused in."""
        columns, tokens = self.encode(mel)
        whole = _upsample(torch.cat([columns, columns[:, -1:]], dim=1))
        if step is None:
            return whole, tokens
        total = torch.zeros_like(whole)
        count = whole.new_zeros(FRAMES, 1)
        for start in range(0, FRAMES - LOCAL_FRAMES + step, step):
            local_columns, _ = self.encode(mel[..., start : start + LOCAL_FRAMES])
            local = _upsample(local_columns)
            total[:, start : start + local.shape[1]] += local
            count[start : start + local.shape[1]] += 1
        return 0.5 * whole + 0.5 * total / count.clamp(min=1), tokens

    def context(self, features: Tensor) -> Tensor:
        features = features * WIDTH**0.5
        for block in self.decoder.encoder_blocks:
            features = block(features, self.sinusoids)
        return features

    def forward(
        self, mel: Tensor, step: int | None = None, temperature: float = 1.0
    ) -> tuple[Tensor, Tensor, Tensor]:
        features, tokens = self.features(mel, step)
        frame_scores = (self.classifier(self.context(features)) / temperature).sigmoid()
        clip_scores = frame_scores.square().sum(dim=1) / frame_scores.sum(dim=1)
        tag_scores = self.at_adpater(tokens.mean(dim=1)).sigmoid()
        return frame_scores, clip_scores.clamp(1e-7, 1), tag_scores
