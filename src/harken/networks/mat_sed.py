"""MAT-SED: Cai et al., "A Masked Audio Transformer with Masked-Reconstruction Based Pre-training", 2024."""

import itertools
from typing import NamedTuple

from torch import Tensor, nn

from harken.networks.context import Context
from harken.networks.encoders import ENCODERS, Encoder
from harken.networks.features import FrequencyPool, extend, local_features, to_frames
from harken.networks.heads import TaggingHead, linear_softmax
from harken.networks.settings import EncoderSettings, Fusion, MatSedSettings


class Prediction(NamedTuple):
    frames: Tensor  # (batch, frames, classes)
    clip: Tensor  # (batch, classes), pooled from the frames
    tags: Tensor  # (batch, classes), from the tagging head


class MatSed(nn.Module):
    def __init__(self, encoder: EncoderSettings, settings: MatSedSettings, num_classes: int) -> None:
        super().__init__()
        settings.check_encoder(encoder.kind)
        self.settings = settings
        self.encoder: Encoder = ENCODERS[encoder.kind](encoder, settings.stft_window)
        self.pool = FrequencyPool(encoder.width, len(encoder.taps))
        self.context = Context(settings.context, encoder.width, settings.frames)
        self.detection_head = nn.Linear(settings.context.width, num_classes)
        self.tagging_head = TaggingHead(encoder.width, encoder.heads, num_classes, settings.tagging)

    def forward(self, waveform: Tensor) -> tuple[Tensor, Tensor]:
        """Detect: map (batch, samples) to frame scores and clip scores."""
        features = self.features(self.encoder.front_end(waveform), self.settings.fusion)
        return self.detect(features, self.settings.temperature)

    def predict(self, mel: Tensor, fusion: Fusion | None = None, temperature: float = 1.0) -> Prediction:
        """Everything that the training losses need, from one pass of the encoder over the whole window."""
        layers = list(self.encoder(mel))
        features = self._fuse(self._whole_window(layers), mel, fusion)
        tokens = self.encoder.grid(self.encoder.norm(layers[-1])).flatten(1, 2)
        return Prediction(*self.detect(features, temperature), self.tagging_head(tokens))

    def features(self, mel: Tensor, fusion: Fusion | None = None) -> Tensor:
        """The context network's input: (batch, frames, the encoder's width)."""
        return self._fuse(self._whole_window(self._tapped_depth(mel)), mel, fusion)

    def local_features(self, mel: Tensor, fusion: Fusion) -> Tensor:
        def encode(windows: Tensor) -> Tensor:
            return self._to_frames(self._columns(self._tapped_depth(windows)))

        return local_features(mel, encode, fusion, self.settings.spectra_per_frame)

    def detect(self, features: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        frames = (self.detection_head(self.context(features)).float() / temperature).sigmoid()
        return frames, linear_softmax(frames)

    def parts(self) -> dict[str, list[nn.Parameter]]:
        """Every parameter, in the groups that a training stage sets learning rates for."""
        blocks = self.encoder.blocks
        top_blocks = list(blocks)[len(blocks) * 2 // 3 :]
        top = [parameter for module in (*top_blocks, self.encoder.norm) for parameter in module.parameters()]
        in_top = set(top)
        return {
            "encoder": [parameter for parameter in self.encoder.parameters() if parameter not in in_top],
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

    def _whole_window(self, layers: list[Tensor]) -> Tensor:
        # Patches do not overhang the spectrogram, so PaSST comes up one column short.
        columns = -(-self.settings.frames * self.settings.spectra_per_frame // self.encoder.stride)
        return self._to_frames(extend(self._columns(layers), columns))[:, : self.settings.frames]

    def _fuse(self, whole: Tensor, mel: Tensor, fusion: Fusion | None) -> Tensor:
        if fusion is None or fusion.weight == 0:
            return whole
        return fusion.weight * self.local_features(mel, fusion) + (1 - fusion.weight) * whole
