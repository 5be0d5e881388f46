"""PaSST: Koutini et al., "Efficient Training of Audio Transformers with Patchout", 2022."""

import math
from typing import Self

import torch
from torch import Tensor, nn

from harken.networks.encoders import MEL_HOP
from harken.networks.encoders.base import Encoder
from harken.networks.layers.attention import pre_norm_blocks
from harken.networks.layers.front_ends import (
    FrontEnd,
    Stft,
    kaldi_filters,
    pre_emphasise,
    window_function,
)
from harken.networks.settings import EncoderSettings

_PATCH = 16  # Bands and spectra.
_EPSILON = 1e-6


class PasstFrontEnd(FrontEnd):
    """128 mel bands up to 15 kHz, from 25 ms of audio at 32 kHz."""

    # The published code brings the natural logarithm near zero mean and unit variance with these.
    OFFSET = 4.5
    SCALE = 5
    units_per_decibel = math.log(10) / 10 / SCALE

    def __init__(self, window_name: str = "hann", normalise_peak: bool = True) -> None:
        window = window_function(window_name, 800)
        stft = Stft(32_000, window, fft_size=1024, hop=320, highest_hertz=16_000)
        super().__init__(stft, kaldi_filters(stft.hertz, 0, 15_000))
        self.normalise_peak = normalise_peak

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        if self.normalise_peak:
            waveform = waveform / (waveform.abs().amax(dim=1, keepdim=True) + 1e-10)
        filters = self.filters
        if jitter:
            low_hertz = int(torch.randint(0, 10, ()))
            high_hertz = int(torch.randint(14_001, 16_001, ()))
            filters = kaldi_filters(self.stft.hertz, low_hertz, high_hertz).to(filters.dtype)
            filters = filters.to(waveform.device, non_blocking=True)  # Or the step waits for it.
        energy = filters @ self.stft(pre_emphasise(waveform))
        return ((energy + 1e-5).log() + self.OFFSET) / self.SCALE


class Passt(Encoder):
    """Two summary tokens come first, and then the patches, row by row."""

    # The patches in 128 bands and 10 s, at a stride of 10.
    ROWS = 12
    COLUMNS = 99
    untimed = 2

    def __init__(self, settings: EncoderSettings, stft_window: str = "hann") -> None:
        width = settings.width
        blocks = pre_norm_blocks(settings.layers, width, settings.heads, _EPSILON)
        super().__init__(
            settings, PasstFrontEnd(stft_window), blocks, nn.LayerNorm(width, eps=_EPSILON)
        )
        self.patches = nn.Conv2d(1, width, kernel_size=_PATCH, stride=settings.family.stride)
        self.summary_tokens = nn.Parameter(0.02 * torch.randn(self.untimed, width))
        self.summary_positions = nn.Parameter(0.02 * torch.randn(self.untimed, width))
        self.row_positions = nn.Parameter(0.02 * torch.randn(self.ROWS, width))
        self.column_positions = nn.Parameter(0.02 * torch.randn(self.COLUMNS, width))
        self.shifts_positions = True

    def train(self, mode: bool = True) -> Self:
        # This is augmentation, which the published teacher gets too, so freezing does not end it.
        self.shifts_positions = mode
        return super().train(mode)

    def embed(self, mel: Tensor) -> Tensor:
        patches = self.patches(mel[:, None]).permute(0, 2, 3, 1)  # (batch, rows, columns, width)
        batch, _, columns, _ = patches.shape
        if self.shifts_positions:
            # As in PaSST's own training, a short input takes a random stretch of the positions.
            first = torch.randint(self.COLUMNS - columns + 1, (batch, 1, 1), device=mel.device)
            positions = self.column_positions[first + torch.arange(columns, device=mel.device)]
        else:
            positions = self.column_positions[:columns]
        patches = patches + self.row_positions[:, None] + positions
        summaries = (self.summary_tokens + self.summary_positions).expand(batch, -1, -1)
        return torch.cat([summaries, patches.flatten(1, 2)], dim=1)

    def grid(self, tokens: Tensor) -> Tensor:
        return tokens[:, self.untimed :].unflatten(1, (self.ROWS, -1))

    def times(self, tokens: Tensor, layer: int) -> Tensor:
        columns = torch.arange(self.grid(tokens).shape[2], device=tokens.device)
        column_seconds = self.shape(layer).stride * MEL_HOP
        first_centre_seconds = (_PATCH - 1) / 2 * MEL_HOP
        return (column_seconds * columns + first_centre_seconds).repeat(self.ROWS)
