"""What a network looks like, without torch, so that a model folder can be read anywhere."""

import math
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from harken.settings import Fraction, Settings

EncoderKind = Literal["passt", "whisper", "beats"]

MEL_HOP = 0.01  # Seconds between spectra, in every encoder's front end.
SAMPLE_RATES: dict[EncoderKind, int] = {"passt": 32_000, "whisper": 16_000, "beats": 16_000}
SPECTRA_PER_COLUMN: dict[EncoderKind, int] = {"passt": 10, "whisper": 2, "beats": 16}
# PaSST's and Whisper's position tables end here.
LONGEST_WINDOWS: dict[EncoderKind, float] = {"passt": 10.0, "whisper": 30.0, "beats": 30.0}
_SHORTEST_WINDOW = 0.2  # A patch is 0.16 s.


class EncoderSettings(Settings):
    kind: EncoderKind
    width: PositiveInt
    heads: PositiveInt
    layers: PositiveInt
    # The layers, counted from 1, whose outputs become frame features.
    taps: tuple[PositiveInt, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if max(self.taps) > self.layers:
            raise ValueError(
                f"cannot tap layer {max(self.taps)} of an encoder with {self.layers} layers"
            )
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} does not divide into {self.heads} heads")
        return self


class ContextSettings(Settings):
    kind: Literal["relative", "absolute", "conformer", "gru"] = "relative"
    width: PositiveInt = 768
    heads: PositiveInt = 12
    layers: PositiveInt = 3
    # The feed-forward layers' width, as a multiple of `width`.
    expansion: PositiveInt = 1
    dropout: float = Field(default=0.0, ge=0, lt=1)
    # Drops the same input channels from all of a window's frames, so that neighbours cannot make up for it.
    channel_dropout: float = Field(default=0.0, ge=0, lt=1)
    # Networks of this size that learn apart and detect together.
    members: int = Field(default=1, ge=1, le=16)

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
    """In frames. The last window runs from `last` to the end, and may be shorter than the others."""

    length: int
    step: int
    starts: tuple[int, ...]
    last: int


class Fusion(Settings):
    """Local windows, in seconds, and the share of the fused features that they make up."""

    window: float = Field(default=5.12, ge=_SHORTEST_WINDOW)
    step: PositiveFloat = 0.31
    weight: Fraction = 0.5
    # The authors' windows stop short of the clip's last frames, and their checkpoints keep that.
    cover_every_frame: bool = True

    def windows(self, frames: int, frame: float) -> LocalWindows:
        length = min(frames, max(1, round(self.window / frame)))
        step = min(length, max(1, round(self.step / frame)))
        *starts, last = range(0, frames - length + step, step)
        # A sliver at the end could be too short to encode.
        return LocalWindows(
            length, step, tuple(starts), frames - length if frames - last < length / 2 else last
        )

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
    frame: float = Field(ge=0.001)
    # What consecutive windows of a long recording share.
    overlap: NonNegativeFloat = 1.0
    # Recordings are played this many times slower, which brings high sounds down into the network's range.
    time_expansion: float = Field(default=1.0, ge=0.1, le=60)

    @property
    def frames(self) -> int:
        return math.floor(self.window / self.frame + 1e-9)

    @model_validator(mode="after")
    def _advances(self) -> Self:
        if self.overlap > self.window - self.frame:
            raise ValueError(
                f"an overlap of {self.overlap} s must be shorter than the {self.window} s window"
            )
        return self

    def check_encoder(self, kind: EncoderKind | None) -> None:
        """Raise `ValueError` if an encoder of this kind cannot serve this network."""
        if kind and self.window > LONGEST_WINDOWS[kind]:
            raise ValueError(
                f"{kind} takes windows of at most {LONGEST_WINDOWS[kind]} s, not {self.window}"
            )


