"""What a network looks like. This needs no torch, so that a recipe can be read anywhere."""

import math
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from harken.networks.encoders import FAMILIES, MEL_HOP, Family
from harken.settings import Fraction, Settings

# In seconds. An encoder's patch is 0.16 s.
_SHORTEST_WINDOW = 0.2
_SAMPLE_RATE_WITHOUT_ENCODER = 16_000


class EncoderSettings(Settings):
    kind: str
    """The encoder's family, such as `whisper`."""
    width: PositiveInt
    """The channels of a token."""
    heads: PositiveInt
    """The attention heads of a layer."""
    layers: PositiveInt
    """How many of the encoder's layers are kept."""
    taps: tuple[PositiveInt, ...] = Field(min_length=1)
    """The layers, counted from 1, whose outputs become frame features."""
    channels: tuple[Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)], ...] = ()
    """Where the layers differ, as in a CNN: each one's channel counts, with its output's last."""
    pooling: int = Field(default=1, ge=1, le=16)
    """How many neighbouring tokens are averaged into one before the layers, which saves time."""

    @property
    def stride(self) -> int:
        """Spectra from one column of the last layer to the next."""
        return self.family.stride * self.pooling

    @property
    def family(self) -> Family:
        return FAMILIES[self.kind]

    def layer_width(self, layer: int) -> int:
        """The channels that a layer gives, counted from 1."""
        return self.channels[layer - 1][-1] if self.channels else self.width

    @field_validator("kind")
    @classmethod
    def _is_known(cls, kind: str) -> str:
        if kind not in FAMILIES:
            raise ValueError(f"{kind!r} is none of the encoders {', '.join(FAMILIES)}")
        return kind

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if max(self.taps) > self.layers:
            raise ValueError(
                f"cannot tap layer {max(self.taps)} of an encoder with {self.layers} layers"
            )
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} does not divide into {self.heads} heads")
        if self.pooling > 1 and not self.family.can_pool:
            raise ValueError(f"{self.kind} cannot pool its tokens")
        if self.channels and len(self.channels) < self.layers:
            raise ValueError(f"{self.layers} layers need as many lists of channels")
        widths = {layer: self.layer_width(layer) for layer in (*self.taps, self.layers)}
        if len(set(widths.values())) > 1:
            listed = ", ".join(f"layer {layer} has {width}" for layer, width in widths.items())
            raise ValueError(f"the taps and the last layer need the same channels, but {listed}")
        return self


class ContextSettings(Settings):
    kind: Literal["relative", "absolute", "conformer", "gru", "lstm"] = "relative"
    """A Transformer with `relative` or `absolute` positions, or a `conformer`, `gru` or `lstm`."""
    width: PositiveInt = 768
    """The channels of a frame."""
    heads: PositiveInt = 12
    """The attention heads of a layer."""
    layers: PositiveInt = 3
    """The number of layers."""
    expansion: PositiveInt = 1
    """The feed-forward layers' width, as a multiple of `width`."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """The share of values that training drops."""
    channel_dropout: float = Field(default=0.0, ge=0, lt=1)
    """The share of input channels that training drops from all of a window's frames at once."""
    members: int = Field(default=1, ge=1, le=16)
    """The number of such networks, which learn apart and average their logits."""

    @property
    def output_width(self) -> int:
        return self.members * self.width

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError(
                f"a width of {self.width} must be even and divide into {self.heads} heads"
            )
        return self


class LocalWindows(NamedTuple):
    """In frames. The last window runs from `last` to the end, and may be shorter than the rest."""

    length: int
    step: int
    starts: tuple[int, ...]
    last: int


