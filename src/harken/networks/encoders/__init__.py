"""Pre-trained encoders: one file for each family, and the table of them, which needs no torch."""

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from harken.networks.encoders.base import Encoder
    from harken.networks.settings import EncoderSettings

MEL_HOP = 0.01  # Seconds between spectra, in every encoder's front end.


class Family(NamedTuple):
    """What must be known of an encoder before it is built."""

    # Its class, as `file:name` in this folder.
    location: str
    sample_rate: int
    # Spectra from one column of the last layer to the next.
    stride: int
    # In seconds. PaSST's and Whisper's position tables end there.
    longest_window: float
    # The most spectra at the end of an input that go unencoded, as they do not fill a patch.
    remainder: int = 0
    # Whether it follows `EncoderSettings.pooling`.
    can_pool: bool = False
    # Whether features are best mixed from all its first layers. It then ends at its last tap.
    taps_early: bool = False


FAMILIES = {
    "passt": Family("passt:Passt", 32_000, stride=10, longest_window=10.0, remainder=15),
    "whisper": Family(
        "whisper:Whisper", 16_000, stride=2, longest_window=30.0, can_pool=True, taps_early=True
    ),
    "beats": Family("beats:Beats", 16_000, stride=16, longest_window=30.0, remainder=15),
    "beats-strong": Family("beats:FrameBeats", 16_000, stride=2, longest_window=30.0, remainder=17),
    "mobilenet": Family("mobilenet:MobileNet", 16_000, stride=4, longest_window=30.0),
}


def build_encoder(settings: "EncoderSettings", stft_window: str = "hann") -> "Encoder":
    encoder_class = pkgutil.resolve_name(f"{__name__}.{settings.family.location}")
    return encoder_class(settings, stft_window)
