"""MAT-SED's tagging and reconstruction heads, and its pooling of frames into clips."""

import torch
from torch import Tensor, nn

from harken.networks.layers.attention import SelfAttention, attend


def linear_softmax(frame_scores: Tensor) -> Tensor:
    """Pool (batch, frames, classes) to (batch, classes), weighing each frame by its own score."""
    total = frame_scores.sum(dim=1).clamp(min=1e-20)
    return ((frame_scores * frame_scores).sum(dim=1) / total).clamp(1e-7, 1.0)


class EdgeHead(nn.Linear):
    """Scores each class's onsets and offsets."""

    # An edge is rare, and a short run should not have to learn that.
    FIRST_LOGIT = -4.0

    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__(width, 2 * num_classes)
        nn.init.constant_(self.bias, self.FIRST_LOGIT)

    def forward(self, context: Tensor) -> Tensor:
        """Map (batch, frames, width) to (batch, frames, 2, classes)."""
        return super().forward(context).float().sigmoid().unflatten(2, (2, -1))


class AttentionPool(SelfAttention):
    """Pool tokens with one learned query."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.query = nn.Parameter(0.02 * torch.randn(1, 1, width))

    def forward(self, tokens: Tensor) -> Tensor:
        query = self.project(self.query.expand(len(tokens), -1, -1))[0]
        _, key, value = self.project(tokens)
        return self.output(attend(query, key, value, self.heads))[:, 0]


class TaggingHead(nn.Module):
    """Clip scores straight from the encoder's tokens. They serve training only."""

    def __init__(self, width: int, heads: int, num_classes: int, pooling: str) -> None:
        super().__init__()
        self.pool = AttentionPool(width, heads) if pooling == "attention" else None
        self.classifier = nn.Linear(width, num_classes)

    def forward(self, tokens: Tensor) -> Tensor:
        pooled = tokens.mean(dim=1) if self.pool is None else self.pool(tokens)
        return self.classifier(pooled).float().sigmoid()


class ReconstructionHead(nn.Module):
    """Maps the context network's output back to frame features. It also owns the mask token."""

    def __init__(self, context_width: int, feature_width: int) -> None:
        super().__init__()
        self.mask_token = nn.Parameter(0.02 * torch.randn(feature_width))
        self.layers = nn.Sequential(
            nn.Linear(context_width, context_width),
            nn.GELU(),
            nn.Dropout(0.1),
            nn.Linear(context_width, feature_width),
        )

    def forward(self, context: Tensor) -> Tensor:
        return self.layers(context)
