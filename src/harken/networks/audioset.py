"""The AudioSet-Strong detectors of Schmid et al., ICASSP 2025. They are not trained here."""

from torch import Tensor, nn

from harken.networks.encoders.beats import Beats
from harken.networks.encoders.mobilenet import MobileNetFrontEnd, mobilenet_layers
from harken.networks.layers.features import pool_tokens
from harken.networks.settings import BeatsStrongSettings, EncoderSettings, FrameMnSettings
from harken.networks.trainable import Outputs, named_outputs


class BeatsStrong(nn.Module):
    def __init__(
        self, encoder: EncoderSettings, settings: BeatsStrongSettings, num_classes: int
    ) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = Beats(encoder)
        self.detection_head = nn.Linear(encoder.width, num_classes)

    def forward(self, waveform: Tensor) -> Outputs:
        *_, tokens = self.encoder(self.encoder.front_end(waveform))
        # Fine-tuning taught a column's eight frequency tokens to stand for successive frames.
        return _outputs(pool_tokens(tokens, self.settings.frames), self.detection_head)


class FrameMn(nn.Module):
    def __init__(self, settings: FrameMnSettings, num_classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.front_end = MobileNetFrontEnd()
        self.features = nn.Sequential(*mobilenet_layers(settings.channels))
        self.detection_head = nn.Linear(settings.width, num_classes)

    def forward(self, waveform: Tensor) -> Outputs:
        maps = self.features(self.front_end(waveform)[:, None])  # (batch, width, 1, frames)
        return _outputs(maps.squeeze(2).mT, self.detection_head)


def _outputs(embeddings: Tensor, head: nn.Linear) -> Outputs:
    frames = head(embeddings).sigmoid()
    # The published clip head was not trained with the frames, so a clip scores as its best frame.
    return named_outputs(frames, frames.amax(dim=1), embeddings)
