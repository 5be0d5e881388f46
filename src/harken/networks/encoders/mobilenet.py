"""frame_mn: the MobileNetV3 of Schmid et al. (ICASSP 2025), which keeps a column for each 40 ms."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from harken.networks.encoders import MEL_HOP
from harken.networks.encoders.base import Encoder, LayerShape
from harken.networks.layers.front_ends import (
    FrontEnd,
    Stft,
    kaldi_filters,
    pre_emphasise,
    window_function,
)
from harken.networks.settings import EncoderSettings


class _Geometry(NamedTuple):
    kernel: int
    stride: tuple[int, int] = (1, 1)  # Over bands and over time.


# The stem, fifteen inverted residual blocks, and the last convolution.
_LAYERS = (
    _Geometry(3, (2, 2)),
    _Geometry(3),
    _Geometry(3, (2, 2)),
    _Geometry(3, (2, 1)),
    _Geometry(5),
    _Geometry(5),
    _Geometry(5, (2, 1)),
    _Geometry(3),
    _Geometry(3, (2, 1)),
    _Geometry(3),
    _Geometry(3),
    _Geometry(3, (2, 1)),
    _Geometry(3),
    _Geometry(5),
    _Geometry(5),
    _Geometry(5, (2, 1)),
    _Geometry(1),
)
_LAST_BLOCK_WITH_RELU = 6


class MobileNetFrontEnd(FrontEnd):
    """128 mel bands up to 7 kHz, from 25 ms of audio at 16 kHz."""

    # The published code brings the natural logarithm near zero mean and unit variance with these.
    OFFSET = 4.5
    SCALE = 5
    units_per_decibel = math.log(10) / 10 / SCALE

    def __init__(self, window_name: str = "hann") -> None:
        window = window_function(window_name, 400)
        stft = Stft(16_000, window, fft_size=512, hop=160, highest_hertz=7000)
        super().__init__(stft, kaldi_filters(stft.hertz, 0, 7000))

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        energy = self.filters @ self.stft(pre_emphasise(waveform))
        return (energy.clamp(min=1e-7).log() + self.OFFSET) / self.SCALE


class MobileNet(Encoder):
    def __init__(self, settings: EncoderSettings, stft_window: str = "hann") -> None:
        layers = mobilenet_layers(settings.channels[: settings.layers])
        norm = nn.LayerNorm(settings.layer_width(settings.layers))
        super().__init__(settings, MobileNetFrontEnd(stft_window), layers, norm)
        self.train()

    def train(self, mode: bool = True) -> Self:
        # AudioSet's batch statistics stay, as small batches and local windows would skew them.
        super().train(mode)
        self.blocks.eval()
        return self

    def shape(self, layer: int) -> LayerShape:
        stride = math.prod(geometry.stride[1] for geometry in _LAYERS[:layer])
        return LayerShape(self.settings.layer_width(layer), stride)

    def embed(self, mel: Tensor) -> Tensor:
        return mel[..., None]

    def run_layers(self, tokens: Tensor, done: int = 0) -> Iterator[Tensor]:
        # The convolutions take (batch, width, rows, columns).
        for maps in super().run_layers(tokens.permute(0, 3, 1, 2), done):
            yield maps.permute(0, 2, 3, 1)

    def grid(self, tokens: Tensor) -> Tensor:
        return tokens

    def times(self, tokens: Tensor, layer: int) -> Tensor:
        _, rows, columns, _ = tokens.shape
        column_seconds = self.shape(layer).stride * MEL_HOP
        return (column_seconds * torch.arange(columns, device=tokens.device)).repeat(rows)


def mobilenet_layers(channels: Sequence[Sequence[int]]) -> list[nn.Module]:
    """The first layers of the trunk, on (batch, channels, bands, time).

    A block's channels are its expanded, squeezed (0 for none) and output ones. The stem and the
    last convolution have only outputs.
    """
    layers: list[nn.Module] = []
    inputs = 1
    for index, widths in enumerate(channels):
        if len(widths) == 1:
            layers.append(_convolution(inputs, widths[0], _LAYERS[index], nn.Hardswish()))
        else:
            layers.append(_InvertedResidual(index, inputs, *widths))
        inputs = widths[-1]
    return layers


def _convolution(
    inputs: int, outputs: int, geometry: _Geometry, activation: nn.Module, groups: int = 1
) -> nn.Module:
    kernel, stride = geometry
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, eps=1e-3), activation)


class _InvertedResidual(nn.Module):
    def __init__(self, index: int, inputs: int, expanded: int, squeezed: int, outputs: int) -> None:
        super().__init__()
        geometry = _LAYERS[index]
        pointwise = _Geometry(1)
        activation = nn.ReLU() if index <= _LAST_BLOCK_WITH_RELU else nn.Hardswish()
        self.block = nn.Sequential()
        if index > 1:  # The first block does not expand.
            self.block.append(_convolution(inputs, expanded, pointwise, activation))
        self.block.append(_convolution(expanded, expanded, geometry, activation, groups=expanded))
        if squeezed:
            self.block.append(_SqueezeExcitation(expanded, squeezed))
        self.block.append(_convolution(expanded, outputs, pointwise, nn.Identity()))
        self.adds_input = geometry.stride == (1, 1) and inputs == outputs

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.block(maps) if self.adds_input else self.block(maps)


class _SqueezeExcitation(nn.Module):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, squeezed)
        self.excite = nn.Linear(squeezed, channels)

    def forward(self, maps: Tensor) -> Tensor:
        summary = self.squeeze(maps.mean(dim=(2, 3))).relu()
        gains = self.excite(summary).sigmoid()  # (batch, channels)
        return maps * gains[..., None, None]