class MatSedSettings(NetworkSettings):
    """The defaults are the authors' network."""

    system: Literal["mat-sed"] = "mat-sed"
    frame: float = Field(default=0.01, ge=MEL_HOP)
    stft_window: Literal["hann", "hamming"] = "hann"
    context: ContextSettings = ContextSettings()
    tagging: Literal["mean", "attention"] = "mean"
    # Used when detecting. A training stage has its own.
    fusion: Fusion | None = None
    temperature: PositiveFloat = 0.5
    # Each window is scaled to a peak of 1, but turned up by at most this many decibels. With 0 it is left alone.
    most_gain: float = Field(default=0.0, ge=0, le=120)

    @property
    def spectra_per_frame(self) -> int:
        return round(self.frame / MEL_HOP)

    def fewest_starts(self, kind: EncoderKind) -> tuple[int, ...] | None:
        """Starts for just enough local windows to leave no gap before the last, or None if that saves none."""
        if self.fusion is None or self.fusion.weight == 0:
            return None
        windows = self.fusion.windows(self.frames, self.frame)
        # Patches of 16 spectra do not overhang, so up to 15 at a window's end go unencoded.
        reach = windows.length - (
            0 if kind == "whisper" else math.ceil(15 / self.spectra_per_frame)
        )
        count = math.ceil(windows.last / max(1, reach))
        return (
            tuple(windows.last * index // count for index in range(count))
            if count < len(windows.starts)
            else None
        )

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not math.isclose(self.spectra_per_frame * MEL_HOP, self.frame):
            raise ValueError(f"a frame of {self.frame} s is not a multiple of {MEL_HOP} s")
        if not math.isclose(self.frames * self.frame, self.window):
            raise ValueError(
                f"a window of {self.window} s is not a whole number of {self.frame} s frames"
            )
        return self

    def check_encoder(self, kind: EncoderKind | None) -> None:
        super().check_encoder(kind)
        if kind is None:
            raise ValueError("MAT-SED needs an encoder")
        column = SPECTRA_PER_COLUMN[kind]
        if column % self.spectra_per_frame and self.spectra_per_frame % column:
            raise ValueError(
                f"a frame of {self.frame} s is no multiple or fraction of {kind}'s {column * MEL_HOP:g} s step"
            )


class CrnnSettings(NetworkSettings):
    """The defaults are the DCASE 2024 baseline."""

    system: Literal["crnn"] = "crnn"
    # Four spectra make a frame.
    frame: float = Field(default=0.064, ge=0.004)
    spectrum: float = Field(default=0.128, ge=0.008, le=_SHORTEST_WINDOW)
    bands: int = Field(default=128, ge=1, le=128)
    channels: tuple[PositiveInt, ...] = Field(
        default=(16, 32, 64, 128, 128, 128, 128), min_length=7, max_length=7
    )
    gru_width: PositiveInt = 192
    gru_layers: PositiveInt = 2
    dropout: float = Field(default=0.2, ge=0, lt=1)
    # The most frames that one span hides from each branch in training.
    dropstep: NonNegativeInt = 16
    # Two-way cross-attentions with the encoder. There are never more than it has layers.
    exchanges: int = Field(default=0, ge=0, le=4)
    exchange_width: int = Field(default=256, gt=0, multiple_of=4)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        for name, seconds in (("frame", self.frame / 4), ("spectrum", self.spectrum / 2)):
            if not math.isclose(round(seconds * 16_000), seconds * 16_000):
                raise ValueError(f"the {name} does not divide into whole samples at 16 kHz")
        return self


class BeatsStrongSettings(NetworkSettings):
    system: Literal["beats-strong"] = "beats-strong"
    frame: float = 0.04

    def check_encoder(self, kind: EncoderKind | None) -> None:
        if kind != "beats":
            raise ValueError("beats-strong needs a BEATs encoder")


class FrameMnSettings(NetworkSettings):
    system: Literal["frame-mn"] = "frame-mn"
    frame: float = 0.04
    stem: PositiveInt
    # Each block's expanded, squeezed (0 for none) and output channels.
    blocks: tuple[tuple[PositiveInt, NonNegativeInt, PositiveInt], ...] = Field(
        min_length=15, max_length=15
    )
    width: PositiveInt


TrainableSettings = Annotated[MatSedSettings | CrnnSettings, Field(discriminator="system")]
AnySettings = Annotated[
    MatSedSettings | CrnnSettings | BeatsStrongSettings | FrameMnSettings,
    Field(discriminator="system"),
]


def sample_rate(encoder: EncoderSettings | None) -> int:
    return SAMPLE_RATES[encoder.kind] if encoder else 16_000
