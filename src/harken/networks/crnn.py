"""The DCASE 2024 baseline CRNN, and the interactive system that exchanges features with its frozen encoder."""

import itertools
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.any_encoder import build_encoder
from harken.networks.layers.context import BidirectionalGru
from harken.networks.layers.exchange import Exchange
from harken.networks.layers.features import pool_tokens
from harken.networks.layers.front_ends import CrnnFrontEnd
from harken.networks.settings import CrnnSettings, EncoderSettings, sample_rate
from harken.networks.trainable import PLAIN, ForwardOptions, Prediction, Trainable

_TIME_POOLING = (2, 2, 1, 1, 1, 1, 1)
_MOST_DROPPED_SHARE = 0.3


class CrnnInputs(NamedTuple):
    decibels: Tensor  # (batch, bands, spectra)
    # The encoder's tokens, as far as its layers go before anything that learns can touch them.
    tokens: Tensor | None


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
        return functional.avg_pool2d(self.dropout(self.linear(maps) * maps.sigmoid()), self.pooling)


class Crnn(Trainable):
    settings: CrnnSettings

    def __init__(
        self, encoder: EncoderSettings | None, settings: CrnnSettings, num_classes: int
    ) -> None:
        rate = sample_rate(encoder)
        super().__init__(settings, time_axis=1, steps_per_frame=round(settings.frame * rate))
        settings.check_encoder(encoder.kind if encoder else None)
        self.front_end = CrnnFrontEnd(
            rate, round(settings.spectrum * rate), self.steps_per_frame // 4, settings.bands
        )
        self.encoder = build_encoder(encoder).requires_grad_(False).eval() if encoder else None
        channels, blocks = (1, *settings.channels), len(settings.channels)
        bands = [max(1, settings.bands >> block) for block in range(blocks + 1)]
        self.blocks = nn.ModuleList(
            GatedBlock(
                channels[block],
                channels[block + 1],
                (_TIME_POOLING[block], min(2, bands[block])),
                settings.dropout,
            )
            for block in range(blocks)
        )

        # Spread evenly over both stacks, and ending on the last of each.
        layers, token_width = (encoder.layers, encoder.width) if encoder else (0, 0)
        count = min(settings.exchanges, layers)
        self.blocks_before = [blocks * number // count for number in range(1, count + 1)]
        self.layers_before = [layers * number // count for number in range(1, count + 1)] or [
            layers
        ]
        self.exchanges = nn.ModuleList(
            Exchange(channels[before] * bands[before], token_width, settings.exchange_width)
            for before in self.blocks_before
        )
        self.merge = (
            nn.Linear(channels[-1] + token_width, channels[-1]) if encoder else nn.Identity()
        )
        self.gru = BidirectionalGru(channels[-1], settings.gru_width, settings.gru_layers)
        self.dropout = nn.Dropout(settings.dropout)
        self.detection_head = nn.Linear(2 * settings.gru_width, num_classes)
        self.attention_head = nn.Linear(2 * settings.gru_width, num_classes)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.encoder:
            self.encoder.eval()
        return self

    def forward(self, waveform: Tensor) -> tuple[Tensor, Tensor]:
        return self.predict(self.encode_frozen(waveform))[:2]

    def encode_frozen(self, prepared: Tensor) -> CrnnInputs:
        tokens = None
        if self.encoder:
            layers = self.encoder(self.encoder.front_end(prepared))
            tokens = next(itertools.islice(layers, self.layers_before[0] - 1, None))
        return CrnnInputs(self.front_end(prepared), tokens)

    def predict(self, heard: CrnnInputs, options: ForwardOptions = PLAIN) -> Prediction:
        maps, tokens = (
            _scaled(options.distort(heard.decibels, self.front_end)).mT[:, None],
            heard.tokens,
        )
        for done, block in enumerate(self.blocks, 1):
            maps = block(maps)
            if tokens is not None and done in self.blocks_before:
                maps, tokens = self._exchange(self.blocks_before.index(done), maps, tokens)
        branches = [maps.squeeze(-1).mT[:, : self.settings.frames]]
        if self.encoder and tokens is not None:
            # As published, the tokens are pooled as one flat sequence, with their frequency rows not averaged first.
            in_time_order = (
                self.encoder.grid(self.encoder.norm(tokens)).transpose(1, 2).flatten(1, 2)
            )
            branches.append(pool_tokens(in_time_order, self.settings.frames))
        merged = self.merge(
            self.dropout(torch.cat([self._drop_steps(branch) for branch in branches], dim=-1))
        )
        features = self.dropout(self.gru(merged))

        frames, relevance = (
            self.detection_head(features).float().sigmoid(),
            self.attention_head(features).float(),
        )
        if options.annotated is not None:
            relevance = relevance.masked_fill(~options.annotated[:, None], -1e30)
            frames = frames * options.annotated[:, None]
        weights = relevance.softmax(dim=-1).clamp(
            1e-7, 1.0
        )  # Over classes, as published, and not over time.
        return Prediction(
            frames, ((frames * weights).sum(dim=1) / weights.sum(dim=1)).clamp(max=1.0)
        )

    def parts(self) -> dict[str, list[nn.Parameter]]:
        return {
            "cnn": list(self.blocks.parameters()),
            "exchanges": list(self.exchanges.parameters()),
            "context": [*self.merge.parameters(), *self.gru.parameters()],
            "heads": [*self.detection_head.parameters(), *self.attention_head.parameters()],
        }

    def _exchange(self, number: int, maps: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        encoder = self.encoder
        assert encoder is not None
        for layer in range(self.layers_before[max(0, number - 1)], self.layers_before[number]):
            tokens = encoder.layer(layer, tokens)
        pooled = 2 if self.blocks_before[number] == 1 else 4
        spectra = torch.arange(maps.shape[2], device=maps.device) * pooled + (pooled - 1) / 2
        timed = tokens[:, encoder.untimed :]
        token_times = encoder.times(torch.arange(timed.shape[1], device=maps.device))
        rows, timed = self.exchanges[number](
            maps.transpose(1, 2).flatten(2), spectra * self.settings.frame / 4, timed, token_times
        )
        tokens = (
            torch.cat([tokens[:, : encoder.untimed], timed], dim=1) if encoder.untimed else timed
        )
        return rows.unflatten(2, (maps.shape[1], -1)).transpose(1, 2), tokens

    def _drop_steps(self, features: Tensor) -> Tensor:
        """In training, zero one span of frames in each clip."""
        if not self.training:
            return features
        batch, frames, _ = features.shape
        width, place = torch.rand(2, batch, 1, device=features.device)
        width = width * min(self.settings.dropstep, int(_MOST_DROPPED_SHARE * frames))
        offsets = torch.arange(frames, device=features.device) - (place * (frames - width)).floor()
        return features * ((offsets < 0) | (offsets >= width.floor()))[..., None]


def _scaled(decibels: Tensor) -> Tensor:
    low, high = decibels.amin(dim=(1, 2), keepdim=True), decibels.amax(dim=(1, 2), keepdim=True)
    return 2 * (decibels - low) / (high - low + 1e-8) - 1
