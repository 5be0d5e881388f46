"""Two-way cross-attention between a CNN's rows and an encoder's tokens (Yue et al., 2024)."""

import torch
from torch import Tensor, nn

from harken.networks.layers.attention import attend

# What each head's logits lose for a second of distance. CNN rows carry no position, so without
# this they could not tell when a token occurs. The last head stays global.
_SLOPES = (8.0, 2.0, 0.5, 0.0)


class _CrossAttention(nn.Module):
    """Queries come from the receiving branch, and keys and values from the other."""

    def __init__(self, receiver_width: int, sender_width: int, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(receiver_width, width)
        self.key_value = nn.Linear(sender_width, 2 * width)
        self.output = nn.Linear(width, receiver_width)
        # A fresh exchange changes nothing, so the pre-trained features survive the first steps.
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, receiver: Tensor, sender: Tensor, bias: Tensor) -> Tensor:
        key, value = self.key_value(sender).chunk(2, dim=-1)
        return self.output(attend(self.query(receiver), key, value, len(_SLOPES), bias[None]))


class Exchange(nn.Module):
    slopes: Tensor

    def __init__(self, row_width: int, token_width: int, width: int) -> None:
        super().__init__()
        self.row_norm = nn.LayerNorm(row_width)
        self.token_norm = nn.LayerNorm(token_width)
        self.to_rows = _CrossAttention(row_width, token_width, width)
        self.to_tokens = _CrossAttention(token_width, row_width, width)
        self.register_buffer("slopes", torch.tensor(_SLOPES)[:, None, None], persistent=False)

    def forward(
        self, rows: Tensor, row_times: Tensor, tokens: Tensor, token_times: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Update both branches, each from the other's features before the exchange.

        Rows and tokens are (batch, count, width), and their times are in seconds.
        """
        bias = -self.slopes * (row_times[:, None] - token_times).abs()  # (heads, rows, tokens)
        normalised_rows = self.row_norm(rows)
        normalised_tokens = self.token_norm(tokens)
        rows = rows + self.to_rows(normalised_rows, normalised_tokens, bias)
        tokens = tokens + self.to_tokens(normalised_tokens, normalised_rows, bias.mT.contiguous())
        return rows, tokens
