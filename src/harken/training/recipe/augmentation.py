"""The `[augmentation]` table of a recipe."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from harken.settings import Fraction, Settings


class Noise(Settings):
    """Random changes to a spectrogram, which leave the labels as they are."""

    # Beyond 1 / 2π, bands would change places.
    frequency_warp: float = Field(default=0.0, ge=0, le=0.15)
    """The furthest that a mel band moves, as a share of all bands."""

    filter_decibels: tuple[float, float] = (0.0, 0.0)
    """The lowest and highest gain that FilterAugment gives a range of bands, in dB."""

    band_masks: NonNegativeInt = 0
    """The number of ranges of up to an eighth of the bands that are flattened to the background."""

    time_masks: NonNegativeInt = 0
    """The number of stretches of up to a fortieth of the window that are flattened likewise."""


class Augmentation(Noise):
    """Random changes to the training audio. The defaults change nothing."""

    gain: NonNegativeFloat = 0.0
    """The largest change of level, in dB."""

    speed: float = Field(default=0.0, ge=0, le=0.5)
    """The largest change of speed and pitch, as a share."""

    equaliser: NonNegativeFloat = 0.0
    """The standard deviation of a random frequency response, in dB."""

    overlay: Fraction = 0.0
    """The chance that another recording of the same kind is added to an example."""

    around_events: Fraction = 0.0
    """The chance that a window is cut around an event, which favours those of rare classes."""

    filterbank_jitter: bool = False
    """Whether the edges of the mel filters move at random, as in PaSST's training."""

    time_shift: NonNegativeFloat = 0.0
    """The standard deviation of a circular shift, in seconds."""

    mixup: Fraction = 0.0
    """The chance that a batch's examples are blended in pairs, with their labels."""

    mixup_beta: tuple[PositiveFloat, PositiveFloat] = (10.0, 0.5)
    """The parameters of the Beta distribution that gives an example's share of its blend."""
