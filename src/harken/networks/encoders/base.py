"""Pre-trained encoders behind one interface: a spectrogram in, tokens out, layer by layer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.layers.attention import Block, SelfAttention
from harken.networks.layers.front_ends import FrontEnd, PasstFrontEnd, WhisperFrontEnd
from harken.networks.settings import SPECTRA_PER_COLUMN, EncoderSettings


class Encoder(nn.Module, ABC):
    """Tokens lie on a grid of frequency rows and time columns, with `stride` spectra from column to column."""

    # Tokens at the front that stand for the whole input, and have no time.
    untimed = 0

    def __init__(
        self,
        settings: EncoderSettings,
        front_end: FrontEnd,
        blocks: Iterable[nn.Module],
        norm: nn.Module,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.stride = SPECTRA_PER_COLUMN[settings.kind]
        self.front_end = front_end
        self.blocks = nn.ModuleList(blocks)
        # For the last layer's output.
        self.norm = norm

    @abstractmethod
    def embed(self, mel: Tensor) -> Tensor:
        """Map (batch, bands, spectra) to the first layer's input, (batch, tokens, width)."""

    @abstractmethod
    def grid(self, tokens: Tensor) -> Tensor:
        """The tokens that have a time, as (batch, rows, columns, width)."""

    @abstractmethod
    def times(self, index: Tensor) -> Tensor:
        """The seconds at the middle of each timed token, given all their indices from 0."""

    def layer(self, index: int, tokens: Tensor) -> Tensor:
        return self.blocks[index](tokens)

    def forward(self, mel: Tensor) -> Iterator[Tensor]:
        """Each layer's output in turn. A layer that is not asked for is not run."""
        tokens = self.embed(mel)
        for index in range(len(self.blocks)):
            tokens = self.layer(index, tokens)
            yield tokens


def _pre_norm_layers(settings: EncoderSettings, epsilon: float) -> tuple[list[Block], nn.Module]:
    blocks = [
        Block(SelfAttention(settings.width, settings.heads), 4, epsilon=epsilon)
        for _ in range(settings.layers)
    ]
    return blocks, nn.LayerNorm(settings.width, eps=epsilon)


class Passt(Encoder):
    """Koutini et al., "Efficient Training of Audio Transformers with Patchout", Interspeech 2022."""

    ROWS, COLUMNS = 12, 99
    untimed = 2

    def __init__(self, settings: EncoderSettings, stft_window: str = "hann") -> None:
        super().__init__(settings, PasstFrontEnd(stft_window), *_pre_norm_layers(settings, 1e-6))
        self.patches = nn.Conv2d(1, settings.width, kernel_size=16, stride=self.stride)
        self.summary_tokens = nn.Parameter(0.02 * torch.randn(2, settings.width))
        self.summary_positions = nn.Parameter(0.02 * torch.randn(2, settings.width))
        self.row_positions = nn.Parameter(0.02 * torch.randn(self.ROWS, settings.width))
        self.column_positions = nn.Parameter(0.02 * torch.randn(self.COLUMNS, settings.width))

    def embed(self, mel: Tensor) -> Tensor:
        patches = self.patches(mel[:, None]).permute(0, 2, 3, 1)  # (batch, rows, columns, width)
        batch, _, columns, _ = patches.shape
        if self.training:
            # As in PaSST's own training, a short input takes a random stretch of the time positions.
            first = torch.randint(self.COLUMNS - columns + 1, (batch, 1, 1), device=mel.device)
            times = self.column_positions[first + torch.arange(columns, device=mel.device)]
        else:
            times = self.column_positions[:columns]
        patches = patches + self.row_positions[:, None] + times
        summaries = (self.summary_tokens + self.summary_positions).expand(batch, -1, -1)
        return torch.cat([summaries, patches.flatten(1, 2)], dim=1)

    def grid(self, tokens: Tensor) -> Tensor:
        return tokens[:, 2:].unflatten(1, (self.ROWS, -1))

    def times(self, index: Tensor) -> Tensor:
        return 0.1 * (index % (len(index) // self.ROWS)) + 0.075


class Whisper(Encoder):
    """The encoder of Radford et al., "Robust Speech Recognition via Large-Scale Weak Supervision", 2022."""

    BANDS, COLUMNS = 80, 1500
    positions: Tensor

    def __init__(self, settings: EncoderSettings, stft_window: str = "hann") -> None:
        super().__init__(settings, WhisperFrontEnd(stft_window), *_pre_norm_layers(settings, 1e-5))
        # Convolutions of three taps, written as linear layers so that they can run in int8.
        self.first_convolution = nn.Linear(3 * self.BANDS, settings.width)
        self.second_convolution = nn.Linear(3 * settings.width, settings.width)
        self.register_buffer("positions", torch.zeros(self.COLUMNS, settings.width))

    def embed(self, mel: Tensor) -> Tensor:
        features = functional.gelu(self.first_convolution(_with_neighbours(mel.mT, 1)))
        features = functional.gelu(self.second_convolution(_with_neighbours(features, self.stride)))
        return features + self.positions[: features.shape[1]]

    def grid(self, tokens: Tensor) -> Tensor:
        return tokens[:, None]

    def times(self, index: Tensor) -> Tensor:
        return 0.02 * index


def _with_neighbours(features: Tensor, stride: int) -> Tensor:
    """Every `stride`-th step of (batch, steps, channels), between the steps before and after it."""
    steps = features.shape[1]
    padded = functional.pad(features, (0, 0, 1, 1))
    return torch.cat([padded[:, tap : tap + steps : stride] for tap in range(3)], dim=-1)
