"""The `[scenes]` table of a recipe."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from harken.settings import Fraction, Settings


class Scenes(Settings):
    """How isolated clips are mixed into scenes."""

    most_sounds: PositiveInt = 5
    empty: Fraction = 0.08
    # The share that are only the noise or hum of equipment, at any level.
    idle: Fraction = 0.0
    silent_background: Fraction = 0.25
    snr: tuple[float, float] = (3.0, 40.0)
    peak_level: tuple[float, float] = (-50.0, 3.0)
    speed: float = Field(default=0.15, ge=0, le=0.5)
    equaliser: NonNegativeFloat = 5.0
    reverberation: Fraction = 0.25
    # The shares of scenes that lose their highest frequencies, and that pass through MP3 or AAC.
    band_limited: Fraction = 0.0
    compressed: Fraction = 0.0
    # The most decibels by which a sound is louder or softer than usual in its scene.
    sound_gain: NonNegativeFloat = 8.0
    # How much more often than the others a class is drawn.
    class_weights: dict[str, PositiveFloat] = Field(default_factory=dict)
