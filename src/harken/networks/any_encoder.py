"""Both systems take any encoder."""

from harken.networks.encoders.base import Encoder, Passt, Whisper
from harken.networks.encoders.beats import Beats
from harken.networks.settings import EncoderSettings


def build_encoder(settings: EncoderSettings, stft_window: str = "hann") -> Encoder:
    if settings.kind == "beats":
        return Beats(settings)
    return (Passt if settings.kind == "passt" else Whisper)(settings, stft_window)
