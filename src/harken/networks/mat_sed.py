"""MAT-SED: Cai et al., "A Masked Audio Transformer with Masked-Reconstruction Based Pre-training", 2024."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor, nn

from harken.networks.any_encoder import build_encoder
from harken.networks.encoders.base import Encoder
from harken.networks.layers.context import build_context
from harken.networks.layers.features import (
    FrequencyPool,
    extend,
    local_features,
    standardise,
    to_frames,
)
from harken.networks.layers.heads import TaggingHead, linear_softmax
from harken.networks.settings import EncoderSettings, Fusion, MatSedSettings
from harken.networks.trainable import PLAIN, ForwardOptions, Prediction, Trainable

# On a CPU. More would outgrow its caches, and fewer would read the weights more often.
_LOCAL_WINDOWS_AT_ONCE = 6


class MatSed(Trainable):
    encoder: Encoder
    settings: MatSedSettings

    def __init__(
        self, encoder: EncoderSettings, settings: MatSedSettings, num_classes: int
    ) -> None:
        super().__init__(settings, time_axis=2, steps_per_frame=settings.spectra_per_frame)
        settings.check_encoder(encoder.kind)
        self.encoder = build_encoder(encoder, settings.stft_window)
        self.pool = FrequencyPool(encoder.width, len(encoder.taps))
        self.context = build_context(settings.context, encoder.width, settings.frames)
        self.detection_head = nn.Linear(settings.context.output_width, num_classes)
        self.tagging_head = TaggingHead(encoder.width, encoder.heads, num_classes, settings.tagging)

    def forward(
        self, waveform: Tensor, local_starts: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        features = self.features(
            self.prepare(waveform), ForwardOptions(self.settings.fusion, local_starts=local_starts)
        )
        return self.detect(features, self.settings.temperature)

    def prepare(self, waveform: Tensor, jitter: bool = False) -> Tensor:
        if gain := self.settings.most_gain:
            waveform = waveform / waveform.abs().amax(dim=1, keepdim=True).clamp(
                min=10 ** (-gain / 20)
            )
        mel = self.encoder.front_end(waveform, jitter)
        spectra = self.settings.frames * self.settings.spectra_per_frame
        return mel if mel.shape[-1] == spectra else extend(mel.mT, spectra).mT

    def predict(self, mel: Tensor, options: ForwardOptions = PLAIN) -> Prediction:
        mel = options.distort(mel, self.encoder.front_end)
        layers = list(self.encoder(mel))
        features = self._fuse(self.whole_window(self._columns(layers)), mel, options)
        tokens = self.encoder.grid(self.encoder.norm(layers[-1])).flatten(1, 2)
        return Prediction(*self.detect(features, options.temperature), self.tagging_head(tokens))

    def features(self, mel: Tensor, options: ForwardOptions = PLAIN) -> Tensor:
        """The context network's input: (batch, frames, the encoder's width)."""
        mel = options.distort(mel, self.encoder.front_end)
        return self._fuse(self.whole_window(self._columns(self._tapped_depth(mel))), mel, options)

    def frozen_features(self, mel: Tensor) -> Tensor:
        """All that a frozen encoder adds: (batch, columns, layers, width), of the taps and then the last layer."""
        layers, taps = list(self.encoder(mel)), self.encoder.settings.taps
        return self._standardised(layers, taps if taps[-1] == len(layers) else (*taps, len(layers)))

    def frozen_local_features(self, mel: Tensor, fusion: Fusion) -> Tensor:
        """The same from local windows: (batch, frames, taps, width)."""
        taps = self.encoder.settings.taps
        features = self._locally(
            lambda layers: self._standardised(layers, taps).flatten(2), mel, fusion
        )
        return features.unflatten(2, (len(taps), -1))

    def local_features(self, mel: Tensor, options: ForwardOptions) -> Tensor:
        assert options.fusion
        return self._locally(self._columns, mel, options.fusion, options.local_starts)

    def whole_window(self, columns: Tensor) -> Tensor:
        """Map the whole window's (batch, columns, width) to its frames."""
        # Patches do not overhang the spectrogram, so PaSST and BEATs come up one column short.
        needed = -(-self.settings.frames * self.settings.spectra_per_frame // self.encoder.stride)
        return self._to_frames(extend(columns, needed))[:, : self.settings.frames]

    def detect(self, features: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        frames = (self.detection_head(self.context(features)).float() / temperature).sigmoid()
        return frames, linear_softmax(frames)

    def parts(self) -> dict[str, list[nn.Parameter]]:
        blocks = self.encoder.blocks
        top_blocks = list(blocks)[len(blocks) * 2 // 3 :]
        top = [
            parameter
            for module in (*top_blocks, self.encoder.norm)
            for parameter in module.parameters()
        ]
        in_top = set(top)
        return {
            "encoder": [
                parameter for parameter in self.encoder.parameters() if parameter not in in_top
            ],
            "encoder_top": top,
            "pool": list(self.pool.parameters()),
            "context": list(self.context.parameters()),
            "heads": [*self.detection_head.parameters(), *self.tagging_head.parameters()],
        }

    def _tapped_depth(self, mel: Tensor) -> list[Tensor]:
        return list(itertools.islice(self.encoder(mel), max(self.encoder.settings.taps)))

    def _columns(self, layers: list[Tensor]) -> Tensor:
        return self.pool([self.encoder.grid(layers[tap - 1]) for tap in self.encoder.settings.taps])

    def _to_frames(self, columns: Tensor) -> Tensor:
        return to_frames(columns, self.encoder.stride, self.settings.spectra_per_frame)

    def _standardised(self, layers: list[Tensor], taps: tuple[int, ...]) -> Tensor:
        return torch.stack([standardise(self.encoder.grid(layers[tap - 1])) for tap in taps], dim=2)

    def _locally(
        self,
        pool: Callable[[list[Tensor]], Tensor],
        mel: Tensor,
        fusion: Fusion,
        starts: Tensor | None = None,
    ) -> Tensor:
        def encode(windows: Tensor) -> Tensor:
            in_parts = windows.is_cpu and not torch.compiler.is_exporting()
            parts = windows.split(_LOCAL_WINDOWS_AT_ONCE) if in_parts else [windows]
            return self._to_frames(torch.cat([pool(self._tapped_depth(part)) for part in parts]))

        return local_features(mel, encode, fusion, self.settings.spectra_per_frame, starts)

    def _fuse(self, whole: Tensor, mel: Tensor, options: ForwardOptions) -> Tensor:
        if options.fusion is None or options.fusion.weight == 0:
            return whole
        return (
            options.fusion.weight * self.local_features(mel, options)
            + (1 - options.fusion.weight) * whole
        )
