"""The AudioSet-Strong detectors of Schmid et al., ICASSP 2025. They detect, and are not trained here."""

from torch import Tensor, nn

from harken.networks.encoders.beats import Beats
from harken.networks.layers.features import pool_tokens
from harken.networks.layers.front_ends import FrameMnFrontEnd
from harken.networks.settings import BeatsStrongSettings, EncoderSettings, FrameMnSettings

# Each MobileNetV3 block's kernel and its strides over bands and time.
_GEOMETRY = (
    *((3, 1, 1), (3, 2, 2), (3, 2, 1), (5, 1, 1), (5, 1, 1), (5, 2, 1), (3, 1, 1), (3, 2, 1)),
    *((3, 1, 1), (3, 1, 1), (3, 2, 1), (3, 1, 1), (5, 1, 1), (5, 1, 1), (5, 2, 1)),
)
_BLOCKS_WITH_RELU = 6


class BeatsStrong(nn.Module):
    def __init__(
        self, encoder: EncoderSettings, settings: BeatsStrongSettings, num_classes: int
    ) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = Beats(encoder)
        self.detection_head = nn.Linear(encoder.width, num_classes)

    def forward(self, waveform: Tensor) -> tuple[Tensor, Tensor]:
        *_, tokens = self.encoder(self.encoder.front_end(waveform))
        # Fine-tuning taught a column's eight frequency tokens to stand for successive frames.
        return _scores(self.detection_head(pool_tokens(tokens, self.settings.frames)))


class FrameMn(nn.Module):
    def __init__(self, settings: FrameMnSettings, num_classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.front_end = FrameMnFrontEnd()
        inputs = [settings.stem, *(outputs for _, _, outputs in settings.blocks)]
        self.features = nn.Sequential(
            _unit(1, settings.stem, 3, (2, 2), nn.Hardswish()),
            *(
                _InvertedResidual(index, inputs[index], *widths)
                for index, widths in enumerate(settings.blocks)
            ),
            _unit(inputs[-1], settings.width, 1, (1, 1), nn.Hardswish()),
        )
        self.detection_head = nn.Linear(settings.width, num_classes)

    def forward(self, waveform: Tensor) -> tuple[Tensor, Tensor]:
        return _scores(
            self.detection_head(self.features(self.front_end(waveform)[:, None]).squeeze(2).mT)
        )


def _scores(logits: Tensor) -> tuple[Tensor, Tensor]:
    # The published clip head was not trained along with the frames, so a clip scores as its best frame.
    frames = logits.sigmoid()
    return frames, frames.amax(dim=1)


def _unit(
    inputs: int,
    outputs: int,
    kernel: int,
    stride: tuple[int, int],
    activation: nn.Module,
    groups: int = 1,
) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, eps=1e-3), activation)


class _InvertedResidual(nn.Module):
    def __init__(self, index: int, inputs: int, expanded: int, squeezed: int, outputs: int) -> None:
        super().__init__()
        kernel, stride = _GEOMETRY[index][0], _GEOMETRY[index][1:]
        activation = nn.ReLU() if index < _BLOCKS_WITH_RELU else nn.Hardswish()
        self.block = nn.Sequential(
            *([_unit(inputs, expanded, 1, (1, 1), activation)] if index else []),
            _unit(expanded, expanded, kernel, stride, activation, groups=expanded),
            *([_SqueezeExcitation(expanded, squeezed)] if squeezed else []),
            _unit(expanded, outputs, 1, (1, 1), nn.Identity()),
        )
        self.adds_input = stride == (1, 1) and inputs == outputs

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.block(maps) if self.adds_input else self.block(maps)


class _SqueezeExcitation(nn.Module):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.squeeze, self.excite = nn.Linear(channels, squeezed), nn.Linear(squeezed, channels)

    def forward(self, maps: Tensor) -> Tensor:
        return (
            maps
            * self.excite(self.squeeze(maps.mean(dim=(2, 3))).relu()).sigmoid()[..., None, None]
        )
