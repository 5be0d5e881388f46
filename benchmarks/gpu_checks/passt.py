"""PaSST with its attention written out, for the baseline. Its makers' package is a download."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.speed.baseline_network import HEAD_WIDTH, HEADS, PATCH_ROWS, SPECIAL_TOKENS, WIDTH

AUDIOSET_CLASSES = 527
PATCH_COLUMNS = 99


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.attn = nn.ModuleDict(
            {"qkv": nn.Linear(WIDTH, 3 * WIDTH), "proj": nn.Linear(WIDTH, WIDTH)}
        )
        self.norm2 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(WIDTH, 4 * WIDTH), "fc2": nn.Linear(4 * WIDTH, WIDTH)}
        )

    def forward(self, tokens: Tensor) -> Tensor:
        projected = self.attn.qkv(self.norm1(tokens)).unflatten(2, (3, HEADS, HEAD_WIDTH))
        query, key, value = projected.permute(2, 0, 3, 1, 4)  # (batch, heads, tokens, width)
        weights = (query @ key.mT / HEAD_WIDTH**0.5).softmax(dim=-1)
        tokens = tokens + self.attn.proj((weights @ value).transpose(1, 2).flatten(2))
        return tokens + self.mlp.fc2(functional.gelu(self.mlp.fc1(self.norm2(tokens))))


class Passt(nn.Module):
    """Its tensors have the names of the published checkpoint."""

    def __init__(self) -> None:
        super().__init__()
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(1, WIDTH, kernel_size=16, stride=10)})
        self.cls_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.dist_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.new_pos_embed = nn.Parameter(torch.zeros(1, SPECIAL_TOKENS, WIDTH))
        self.freq_new_pos_embed = nn.Parameter(torch.zeros(1, WIDTH, PATCH_ROWS, 1))
        self.time_new_pos_embed = nn.Parameter(torch.zeros(1, WIDTH, 1, PATCH_COLUMNS))
        self.blocks = nn.Sequential(*(Block() for _ in range(12)))
        self.norm = nn.LayerNorm(WIDTH, eps=1e-6)
        # The checkpoint has these, and MAT-SED does not use them.
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, AUDIOSET_CLASSES))
        self.head_dist = nn.Linear(WIDTH, AUDIOSET_CLASSES)

    def forward_features(self, mel: Tensor) -> Tensor:
        patches = self.patch_embed.proj(mel)  # (batch, width, rows, columns)
        patches = patches + self.time_new_pos_embed[..., : patches.shape[-1]]
        patches = patches + self.freq_new_pos_embed
        special = torch.cat([self.cls_token, self.dist_token], dim=1) + self.new_pos_embed
        tokens = torch.cat([special.expand(len(mel), -1, -1), patches.flatten(2).mT], dim=1)
        return self.norm(self.blocks(tokens))
