"""Both systems take any encoder."""

from harken.networks.beats import Beats
from harken.networks.encoders import Encoder, Passt, Whisper
from harken.networks.settings import EncoderSettings


def build_encoder(settings: EncoderSettings, stft_window: str = "hann") -> Encoder:
    if settings.kind == "beats":
        return Beats(settings)
    return (Passt if settings.kind == "passt" else Whisper)(settings, stft_window)
