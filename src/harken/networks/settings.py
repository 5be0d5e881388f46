"""What a network looks like, without torch, so that a model folder can be read anywhere."""

import math
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from harken.settings import Fraction, Settings

EncoderKind = Literal["passt", "whisper"]

MEL_HOP = 0.01  # Seconds between spectra, in both front ends.
SAMPLE_RATES: dict[EncoderKind, int] = {"passt": 32_000, "whisper": 16_000}
SPECTRA_PER_COLUMN: dict[EncoderKind, int] = {"passt": 10, "whisper": 2}
_LONGEST_WINDOWS: dict[EncoderKind, float] = {"passt": 10.0, "whisper": 30.0}  # Their position tables end here.
_SHORTEST_WINDOW = 0.2  # One PaSST patch is 0.16 s.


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
            raise ValueError(f"cannot tap layer {max(self.taps)} of an encoder with {self.layers} layers")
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
    dropout: float = Field(0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"a width of {self.width} must be even and divide into {self.heads} heads")
        return self


class Fusion(Settings):
    """Local windows, in seconds, and the share of the fused features that they make up."""

    window: float = Field(5.12, ge=_SHORTEST_WINDOW)
    step: PositiveFloat = 0.31
    weight: Fraction = 0.5
    # The authors' windows stop short of the clip's last frames, and their checkpoints keep that.
    cover_every_frame: bool = True

    @model_validator(mode="after")
    def _leaves_no_gap(self) -> Self:
        if self.step > self.window:
            raise ValueError(f"a step of {self.step} s leaves gaps between windows of {self.window} s")
        return self


class MatSedSettings(Settings):
    """The defaults are the authors' network."""

    system: Literal["mat-sed"] = "mat-sed"
    window: float = Field(10.0, ge=_SHORTEST_WINDOW)
    frame: float = Field(0.01, ge=MEL_HOP)
    stft_window: Literal["hann", "hamming"] = "hann"
    context: ContextSettings = ContextSettings()
    tagging: Literal["mean", "attention"] = "mean"
    # Used when detecting. A training stage has its own.
    fusion: Fusion | None = None
    temperature: PositiveFloat = 0.5
    # Seconds that consecutive windows of a long recording share.
    overlap: NonNegativeFloat = 1.0

    @property
    def spectra_per_frame(self) -> int:
        return round(self.frame / MEL_HOP)

    @property
    def frames(self) -> int:
        return round(self.window / self.frame)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not math.isclose(self.spectra_per_frame * MEL_HOP, self.frame):
            raise ValueError(f"a frame of {self.frame} s is not a multiple of {MEL_HOP} s")
        if not math.isclose(self.frames * self.frame, self.window):
            raise ValueError(f"a window of {self.window} s is not a whole number of {self.frame} s frames")
        if self.overlap > self.window - self.frame:
            raise ValueError(f"an overlap of {self.overlap} s must be shorter than the {self.window} s window")
        return self

    def check_encoder(self, kind: EncoderKind) -> None:
        """Raise `ValueError` if an encoder of this kind cannot serve this window and frame."""
        if self.window > _LONGEST_WINDOWS[kind]:
            raise ValueError(f"{kind} takes windows of at most {_LONGEST_WINDOWS[kind]} s, not {self.window}")
        column = SPECTRA_PER_COLUMN[kind]
        if column % self.spectra_per_frame and self.spectra_per_frame % column:
            raise ValueError(
                f"a frame of {self.frame} s is neither a multiple nor a fraction "
                f"of {kind}'s {column * MEL_HOP:g} s step"
            )
