"""BEATs: Chen et al., "Audio Pre-Training with Acoustic Tokenizers", ICML 2023."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.encoders.base import Encoder
from harken.networks.layers.attention import FeedForward, SelfAttention, attend, split_heads
from harken.networks.layers.front_ends import KaldiFrontEnd
from harken.networks.settings import EncoderSettings

LONGEST_DISTANCE = 800
_BUCKETS, _PATCH_WIDTH, _POSITION_TAPS = 320, 512, 128
# From the twelve layers that it was trained with, however many are kept.
_DEEP_NORM = (2 * 12) ** 0.25


def distance_buckets(distances: Tensor) -> Tensor:
    """Each sign has 80 buckets for exact distances, and 80 that widen logarithmically."""
    size, exact = distances.abs(), _BUCKETS // 4
    far = (
        exact
        + (
            exact * (size.clamp(min=exact) / exact).log() / math.log(LONGEST_DISTANCE / exact)
        ).long()
    )
    return 2 * exact * (distances > 0) + torch.where(
        size < exact, size, far.clamp(max=2 * exact - 1)
    )


class GatedAttention(SelfAttention):
    """Each query decides how much the bias for relative position counts."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.gate = nn.Linear(width // heads, 8)
        self.gate_scale = nn.Parameter(torch.ones(heads, 1))

    def gated(self, query: Tensor, bias: Tensor) -> Tensor:
        # Each gate is the sum of four outputs, so its weights can be summed instead.
        weight, offset = (
            part.unflatten(0, (2, 4)).sum(dim=1) for part in (self.gate.weight, self.gate.bias)
        )
        update, reset = (
            functional.linear(split_heads(query, self.heads), weight, offset)
            .sigmoid()
            .unbind(dim=-1)
        )
        return (update * (reset * self.gate_scale.to(reset.dtype) - 1) + 2)[..., None] * bias.to(
            reset.dtype
        )

    def with_bias(self, tokens: Tensor, bias: Tensor) -> Tensor:
        query, key, value = self.project(tokens)
        return self.output(attend(query, key, value, self.heads, self.gated(query, bias)))


class _PostNormBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention = GatedAttention(width, heads)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = FeedForward(width, 4 * width)
        self.feed_forward_norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, bias: Tensor) -> Tensor:
        tokens = self.attention_norm(_DEEP_NORM * tokens + self.attention.with_bias(tokens, bias))
        return self.feed_forward_norm(_DEEP_NORM * tokens + self.feed_forward(tokens))


class Beats(Encoder):
    ROWS, MOST_TOKENS = 8, 1504
    buckets: Tensor

    def __init__(self, settings: EncoderSettings) -> None:
        width = settings.width
        blocks = (_PostNormBlock(width, settings.heads) for _ in range(settings.layers))
        super().__init__(settings, KaldiFrontEnd(), blocks, nn.Identity())
        self.patches = nn.Conv2d(1, _PATCH_WIDTH, kernel_size=16, stride=16, bias=False)
        self.patch_norm = nn.LayerNorm(_PATCH_WIDTH)
        self.projection = nn.Linear(_PATCH_WIDTH, width)
        self.position_convolution = nn.Conv1d(
            width, width, _POSITION_TAPS, padding=_POSITION_TAPS // 2, groups=16
        )
        self.input_norm = nn.LayerNorm(width)
        self.distance_bias = nn.Parameter(0.02 * torch.randn(_BUCKETS, settings.heads))
        self.register_buffer(
            "buckets",
            distance_buckets(torch.arange(-self.MOST_TOKENS, self.MOST_TOKENS)),
            persistent=False,
        )

    def project(self, mel: Tensor) -> Tensor:
        return self.projection(self.patch_norm(self.patches(mel.mT[:, None]).flatten(2).mT))

    def embed(self, mel: Tensor) -> Tensor:
        tokens = self.project(mel)
        return self.input_norm(
            tokens + functional.gelu(self.position_convolution(tokens.mT)[..., :-1]).mT
        )

    def bias(self, count: int) -> Tensor:
        """(heads, queries, keys), from the one table that all layers share."""
        by_distance = self.distance_bias.T[
            :, self.buckets[self.MOST_TOKENS - count + 1 : self.MOST_TOKENS + count]
        ]
        if torch.compiler.is_exporting():
            index = torch.arange(count)
            return by_distance[:, index - index[:, None] + count - 1]
        return by_distance.unfold(1, count, 1).flip(1)  # The same, several times faster.

    def layer(self, index: int, tokens: Tensor) -> Tensor:
        return self.blocks[index](tokens, self.bias(tokens.shape[1]))

    def grid(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(1, (-1, self.ROWS)).transpose(1, 2)

    def times(self, index: Tensor) -> Tensor:
        return 0.16 * (index // self.ROWS) + 0.0875