class Fusion(Settings):
    """Short stretches of a window are also encoded on their own, and blended with the whole."""

    window: float = Field(default=5.12, ge=_SHORTEST_WINDOW)
    """The length of a local window, in seconds."""
    step: PositiveFloat = 0.31
    """The seconds from one local window to the next."""
    weight: Fraction = 0.5
    """The share of the features that local windows make up, which is the paper's λ."""
    cover_every_frame: bool = True
    """Whether local windows reach the last frames. The authors' stop short, as do their imports."""

    def windows(self, frames: int, frame_seconds: float) -> LocalWindows:
        length = min(frames, max(1, round(self.window / frame_seconds)))
        step = min(length, max(1, round(self.step / frame_seconds)))
        *starts, last = range(0, frames - length + step, step)
        if frames - last < length / 2:
            last = frames - length  # A sliver at the end could be too short to encode.
        return LocalWindows(length, step, tuple(starts), last)

    @model_validator(mode="after")
    def _leaves_no_gap(self) -> Self:
        if self.step > self.window:
            raise ValueError(
                f"a step of {self.step} s leaves gaps between windows of {self.window} s"
            )
        return self


class NetworkSettings(Settings):
    """Times are in seconds as the network hears them, that is, after any time expansion."""

    window: float = Field(default=10.0, ge=_SHORTEST_WINDOW, le=120)
    """The seconds of audio that the network takes at once."""
    frame: float = Field(ge=0.001)
    """The seconds that one score stands for."""
    overlap: NonNegativeFloat = 1.0
    """The seconds that consecutive windows of a long recording share."""
    time_expansion: float = Field(default=1.0, ge=0.1, le=60)
    """How many times slower recordings are played, to bring high sounds within range."""

    @property
    def frames(self) -> int:
        # Without the margin, 0.3 / 0.1 would round down to 2.
        return math.floor(self.window / self.frame + 1e-9)

    def heard_rate(self, encoder: EncoderSettings | None) -> int:
        """The sample rate that the network takes, before any time expansion."""
        return sample_rate(encoder)

    def check_encoder(self, encoder: EncoderSettings | None) -> None:
        """Raise `ValueError` if the encoder cannot serve this network."""
        if encoder is None:
            return
        longest = encoder.family.longest_window
        if self.window > longest:
            raise ValueError(
                f"{encoder.kind} takes windows of at most {longest} s, not {self.window}"
            )

    @model_validator(mode="after")
    def _advances(self) -> Self:
        if self.overlap > self.window - self.frame:
            raise ValueError(
                f"an overlap of {self.overlap} s must be shorter than the {self.window} s window"
            )
        return self


