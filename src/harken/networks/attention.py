"""Self-attention, plain and with Transformer-XL's relative positions, and the usual block around it."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def split_heads(features: Tensor, heads: int) -> Tensor:
    """(..., tokens, width) to (..., heads, tokens, width / heads)."""
    return features.unflatten(-1, (heads, -1)).transpose(-3, -2)


def join_heads(features: Tensor) -> Tensor:
    return features.transpose(-3, -2).flatten(-2)


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        nn.init.xavier_uniform_(self.qkv.weight)
        nn.init.zeros_(self.qkv.bias)
        nn.init.zeros_(self.output.bias)

    def project(self, tokens: Tensor) -> list[Tensor]:
        """Queries, keys and values, each (batch, heads, tokens, channels)."""
        return [split_heads(part, self.heads) for part in self.qkv(tokens).chunk(3, dim=-1)]

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.project(tokens)
        return self.output(join_heads(functional.scaled_dot_product_attention(query, key, value)))


class RelativeAttention(SelfAttention):
    """Attention that knows how far apart two frames are, and not where they are."""

    sinusoids: Tensor

    def __init__(self, width: int, heads: int, frames: int) -> None:
        super().__init__(width, heads)
        self.position = nn.Linear(width, width, bias=False)
        self.content_bias = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width // heads)))
        self.position_bias = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width // heads)))
        # Row r stands for the distance query - key = frames - 1 - r. The last row only pads; see `logits`.
        distances = torch.arange(frames - 1, -frames - 1, -1, dtype=torch.float64)
        angles = distances[:, None] * 10_000 ** (-torch.arange(0, width, 2, dtype=torch.float64) / width)
        sinusoids = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
        self.register_buffer("sinusoids", sinusoids.float(), persistent=False)

    def logits(self, query: Tensor, key: Tensor) -> Tensor:
        """How strongly each frame attends to each other: (batch, heads, queries, keys)."""
        frames, channels = query.shape[-2:]
        scale = channels**-0.5
        positions = split_heads(self.position(self.sinusoids), self.heads)
        by_distance = ((query + self.position_bias[:, None]) * scale) @ positions.mT
        # Read as rows that are one shorter, each query's row slides along by one, which aligns it to the keys.
        slid = by_distance.flatten(-2)[..., frames - 1 : -1].unflatten(-1, (frames, 2 * frames - 1))
        return ((query + self.content_bias[:, None]) * scale) @ key.mT + slid[..., :frames]

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.project(tokens)
        return self.output(join_heads(self.logits(query, key).softmax(dim=-1) @ value))


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.expand = nn.Linear(width, hidden)
        self.contract = nn.Linear(hidden, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.contract(functional.gelu(self.expand(tokens)))


class Block(nn.Module):
    """A pre-norm Transformer block."""

    def __init__(
        self,
        attention: SelfAttention,
        expansion: int,
        *,
        epsilon: float = 1e-5,
        dropout: float = 0.0,
        normalise_residual: bool = False,
    ) -> None:
        super().__init__()
        width = attention.output.out_features
        self.attention_norm = nn.LayerNorm(width, eps=epsilon)
        self.attention = attention
        self.feed_forward_norm = nn.LayerNorm(width, eps=epsilon)
        self.feed_forward = FeedForward(width, expansion * width)
        self.dropout = nn.Dropout(dropout)
        # MAT-SED's context blocks add the attention to the normalised input, not to the input itself.
        self.normalise_residual = normalise_residual

    def forward(self, tokens: Tensor) -> Tensor:
        normalised = self.attention_norm(tokens)
        tokens = (normalised if self.normalise_residual else tokens) + self.dropout(self.attention(normalised))
        return tokens + self.dropout(self.feed_forward(self.feed_forward_norm(tokens)))
