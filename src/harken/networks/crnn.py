"""The DCASE 2024 baseline CRNN, and the system that exchanges features with its frozen encoder."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.encoders import build_encoder
from harken.networks.layers.context import BidirectionalGru
from harken.networks.layers.exchange import Exchange
from harken.networks.layers.features import pool_tokens
from harken.networks.layers.front_ends import FrontEnd, Stft, htk_filters, window_function
from harken.networks.settings import CrnnSettings, EncoderSettings, sample_rate
from harken.networks.trainable import (
    PLAIN,
    ForwardOptions,
    Outputs,
    Prediction,
    Trainable,
    named_outputs,
)

# Of each block.
_TIME_POOLING = (2, 2, 1, 1, 1, 1, 1)
_SPECTRA_PER_FRAME = math.prod(_TIME_POOLING)
# The baseline's cap on the share of a clip's frames that one span hides.
_MOST_DROPPED_SHARE = 0.3


class CrnnInputs(NamedTuple):
    decibels: Tensor  # (batch, bands, spectra)
    # The encoder's tokens, as far as its layers go before anything that learns can touch them.
    tokens: Tensor | None


class CrnnFrontEnd(FrontEnd):
    """Decibels of mel-filtered magnitudes up to 8 kHz."""

    HIGHEST_HERTZ = 8000
    units_per_decibel = 1.0

    def __init__(self, sample_rate: int, size: int, hop: int, bands: int) -> None:
        stft = Stft(sample_rate, window_function("hamming", size), size, hop, self.HIGHEST_HERTZ)
        super().__init__(stft, htk_filters(stft.hertz, self.HIGHEST_HERTZ, bands))

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        magnitudes = self.filters @ self.stft(waveform).sqrt()
        decibels = 20 * magnitudes.clamp(min=1e-5).log10()
        return decibels.clamp(-50.0, 80.0)  # The baseline's limits.


class GatedBlock(nn.Module):
    def __init__(
        self, inputs: int, channels: int, pooling: tuple[int, int], dropout: float
    ) -> None:
        super().__init__()
        self.pooling = pooling
        self.convolution = nn.Conv2d(inputs, channels, kernel_size=3, padding=1)
        self.norm = nn.BatchNorm2d(channels, eps=1e-3, momentum=0.01)
        self.linear = nn.Conv2d(channels, channels, kernel_size=1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, maps: Tensor) -> Tensor:
        """Maps are (batch, channels, time, bands)."""
        maps = self.norm(self.convolution(maps))
        gated = self.linear(maps) * maps.sigmoid()
        return functional.avg_pool2d(self.dropout(gated), self.pooling)


class Crnn(Trainable):
    settings: CrnnSettings

    def __init__(
        self, encoder: EncoderSettings | None, settings: CrnnSettings, num_classes: int
    ) -> None:
        rate = sample_rate(encoder)
        super().__init__(settings, time_axis=1, steps_per_frame=round(settings.frame * rate))
        settings.check_encoder(encoder)
        hop = self.steps_per_frame // _SPECTRA_PER_FRAME
        self.front_end = CrnnFrontEnd(rate, round(settings.spectrum * rate), hop, settings.bands)
        self.encoder = build_encoder(encoder).requires_grad_(False).eval() if encoder else None

        # Both lists start with the first block's input, and then give each block's output.
        channels = [1, *settings.channels]
        bands = [max(1, settings.bands // 2**block) for block in range(len(channels))]
        self.blocks = nn.ModuleList()
        for block, time_pooling in enumerate(_TIME_POOLING):
            pooling = (time_pooling, min(2, bands[block]))
            self.blocks.append(
                GatedBlock(channels[block], channels[block + 1], pooling, settings.dropout)
            )

        # How many CNN blocks and how many encoder layers have run before each exchange.
        self.blocks_before: list[int] = []
        self.layers_before: list[int] = []
        self.exchanges = nn.ModuleList()
        self.merge: nn.Module = nn.Identity()
        if encoder:
            count = min(settings.exchanges, encoder.layers)
            self.blocks_before = _spread(count, len(self.blocks))
            self.layers_before = _spread(count, encoder.layers)
            for block, layer in zip(self.blocks_before, self.layers_before, strict=True):
                row_width = channels[block] * bands[block]
                token_width = encoder.layer_width(layer)
                self.exchanges.append(Exchange(row_width, token_width, settings.exchange_width))
            self.merge = nn.Linear(channels[-1] + encoder.layer_width(encoder.layers), channels[-1])

        self.gru = BidirectionalGru(channels[-1], settings.gru_width, settings.gru_layers)
        self.dropout = nn.Dropout(settings.dropout)
        self.detection_head = nn.Linear(2 * settings.gru_width, num_classes)
        self.attention_head = nn.Linear(2 * settings.gru_width, num_classes)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.encoder:
            self.encoder.eval()  # Its own augmentation is off too.
        return self

    def forward(self, waveform: Tensor) -> Outputs:
        features = self._features(self.encode_frozen(waveform), PLAIN)
        prediction = self._detect(features, None)
        return named_outputs(prediction.frames, prediction.clip, features)

    def encode_frozen(self, prepared: Tensor) -> CrnnInputs:
        tokens = None
        if self.encoder:
            depth = min(self.layers_before, default=len(self.encoder.blocks))
            tokens = _output_of(depth, self.encoder(self.encoder.front_end(prepared)))
        return CrnnInputs(self.front_end(prepared), tokens)

    def predict(self, inputs: CrnnInputs, options: ForwardOptions = PLAIN) -> Prediction:
        return self._detect(self._features(inputs, options), options.annotated)

    def parts(self) -> dict[str, list[nn.Parameter]]:
        return {
            "cnn": list(self.blocks.parameters()),
            "exchanges": list(self.exchanges.parameters()),
            "context": [*self.merge.parameters(), *self.gru.parameters()],
            "heads": [*self.detection_head.parameters(), *self.attention_head.parameters()],
        }

    def _features(self, inputs: CrnnInputs, options: ForwardOptions) -> Tensor:
        """Both branches merged, which is the GRU's input: (batch, frames, channels)."""
        mel = options.distort(inputs.decibels, self.front_end)  # (batch, bands, time)
        maps = min_max_scale(mel).mT[:, None]  # (batch, 1, time, bands)
        tokens = inputs.tokens
        for done, block in enumerate(self.blocks, start=1):
            maps = block(maps)
            if tokens is not None and done in self.blocks_before:
                maps, tokens = self._exchange(self.blocks_before.index(done), maps, tokens)

        branches = [maps.squeeze(-1).mT[:, : self.settings.frames]]
        if self.encoder and tokens is not None:
            # As published, the tokens are pooled as one sequence, without averaging the rows first.
            grid = self.encoder.grid(self.encoder.norm(tokens))
            in_time_order = grid.transpose(1, 2).flatten(1, 2)
            branches.append(pool_tokens(in_time_order, self.settings.frames))
        joined = torch.cat([self._drop_steps(branch) for branch in branches], dim=-1)
        return self.merge(self.dropout(joined))

    def _detect(self, features: Tensor, annotated: Tensor | None) -> Prediction:
        context = self.dropout(self.gru(features))
        frames = self.detection_head(context).float().sigmoid()
        relevance = self.attention_head(context).float()
        if annotated is not None:
            relevance = relevance.masked_fill(~annotated[:, None], -1e30)
            frames = frames * annotated[:, None]
        # As published, the softmax is over classes, and not over time.
        weights = relevance.softmax(dim=-1).clamp(1e-7, 1.0)
        clip = (frames * weights).sum(dim=1) / weights.sum(dim=1)
        return Prediction(frames, clip.clamp(max=1.0))

    def _exchange(self, number: int, maps: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Run the encoder's layers up to an exchange, and then the exchange."""
        encoder = self.encoder
        assert encoder is not None
        depth = self.layers_before[number]
        if number > 0:  # `encode_frozen` has run the layers before the first exchange.
            done = self.layers_before[number - 1]
            tokens = _output_of(depth - done, encoder.run_layers(tokens, done))

        _, channels, steps, _ = maps.shape
        rows = maps.transpose(1, 2).flatten(2)  # (batch, time, channels * bands)
        pooled = math.prod(_TIME_POOLING[: self.blocks_before[number]])
        middle_spectra = torch.arange(steps, device=maps.device) * pooled + (pooled - 1) / 2
        row_times = middle_spectra * self.settings.frame / _SPECTRA_PER_FRAME

        timed = tokens[:, encoder.untimed :]
        rows, exchanged = self.exchanges[number](
            rows, row_times, timed.flatten(1, -2), encoder.times(tokens, depth)
        )
        exchanged = exchanged.reshape(timed.shape)
        if encoder.untimed:
            exchanged = torch.cat([tokens[:, : encoder.untimed], exchanged], dim=1)
        return rows.unflatten(2, (channels, -1)).transpose(1, 2), exchanged

    def _drop_steps(self, features: Tensor) -> Tensor:
        """In training, zero one span of frames in each clip."""
        if not self.training:
            return features
        batch, frames, _ = features.shape
        length_draw, start_draw = torch.rand(2, batch, 1, device=features.device)
        length = length_draw * min(self.settings.dropstep, int(_MOST_DROPPED_SHARE * frames))
        start = (start_draw * (frames - length)).floor()
        offsets = torch.arange(frames, device=features.device) - start
        kept = (offsets < 0) | (offsets >= length.floor())
        return features * kept[..., None]


def min_max_scale(decibels: Tensor) -> Tensor:
    """Scale each clip's spectrogram to run from -1 to 1."""
    low = decibels.amin(dim=(1, 2), keepdim=True)
    high = decibels.amax(dim=(1, 2), keepdim=True)
    return 2 * (decibels - low) / (high - low + 1e-8) - 1


def _output_of(layer: int, layers: Iterator[Tensor]) -> Tensor:
    """Run layers up to this one, counted from 1."""
    return next(itertools.islice(layers, layer - 1, None))


def _spread(count: int, depth: int) -> list[int]:
    """`count` evenly spaced places in a stack of layers, the last of them at its end."""
    return [depth * number // count for number in range(1, count + 1)]
