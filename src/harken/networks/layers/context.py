"""Context networks, which let each frame draw on the whole window: MAT-SED's and its ablation's."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.layers.attention import Block, FeedForward, RelativeAttention, SelfAttention
from harken.networks.settings import ContextSettings


class RelativeTransformer(nn.Module):
    """Transformer-XL blocks (Dai et al., 2019), as in MAT-SED."""

    def __init__(self, settings: ContextSettings, frames: int) -> None:
        super().__init__()
        attentions = [
            RelativeAttention(settings.width, settings.heads, frames)
            for _ in range(settings.layers)
        ]
        self.blocks = _blocks(settings, attentions)

    def forward(self, features: Tensor) -> Tensor:
        return self.blocks(features * features.shape[-1] ** 0.5)


class AbsoluteTransformer(nn.Module):
    """The same blocks with plain attention, and a learned table of positions."""

    def __init__(self, settings: ContextSettings, frames: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(0.02 * torch.randn(frames, settings.width))
        attentions = [SelfAttention(settings.width, settings.heads) for _ in range(settings.layers)]
        self.blocks = _blocks(settings, attentions)

    def forward(self, features: Tensor) -> Tensor:
        # The relative network's input scale would drown the positions, so it is left out.
        return self.blocks(features + self.positions)


def _blocks(settings: ContextSettings, attentions: Sequence[SelfAttention]) -> nn.Sequential:
    blocks = [
        Block(attention, settings.expansion, dropout=settings.dropout, normalise_residual=True)
        for attention in attentions
    ]
    return nn.Sequential(*blocks)


class Conformer(nn.Sequential):
    """Gulati et al., 2020, with the same relative positions as the Transformer."""

    def __init__(self, settings: ContextSettings, frames: int) -> None:
        super().__init__(*(_ConformerBlock(settings, frames) for _ in range(settings.layers)))


class _ConformerBlock(nn.Module):
    def __init__(self, settings: ContextSettings, frames: int) -> None:
        super().__init__()
        width = settings.width
        hidden = settings.expansion * width

        def branch(module: nn.Module) -> nn.Module:
            return nn.Sequential(nn.LayerNorm(width), module, nn.Dropout(settings.dropout))

        self.first_feed_forward = branch(FeedForward(width, hidden))
        self.attention = branch(RelativeAttention(width, settings.heads, frames))
        self.convolution = branch(_ConvolutionModule(width))
        self.last_feed_forward = branch(FeedForward(width, hidden))
        self.norm = nn.LayerNorm(width)

    def forward(self, features: Tensor) -> Tensor:
        features = features + 0.5 * self.first_feed_forward(features)
        features = features + self.attention(features)
        features = features + self.convolution(features)
        return self.norm(features + 0.5 * self.last_feed_forward(features))


class _ConvolutionModule(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, 2 * width)
        self.depthwise = nn.Conv1d(width, width, kernel_size=31, padding=15, groups=width)
        # Not the Conformer's BatchNorm, as the mean teacher averages weights and not statistics.
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, width)

    def forward(self, features: Tensor) -> Tensor:
        gated = functional.glu(self.gate(features))
        mixed = self.depthwise(gated.mT).mT
        return self.output(functional.silu(self.norm(mixed)))


class BidirectionalGru(nn.Module):
    def __init__(self, input_width: int, width: int, layers: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.recurrence = nn.GRU(
            input_width,
            width,
            layers,
            batch_first=True,
            bidirectional=True,
            dropout=dropout if layers > 1 else 0.0,
        )

    def forward(self, features: Tensor) -> Tensor:
        # Its steps are too small to gain from half precision, and errors would build up.
        with torch.autocast(features.device.type, enabled=False):
            return self.recurrence(features.float())[0]


class Gru(BidirectionalGru):
    def __init__(self, settings: ContextSettings, frames: int) -> None:
        super().__init__(settings.width, settings.width // 2, settings.layers, settings.dropout)


class BidirectionalLstm(nn.Module):
    """It does a GRU's job, and torch trains it several times as fast on a CPU."""

    def __init__(self, width: int, layers: int = 1, dropout: float = 0.0) -> None:
        super().__init__()
        self.recurrence = nn.LSTM(
            width,
            width // 2,
            layers,
            batch_first=True,
            bidirectional=True,
            dropout=dropout if layers > 1 else 0.0,
        )

    def forward(self, features: Tensor) -> Tensor:
        if features.is_cpu and torch.is_autocast_enabled("cpu"):
            return self.recurrence(features.bfloat16())[0]
        # On a GPU, autocast would use float16, whose gradients underflow.
        with torch.autocast(features.device.type, enabled=False):
            return self.recurrence(features.float())[0]


class Lstm(BidirectionalLstm):
    def __init__(self, settings: ContextSettings, frames: int) -> None:
        super().__init__(settings.width, settings.layers, settings.dropout)


_NETWORKS = {
    "relative": RelativeTransformer,
    "absolute": AbsoluteTransformer,
    "conformer": Conformer,
    "gru": Gru,
    "lstm": Lstm,
}


class Context(nn.Module):
    """Maps (batch, frames, the encoder's width) to (batch, frames, its own width)."""

    def __init__(self, settings: ContextSettings, input_width: int, frames: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout(settings.dropout)
        self.channel_dropout = settings.channel_dropout
        self.projection: nn.Module = nn.Identity()
        if input_width != settings.width:
            self.projection = nn.Linear(input_width, settings.width)
        self.network = _NETWORKS[settings.kind](settings, frames)

    def forward(self, features: Tensor) -> Tensor:
        if self.training and self.channel_dropout:
            # One mask for all frames, so that neighbours cannot make up for what is dropped.
            mask = functional.dropout(torch.ones_like(features[:, :1]), self.channel_dropout)
            features = features * mask
        return self.network(self.projection(self.dropout(features)))


class Committee(nn.ModuleList):
    """Context networks with their outputs side by side, so a linear head averages their logits."""

    def forward(self, features: Tensor) -> Tensor:
        outputs = torch.stack([member(features) for member in self], dim=2)
        # A teacher is in training mode too, but runs without gradients.
        learning = self.training and torch.is_grad_enabled()
        if not learning:
            return outputs.flatten(2) / len(self)
        # Each frame trains one member. With a shared loss they would grow into one large network.
        chosen = torch.randint(len(self), features.shape[:2], device=features.device)
        return (outputs * functional.one_hot(chosen, len(self))[..., None]).flatten(2)


def build_context(settings: ContextSettings, input_width: int, frames: int) -> Context | Committee:
    members = [Context(settings, input_width, frames) for _ in range(settings.members)]
    return Committee(members) if len(members) > 1 else members[0]
