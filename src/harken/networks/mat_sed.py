"""MAT-SED: the masked audio Transformer of Cai et al., Interspeech 2024."""

from abc import abstractmethod

from torch import Tensor, nn

from harken.networks.backbone import Backbone
from harken.networks.encoders import build_encoder
from harken.networks.layers.context import build_context
from harken.networks.layers.features import FrequencyPool
from harken.networks.layers.heads import EdgeHead, TaggingHead, linear_softmax
from harken.networks.settings import EncoderSettings, Fusion, MatSedSettings
from harken.networks.trainable import (
    PLAIN,
    ForwardOptions,
    Outputs,
    Prediction,
    Trainable,
    named_outputs,
)


class MatSedHead(Trainable):
    """All of MAT-SED that follows the backbone. A subclass says where the features come from."""

    settings: MatSedSettings
    pool: FrequencyPool
    context: nn.Module
    detection_head: nn.Linear
    edge_head: EdgeHead | None
    tagging_head: TaggingHead

    @abstractmethod
    def features(self, prepared: Tensor, /, options: ForwardOptions = PLAIN) -> Tensor:
        """The context network's input: (batch, frames, feature width)."""

    @property
    def feature_width(self) -> int:
        return self.pool.width

    def forward(self, waveform: Tensor, local_starts: Tensor | None = None) -> Outputs:
        return self.outputs(waveform, self.settings.fusion, local_starts)

    def as_detector(self, fusion: Fusion | None) -> nn.Module:
        return _WithFusion(self, fusion)

    def outputs(
        self, waveform: Tensor, fusion: Fusion | None, local_starts: Tensor | None = None
    ) -> Outputs:
        options = ForwardOptions(fusion, local_starts=local_starts)
        features = self.features(self.prepare_audio(waveform), options)
        prediction = self.detect(features, self.settings.temperature)
        return named_outputs(prediction.frames, prediction.clip, features, prediction.edges)

    def detect(self, features: Tensor, temperature: float) -> Prediction:
        """All but the tagging head's scores."""
        context = self.context(features)
        frames = (self.detection_head(context).float() / temperature).sigmoid()
        edges = self.edge_head(context) if self.edge_head else None
        return Prediction(frames, linear_softmax(frames), edges=edges)

    def parts(self) -> dict[str, list[nn.Parameter]]:
        heads = filter(None, [self.detection_head, self.tagging_head, self.edge_head])
        return {
            "pool": list(self.pool.parameters()),
            "context": list(self.context.parameters()),
            "heads": [parameter for head in heads for parameter in head.parameters()],
        }


class MatSed(MatSedHead):
    """The head on its backbone."""

    def __init__(
        self, encoder: EncoderSettings, settings: MatSedSettings, num_classes: int
    ) -> None:
        super().__init__(settings, time_axis=2, steps_per_frame=settings.spectra_per_frame)
        settings.check_encoder(encoder)
        self.encoder = build_encoder(encoder, settings.stft_window)
        width = self.backbone.width
        self.pool = FrequencyPool(width, len(encoder.taps), settings.mixing == "concatenate")
        self.context = build_context(settings.context, self.pool.width, settings.frames)
        self.detection_head = nn.Linear(settings.context.output_width, num_classes)
        self.tagging_head = TaggingHead(width, encoder.heads, num_classes, settings.tagging)
        self.edge_head = None
        if settings.edges:
            self.edge_head = EdgeHead(settings.context.output_width, num_classes)

    @property
    def backbone(self) -> Backbone:
        return Backbone(self.encoder, self.settings)

    def prepare(self, waveform: Tensor, jitter: bool = False) -> Tensor:
        return self.backbone.spectrogram(waveform, jitter)

    def predict(self, mel: Tensor, options: ForwardOptions = PLAIN) -> Prediction:
        mel = options.distort(mel, self.encoder.front_end)
        layers = list(self.encoder(mel))
        features = self._fused(layers, mel, options)
        tokens = self.encoder.grid(self.encoder.norm(layers[-1])).flatten(1, 2)
        prediction = self.detect(features, options.temperature)
        return prediction._replace(tags=self.tagging_head(tokens))

    def features(self, mel: Tensor, options: ForwardOptions = PLAIN) -> Tensor:
        mel = options.distort(mel, self.encoder.front_end)
        return self._fused(self.backbone.layers_to_last_tap(mel), mel, options)

    def local_features(self, mel: Tensor, options: ForwardOptions) -> Tensor:
        assert options.fusion
        return self.backbone.local_windows(mel, self.pool, options.fusion, options.local_starts)

    def parts(self) -> dict[str, list[nn.Parameter]]:
        blocks = list(self.encoder.blocks)
        last_third = blocks[len(blocks) * 2 // 3 :]
        top = list(nn.ModuleList([*last_third, self.encoder.norm]).parameters())
        in_top = set(top)
        rest = [parameter for parameter in self.encoder.parameters() if parameter not in in_top]
        return {"encoder": rest, "encoder_top": top} | super().parts()

    def _fused(self, layers: list[Tensor], mel: Tensor, options: ForwardOptions) -> Tensor:
        """The features of the whole window's layers, blended with those of any local windows."""
        backbone = self.backbone
        whole = backbone.whole_window(self.pool(backbone.tapped(layers)))
        if options.fusion is None or options.fusion.weight == 0:
            return whole
        weight = options.fusion.weight
        return weight * self.local_features(mel, options) + (1 - weight) * whole


class _WithFusion(nn.Module):
    def __init__(self, network: MatSedHead, fusion: Fusion | None) -> None:
        super().__init__()
        self.network = network
        self.fusion = fusion

    def forward(self, waveform: Tensor) -> Outputs:
        return self.network.outputs(waveform, self.fusion)