class MatSedSettings(NetworkSettings):
    """The defaults are the authors' network."""

    system: Literal["mat-sed"] = "mat-sed"
    """An encoder, followed by a context network."""
    frame: float = Field(default=0.01, ge=MEL_HOP)
    """The seconds that one score stands for, a multiple of 0.01."""
    stft_window: Literal["hann", "hamming"] = "hann"
    """The spectrogram's window function, `hann` or `hamming`. BEATs keeps its own."""
    context: ContextSettings = ContextSettings()
    """The network that lets each frame draw on the whole window."""
    mixing: Literal["sum", "concatenate"] = "sum"
    """How the tapped layers become one feature vector: a weighted `sum`, or `concatenate`."""
    tagging: Literal["mean", "attention"] = "mean"
    """How the tagging head pools the encoder's tokens: by their `mean` or by `attention`."""
    fusion: Fusion | None = None
    """The local windows for detecting. A training stage has its own."""
    temperature: PositiveFloat = 0.5
    """What the logits are divided by when detecting."""
    most_gain: float = Field(default=0.0, ge=0, le=120)
    """The most dB by which a window is turned up towards a peak of 1. With 0 it is left alone."""
    remove_offset: bool = False
    """Whether a window's constant (DC) offset is removed, before any gain."""
    edges: bool = False
    """Whether onsets and offsets are scored too, which keeps sounds that touch apart."""

    @property
    def spectra_per_frame(self) -> int:
        return round(self.frame / MEL_HOP)

    @property
    def spectra(self) -> int:
        return self.frames * self.spectra_per_frame

    def check_encoder(self, encoder: EncoderSettings | None) -> None:
        super().check_encoder(encoder)
        if encoder is None:
            raise ValueError("MAT-SED needs an encoder")
        stride = encoder.stride
        if stride % self.spectra_per_frame and self.spectra_per_frame % stride:
            raise ValueError(
                f"a frame of {self.frame} s is no multiple or fraction of "
                f"{encoder.kind}'s {stride * MEL_HOP:g} s step"
            )

    def fast_starts(self, encoder: EncoderSettings) -> tuple[int, ...]:
        """The first frames of just enough local windows to leave no gap before the last one.

        It is empty if that saves no window.
        """
        if self.fusion is None or self.fusion.weight == 0:
            return ()
        windows = self.fusion.windows(self.frames, self.frame)
        unencoded_frames = math.ceil(encoder.family.remainder / self.spectra_per_frame)
        reach = max(1, windows.length - unencoded_frames)
        count = math.ceil(windows.last / reach)
        if count >= len(windows.starts):
            return ()
        return tuple(windows.last * index // count for index in range(count))

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not math.isclose(self.spectra_per_frame * MEL_HOP, self.frame):
            raise ValueError(f"a frame of {self.frame} s is not a multiple of {MEL_HOP} s")
        if not math.isclose(self.frames * self.frame, self.window):
            raise ValueError(
                f"a window of {self.window} s is not a whole number of {self.frame} s frames"
            )
        return self


class CrnnSettings(NetworkSettings):
    """The defaults are the DCASE 2024 baseline."""

    system: Literal["crnn"] = "crnn"
    """Convolutions and a GRU, beside a frozen encoder or without one."""
    frame: float = Field(default=0.064, ge=0.004)
    """The seconds that one score stands for. Four spectra make a frame."""
    spectrum: float = Field(default=0.128, ge=0.008, le=_SHORTEST_WINDOW)
    """The seconds of audio in one spectrum."""
    bands: int = Field(default=128, ge=1, le=128)
    """The number of mel bands, up to 8 kHz."""
    channels: tuple[PositiveInt, ...] = Field(
        default=(16, 32, 64, 128, 128, 128, 128), min_length=7, max_length=7
    )
    """The output channels of each of the seven convolution blocks."""
    gru_width: PositiveInt = 192
    """The GRU's channels in each direction."""
    gru_layers: PositiveInt = 2
    """The number of GRU layers."""
    dropout: float = Field(default=0.2, ge=0, lt=1)
    """The share of values that training drops."""
    dropstep: NonNegativeInt = 16
    """The most frames that one span hides from each branch in training."""
    exchanges: int = Field(default=0, ge=0, le=4)
    """The number of two-way cross-attentions with the encoder, at most one for each layer."""
    exchange_width: int = Field(default=256, gt=0, multiple_of=4)
    """The channels of an exchange, over its four heads."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        # A frame is four hops, and a spectrum is centred by padding with its half.
        for name, seconds in (("frame", self.frame / 4), ("spectrum", self.spectrum / 2)):
            samples = seconds * _SAMPLE_RATE_WITHOUT_ENCODER
            if not math.isclose(round(samples), samples):
                raise ValueError(f"the {name} does not divide into whole samples at 16 kHz")
        return self


class CnnSettings(NetworkSettings):
    system: Literal["cnn"] = "cnn"
    """Convolutions and an LSTM on the sounds' own band, without an encoder."""
    sample_rate: int = Field(default=16_000, ge=1000, le=1_000_000)
    """The rate that recordings are brought to, in hertz."""
    band: tuple[NonNegativeFloat, PositiveFloat] = (0.0, 8000.0)
    """The lowest and the highest frequency that the network hears, in hertz."""
    bands: int = Field(default=64, ge=16, le=256, multiple_of=16)
    """The number of filters that the band is divided into."""
    spectrum: float = Field(default=0.032, ge=0.0001, le=1)
    """The seconds of audio in one spectrum."""
    frame: float = Field(default=0.02, ge=0.0001, le=1)
    """The seconds that one score stands for. Two frames make a step of the LSTM."""
    spectra_per_frame: Literal[1, 2] = 1
    """The number of spectra in a frame."""
    window: float = Field(default=10.24, ge=0.01, le=120)
    """The seconds of audio that the network takes at once."""
    channels: tuple[PositiveInt, ...] = Field(default=(16, 32, 48, 64), min_length=4, max_length=12)
    """The output channels of each convolution. The first four halve the bands."""
    width: int = Field(default=128, gt=0, multiple_of=2)
    """The channels of a step."""
    layers: PositiveInt = 2
    """The number of LSTM layers."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """The share of channels that training drops from all of a window's steps at once."""
    edges: bool = True
    """Whether onsets and offsets are scored too, which keeps sounds that touch apart."""

    def heard_rate(self, encoder: EncoderSettings | None) -> int:
        return self.sample_rate

    def check_encoder(self, encoder: EncoderSettings | None) -> None:
        # Only now, as a recipe may give one of these and leave the others to the data.
        if self.band[1] > self.sample_rate / 2:
            raise ValueError(f"the band must end by half the sample rate of {self.sample_rate} Hz")
        hop = self.frame * self.sample_rate / self.spectra_per_frame
        if not math.isclose(hop, round(hop)):
            raise ValueError(f"a frame does not divide into whole samples at {self.sample_rate} Hz")
        if self.spectrum > self.window:
            raise ValueError("the spectrum must not be longer than the window")

    @field_validator("band")
    @classmethod
    def _rises(cls, band: tuple[float, float]) -> tuple[float, float]:
        if band[0] >= band[1]:
            raise ValueError("must go from low to high")
        return band


class BeatsStrongSettings(NetworkSettings):
    system: Literal["beats-strong"] = "beats-strong"
    """BEATs and one linear layer, as imported."""
    frame: float = 0.04
    """The seconds that one score stands for."""

    def check_encoder(self, encoder: EncoderSettings | None) -> None:
        if encoder is None or encoder.kind != "beats":
            raise ValueError("beats-strong needs a BEATs encoder")


class FrameMnSettings(NetworkSettings):
    system: Literal["frame-mn"] = "frame-mn"
    """A MobileNet and one linear layer, as imported."""
    frame: float = 0.04
    """The seconds that one score stands for."""
    stem: PositiveInt
    """The channels of the first convolution."""
    blocks: tuple[tuple[PositiveInt, NonNegativeInt, PositiveInt], ...] = Field(
        min_length=15, max_length=15
    )
    """Each block's expanded, squeezed (0 for none) and output channels."""
    width: PositiveInt
    """The channels of the last convolution."""

    @property
    def channels(self) -> tuple[tuple[int, ...], ...]:
        """Every layer's channel counts, as in `EncoderSettings`."""
        return ((self.stem,), *self.blocks, (self.width,))


TrainableSettings = Annotated[
    MatSedSettings | CrnnSettings | CnnSettings, Field(discriminator="system")
]
AnySettings = Annotated[
    MatSedSettings | CrnnSettings | CnnSettings | BeatsStrongSettings | FrameMnSettings,
    Field(discriminator="system"),
]


class Architecture(Settings):
    """All that is needed to build a network in torch, but for its number of classes."""

    encoder: EncoderSettings | None = None
    network: AnySettings

    @property
    def fast_starts(self) -> tuple[int, ...]:
        if self.encoder and isinstance(self.network, MatSedSettings):
            return self.network.fast_starts(self.encoder)
        return ()

    @model_validator(mode="after")
    def _fits(self) -> Self:
        self.network.check_encoder(self.encoder)
        return self


def sample_rate(encoder: EncoderSettings | None) -> int:
    return encoder.family.sample_rate if encoder else _SAMPLE_RATE_WITHOUT_ENCODER
