"""MAT-SED: Cai et al., "A Masked Audio Transformer with Masked-Reconstruction Based Pre-training", 2024."""

import itertools

import torch
from torch import Tensor, nn

from harken.networks.any_encoder import build_encoder
from harken.networks.context import Context
from harken.networks.encoders import Encoder
from harken.networks.features import FrequencyPool, extend, local_features, standardise, to_frames
from harken.networks.heads import TaggingHead, linear_softmax
from harken.networks.settings import EncoderSettings, Fusion, MatSedSettings
from harken.networks.trainable import PLAIN, Pass, Prediction, Trainable


class MatSed(Trainable):
    encoder: Encoder
    settings: MatSedSettings

    def __init__(self, encoder: EncoderSettings, settings: MatSedSettings, num_classes: int) -> None:
        super().__init__(settings, time_axis=2, steps_per_frame=settings.spectra_per_frame)
        settings.check_encoder(encoder.kind)
        self.encoder = build_encoder(encoder, settings.stft_window)
        self.pool = FrequencyPool(encoder.width, len(encoder.taps))
        self.context = Context(settings.context, encoder.width, settings.frames)
        self.detection_head = nn.Linear(settings.context.width, num_classes)
        self.tagging_head = TaggingHead(encoder.width, encoder.heads, num_classes, settings.tagging)

    def forward(self, waveform: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(self.prepare(waveform), Pass(fusion=self.settings.fusion))
        return self.detect(features, self.settings.temperature)

    def prepare(self, waveform: Tensor, jitter: bool = False) -> Tensor:
        mel = self.encoder.front_end(waveform, jitter)
        spectra = self.settings.frames * self.settings.spectra_per_frame
        return mel if mel.shape[-1] == spectra else extend(mel.mT, spectra).mT

    def predict(self, mel: Tensor, how: Pass = PLAIN) -> Prediction:
        mel = how.distort(mel, self.encoder.front_end)
        layers = list(self.encoder(mel))
        features = self._fuse(self._whole_window(self._columns(layers)), mel, how.fusion)
        tokens = self.encoder.grid(self.encoder.norm(layers[-1])).flatten(1, 2)
        return Prediction(*self.detect(features, how.temperature), self.tagging_head(tokens))

    def features(self, mel: Tensor, how: Pass = PLAIN) -> Tensor:
        """The context network's input: (batch, frames, the encoder's width)."""
        mel = how.distort(mel, self.encoder.front_end)
        return self._fuse(self._whole_window(self._columns(self._tapped_depth(mel))), mel, how.fusion)

    def frozen_features(self, mel: Tensor) -> Tensor:
        """All that a frozen encoder adds: (batch, frames, layers, width), of the taps and then the last layer."""
        layers, taps = list(self.encoder(mel)), self.encoder.settings.taps
        wanted = taps if taps[-1] == len(layers) else (*taps, len(layers))
        return torch.stack(
            [self._whole_window(standardise(self.encoder.grid(layers[tap - 1]))) for tap in wanted], dim=2
        )

    def local_features(self, mel: Tensor, fusion: Fusion) -> Tensor:
        def encode(windows: Tensor) -> Tensor:
            return self._to_frames(self._columns(self._tapped_depth(windows)))

        return local_features(mel, encode, fusion, self.settings.spectra_per_frame)

    def detect(self, features: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        frames = (self.detection_head(self.context(features)).float() / temperature).sigmoid()
        return frames, linear_softmax(frames)

    def parts(self) -> dict[str, list[nn.Parameter]]:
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

    def _whole_window(self, columns: Tensor) -> Tensor:
        # Patches do not overhang the spectrogram, so PaSST and BEATs come up one column short.
        needed = -(-self.settings.frames * self.settings.spectra_per_frame // self.encoder.stride)
        return self._to_frames(extend(columns, needed))[:, : self.settings.frames]

    def _fuse(self, whole: Tensor, mel: Tensor, fusion: Fusion | None) -> Tensor:
        if fusion is None or fusion.weight == 0:
            return whole
        return fusion.weight * self.local_features(mel, fusion) + (1 - fusion.weight) * whole
