"""Self-attention, plain and with Transformer-XL's relative positions, and the usual block around it."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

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
    """Attention over (batch, tokens, width). `bias` is added to the logits, (batch or 1, heads, queries, keys)."""
    if torch.compiler.is_exporting():
        # ONNX Runtime's fused kernel, which the exporter does not choose by itself.
        return torch.onnx.ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            (query, key, value, None, None, bias),
            {"num_heads": heads},
            dtype=query.dtype,
            shape=query.shape,
            version=1,
        )
    query, key, value = (split_heads(part, heads) for part in (query, key, value))
    # torch's fused CPU kernel is the slower in bfloat16, and cannot give the bias a gradient.
    if query.is_cpu and (
        query.dtype == torch.bfloat16 or (bias is not None and bias.requires_grad)
    ):
        return join_heads(_head_by_head(query, key, value, bias))
    return join_heads(functional.scaled_dot_product_attention(query, key, value, bias))


def _head_by_head(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    """Attention written out, on as few heads at a time as keep the logits in the processor's cache."""
    batch, heads, queries, channels = query.shape
    size = max(2, _LOGITS_AT_ONCE // (queries * key.shape[2]))
    parts = [query * channels**-0.5, key, value]
    if bias is not None:
        parts.append(bias.to(query.dtype).expand(batch, -1, -1, -1))
    results = []
    for asking, keys, values, *offsets in zip(
        *(part.flatten(0, 1).split(size) for part in parts), strict=True
    ):
        logits = torch.baddbmm(offsets[0], asking, keys.mT) if offsets else asking @ keys.mT
        results.append(logits.softmax(dim=-1) @ values)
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
        self.content_bias = nn.Parameter(
            nn.init.xavier_uniform_(torch.empty(heads, width // heads))
        )
        self.position_bias = nn.Parameter(
            nn.init.xavier_uniform_(torch.empty(heads, width // heads))
        )
        # Row r stands for the distance query - key = frames - 1 - r. The last row only pads; see `position_logits`.
        distances = torch.arange(frames - 1, -frames - 1, -1, dtype=torch.float64)
        angles = distances[:, None] * 10_000 ** (
            -torch.arange(0, width, 2, dtype=torch.float64) / width
        )
        sinusoids = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
        self.register_buffer("sinusoids", sinusoids.float(), persistent=False)

    def position_logits(self, query: Tensor) -> Iterator[Tensor]:
        """What distance adds to the logits, as (batch, heads, queries, keys), for one run of queries at a time.

        A short run meets little more than half of all distances, and its logits stay in the processor's cache.
        """
        frames = query.shape[1]
        positions = (
            split_heads(self.position(self.sinusoids), self.heads).mT
            * self.position_bias.shape[1] ** -0.5
        )
        stop = 0
        for run in (query + self.position_bias.flatten().to(query.dtype)).split(
            _QUERIES_AT_ONCE, dim=1
        ):
            start, count, stop = stop, run.shape[1], stop + run.shape[1]
            by_distance = (
                split_heads(run, self.heads) @ positions[..., frames - stop : 2 * frames - start]
            )
            # Read as rows that are one shorter, each query's row slides along by one, which aligns it to the keys.
            yield by_distance.flatten(-2)[..., count - 1 : -1].unflatten(-1, (count, -1))[
                ..., :frames
            ]

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.project(tokens)
        runs = (query + self.content_bias.flatten().to(query.dtype)).split(_QUERIES_AT_ONCE, dim=1)
        pairs = zip(runs, self.position_logits(query), strict=True)
        return self.output(
            torch.cat([attend(run, key, value, self.heads, bias) for run, bias in pairs], dim=1)
        )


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
        tokens = (normalised if self.normalise_residual else tokens) + self.dropout(
            self.attention(normalised)
        )
        return tokens + self.dropout(self.feed_forward(self.feed_forward_norm(tokens)))
