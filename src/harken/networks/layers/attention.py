"""Self-attention, plain and with Transformer-XL's relative positions, and its usual block."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

# Both keep the logits within the processor's cache.
_QUERIES_AT_ONCE = 250
_LOGITS_AT_ONCE = 1_500_000


def split_heads(features: Tensor, heads: int) -> Tensor:
    """(..., tokens, width) to (..., heads, tokens, width / heads)."""
    return features.unflatten(-1, (heads, -1)).transpose(-3, -2)


def join_heads(features: Tensor) -> Tensor:
    return features.transpose(-3, -2).flatten(-2)


def attend(
    query: Tensor, key: Tensor, value: Tensor, heads: int, bias: Tensor | None = None
) -> Tensor:
    """Attention over (batch, tokens, width).

    `bias` is added to the logits, and is (batch or 1, heads, queries, keys).
    """
    if torch.compiler.is_exporting():
        # ONNX's own operator, given the heads side by side, which saves four transpositions.
        return torch.onnx.ops.attention(
            query, key, value, bias, q_num_heads=heads, kv_num_heads=heads
        )[0]
    query, key, value = (split_heads(part, heads) for part in (query, key, value))
    # torch's fused CPU kernel is the slower in bfloat16, and cannot give the bias a gradient.
    bias_learns = bias is not None and bias.requires_grad
    if query.is_cpu and (query.dtype == torch.bfloat16 or bias_learns):
        return join_heads(_head_by_head(query, key, value, bias))
    return join_heads(functional.scaled_dot_product_attention(query, key, value, bias))


def _head_by_head(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    """Attention written out, on a few heads at a time."""
    batch, heads, num_queries, channels = query.shape
    heads_at_once = max(2, _LOGITS_AT_ONCE // (num_queries * key.shape[2]))

    def in_groups(tensor: Tensor) -> tuple[Tensor, ...]:
        return tensor.flatten(0, 1).split(heads_at_once)

    queries = in_groups(query * channels**-0.5)
    keys = in_groups(key)
    values = in_groups(value)
    biases = () if bias is None else in_groups(bias.to(query.dtype).expand(batch, -1, -1, -1))
    results = []
    for group in range(len(queries)):
        if biases:
            logits = torch.baddbmm(biases[group], queries[group], keys[group].mT)
        else:
            logits = queries[group] @ keys[group].mT
        results.append(logits.softmax(dim=-1) @ values[group])
    return torch.cat(results).unflatten(0, (batch, heads))


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        nn.init.xavier_uniform_(self.qkv.weight)
        nn.init.zeros_(self.qkv.bias)
        nn.init.zeros_(self.output.bias)

    def project(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, each (batch, tokens, width)."""
        return self.qkv(tokens).chunk(3, dim=-1)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.project(tokens)
        return self.output(attend(query, key, value, self.heads))


class RelativeAttention(SelfAttention):
    """Attention that knows how far apart two frames are, and not where they are."""

    sinusoids: Tensor

    def __init__(self, width: int, heads: int, frames: int) -> None:
        super().__init__(width, heads)
        self.position = nn.Linear(width, width, bias=False)
        self.content_bias = nn.Parameter(torch.empty(heads, width // heads))
        self.position_bias = nn.Parameter(torch.empty(heads, width // heads))
        nn.init.xavier_uniform_(self.content_bias)
        nn.init.xavier_uniform_(self.position_bias)
        # Row r stands for the distance query - key = frames - 1 - r. The last row only pads.
        distances = torch.arange(frames - 1, -frames - 1, -1, dtype=torch.float64)
        frequencies = 10_000 ** (-torch.arange(0, width, 2, dtype=torch.float64) / width)
        angles = distances[:, None] * frequencies
        sinusoids = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
        self.register_buffer("sinusoids", sinusoids.float(), persistent=False)

    def position_logits(self, query: Tensor) -> Iterator[Tensor]:
        """What distance adds to the logits: (batch, heads, queries, keys) for each run of queries.

        A short run meets little more than half of all distances, which saves products.
        """
        frames = query.shape[1]
        scale = self.position_bias.shape[1] ** -0.5
        # (heads, channels, distances)
        positions = split_heads(self.position(self.sinusoids), self.heads).mT * scale
        start = 0
        for run in _runs(query, self.position_bias):
            count = run.shape[1]
            met = positions[..., frames - start - count : 2 * frames - start]
            by_distance = split_heads(run, self.heads) @ met
            # Read as rows that are one shorter, each query's row slides along by one place,
            # which aligns it to the keys.
            by_key = by_distance.flatten(-2)[..., count - 1 : -1].unflatten(-1, (count, -1))
            yield by_key[..., :frames]
            start += count

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.project(tokens)
        pairs = zip(_runs(query, self.content_bias), self.position_logits(query), strict=True)
        attended = [attend(run, key, value, self.heads, bias) for run, bias in pairs]
        return self.output(torch.cat(attended, dim=1))


def _runs(query: Tensor, offset: Tensor) -> tuple[Tensor, ...]:
    """The queries plus a learned (heads, channels) offset, a few hundred at a time."""
    return (query + offset.flatten().to(query.dtype)).split(_QUERIES_AT_ONCE, dim=1)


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
        # MAT-SED's context blocks add the attention to the normalised input, not to the input.
        self.normalise_residual = normalise_residual

    def forward(self, tokens: Tensor) -> Tensor:
        normalised = self.attention_norm(tokens)
        residual = normalised if self.normalise_residual else tokens
        tokens = residual + self.dropout(self.attention(normalised))
        return tokens + self.dropout(self.feed_forward(self.feed_forward_norm(tokens)))


def pre_norm_blocks(layers: int, width: int, heads: int, epsilon: float) -> list[Block]:
    """The layers of an ordinary Transformer encoder."""
    return [Block(SelfAttention(width, heads), expansion=4, epsilon=epsilon) for _ in range(layers)]
