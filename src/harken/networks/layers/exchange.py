"""Two-way cross-attention between the CNN's rows and the encoder's tokens (Yue et al., DCASE 2024 report)."""

import torch
from torch import Tensor, nn

from harken.networks.layers.attention import attend

# What each head's logits lose for a second of distance. CNN rows carry no position, so without this they could
# not tell when a token occurs. The last head stays global.
_SLOPES = (8.0, 2.0, 0.5, 0.0)


class _CrossAttention(nn.Module):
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
    def __init__(self, row_width: int, token_width: int, width: int) -> None:
        super().__init__()
        self.row_norm, self.token_norm = nn.LayerNorm(row_width), nn.LayerNorm(token_width)
        self.to_rows = _CrossAttention(row_width, token_width, width)
        self.to_tokens = _CrossAttention(token_width, row_width, width)

    def forward(
        self, rows: Tensor, row_times: Tensor, tokens: Tensor, token_times: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each side asks and the other answers. Both read the features from before the exchange."""
        slopes = torch.tensor(_SLOPES, device=rows.device)[:, None, None]
        bias = -slopes * (row_times[:, None] - token_times).abs()
        normal_rows, normal_tokens = self.row_norm(rows), self.token_norm(tokens)
        return (
            rows + self.to_rows(normal_rows, normal_tokens, bias),
            tokens + self.to_tokens(normal_tokens, normal_rows, bias.mT.contiguous()),
        )
