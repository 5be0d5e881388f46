"""A network from its settings."""

from torch import nn

from harken.networks.audioset import BeatsStrong, FrameMn
from harken.networks.cnn import Cnn
from harken.networks.crnn import Crnn
from harken.networks.mat_sed import MatSed
from harken.networks.settings import (
    AnySettings,
    CnnSettings,
    CrnnSettings,
    EncoderSettings,
    FrameMnSettings,
    MatSedSettings,
    TrainableSettings,
)


def build_trainable(
    encoder: EncoderSettings | None, settings: TrainableSettings, num_classes: int
) -> MatSed | Crnn | Cnn:
    if isinstance(settings, CnnSettings):
        return Cnn(settings, num_classes)
    if isinstance(settings, CrnnSettings):
        return Crnn(encoder, settings, num_classes)
    assert encoder is not None
    return MatSed(encoder, settings, num_classes)


def build_network(
    encoder: EncoderSettings | None, settings: AnySettings, num_classes: int
) -> nn.Module:
    if isinstance(settings, MatSedSettings | CrnnSettings | CnnSettings):
        return build_trainable(encoder, settings, num_classes)
    if isinstance(settings, FrameMnSettings):
        return FrameMn(settings, num_classes)
    assert encoder is not None
    return BeatsStrong(encoder, settings, num_classes)
