"""Whisper's encoder: the speech recogniser of Radford et al., 2022, without its decoder."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.encoders import MEL_HOP
from harken.networks.encoders.base import Encoder
from harken.networks.layers.attention import pre_norm_blocks
from harken.networks.layers.features import average_steps
from harken.networks.layers.front_ends import (
    FrontEnd,
    Stft,
    triangular_filters,
    window_function,
)
from harken.networks.settings import EncoderSettings

_BANDS = 80
_FFT_SIZE = 400
_POSITIONS = 1500  # 30 s.
_KERNEL = 3
_EPSILON = 1e-5


class WhisperFrontEnd(FrontEnd):
    """80 mel bands up to 8 kHz, within 80 dB of the window's loudest."""

    # All three are in bels, as the logarithm is to base 10.
    RANGE = 8
    OFFSET = 4
    SCALE = 4
    units_per_decibel = 1 / 10 / SCALE

    def __init__(self, window_name: str = "hann") -> None:
        window = window_function(window_name, _FFT_SIZE, periodic=True)
        stft = Stft(16_000, window, _FFT_SIZE, hop=160, highest_hertz=8000)
        super().__init__(stft, _slaney_filters(stft.hertz))

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        energy = (self.filters @ self.stft(waveform))[..., :-1]
        level = energy.clamp(min=1e-10).log10()
        floor = level.amax(dim=(1, 2), keepdim=True) - self.RANGE
        return (torch.maximum(level, floor) + self.OFFSET) / self.SCALE


class Whisper(Encoder):
    positions: Tensor

    def __init__(self, settings: EncoderSettings, stft_window: str = "hann") -> None:
        width = settings.width
        blocks = pre_norm_blocks(settings.layers, width, settings.heads, _EPSILON)
        super().__init__(
            settings, WhisperFrontEnd(stft_window), blocks, nn.LayerNorm(width, eps=_EPSILON)
        )
        # The convolutions are written as linear layers, so that they can run in int8.
        self.first_convolution = nn.Linear(_KERNEL * _BANDS, width)
        self.second_convolution = nn.Linear(_KERNEL * width, width)
        self.register_buffer("positions", torch.zeros(_POSITIONS, width))

    def embed(self, mel: Tensor) -> Tensor:
        features = functional.gelu(self.first_convolution(_with_neighbours(mel.mT, 1)))
        features = _with_neighbours(features, self.settings.family.stride)
        features = functional.gelu(self.second_convolution(features))
        tokens = features + self.positions[: features.shape[1]]
        return average_steps(tokens, self.settings.pooling) if self.settings.pooling > 1 else tokens

    def grid(self, tokens: Tensor) -> Tensor:
        return tokens[:, None]

    def times(self, tokens: Tensor, layer: int) -> Tensor:
        columns = torch.arange(tokens.shape[1], device=tokens.device)
        pooling = self.settings.pooling
        middles = pooling * columns + (pooling - 1) / 2  # In tokens before pooling.
        return self.settings.family.stride * MEL_HOP * middles


def _with_neighbours(features: Tensor, stride: int) -> Tensor:
    """Every `stride`-th step of (batch, steps, channels), between the steps before and after it."""
    steps = features.shape[1]
    padded = functional.pad(features, (0, 0, 1, 1))
    return torch.cat([padded[:, tap : tap + steps : stride] for tap in range(_KERNEL)], dim=-1)


def _slaney_filters(hertz: Tensor) -> Tensor:
    """Filters of equal area, on a scale that is linear up to 1 kHz and logarithmic above."""
    # Slaney's scale has 15 mels below 1 kHz, and 27 from there to 6.4 kHz.
    knee = 15
    log_step = math.log(6.4) / 27
    mels = torch.linspace(0, knee + math.log(8) / log_step, _BANDS + 2, dtype=torch.float64)
    corners = torch.where(mels < knee, mels * 200 / 3, 1000 * torch.exp((mels - knee) * log_step))
    return triangular_filters(hertz, corners) * 2 / (corners[2:] - corners[:-2])[:, None]
