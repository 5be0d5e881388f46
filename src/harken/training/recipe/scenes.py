"""The `[scenes]` table of a recipe."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from harken.settings import Fraction, Settings


class Layers(Settings):
    """Scenes in which one sound goes on under another, as music does under speech."""

    share: Fraction = 0.0
    """The share of scenes that are layered."""
    over: dict[str, PositiveFloat] = Field(default_factory=dict)
    """The classes of the upper sound, each with how often it is drawn. Left out, all classes."""
    under: dict[str, PositiveFloat] = Field(default_factory=dict)
    """The same for the lower sound."""
    level: tuple[float, float] = (-20.0, 0.0)
    """The range of the lower sound's level, in decibels from the upper one's."""


class Scenes(Settings):
    """How isolated clips are mixed into scenes."""

    most_sounds: PositiveInt = 5
    """The most sounds in one scene."""
    longest_pause: PositiveFloat | None = None
    """The longest pause within one event of a clip, in seconds. Left out, it is 0.35, but each
    call is an event of its own in a class of short calls."""
    empty: Fraction = 0.08
    """The share of scenes that hold only a background."""
    idle: Fraction = 0.0
    """The share of scenes that are only the noise or hum of equipment, at any level."""
    silent_background: Fraction = 0.25
    """The share of scenes with no background."""
    recorded_background: Fraction = 0.4
    """The share of backgrounds that are clips from `_background`, if any. The rest are noise."""
    snr: tuple[float, float] = (3.0, 40.0)
    """The range of the sounds' level above the background, in decibels."""
    peak_level: tuple[float, float] = (-50.0, 3.0)
    """The range of a scene's peak, in decibels from full scale. Above 0, it clips."""
    speed: float = Field(default=0.15, ge=0, le=0.5)
    """The most that a sound is played faster or slower, as a share of its speed."""
    equaliser: NonNegativeFloat = 5.0
    """The standard deviation of each sound's random frequency response, in decibels."""
    reverberation: Fraction = 0.25
    """The share of scenes that are heard in a room."""
    band_limited: Fraction = 0.0
    """The share of scenes that lose their highest frequencies."""
    compressed: Fraction = 0.0
    """The share of scenes that pass through MP3 or AAC."""
    sound_gain: NonNegativeFloat = 8.0
    """The most decibels by which a sound is louder or softer than usual in its scene."""
    class_weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    """How many times more often than the others a class is drawn."""
    negatives: float = Field(default=0.25, ge=0, lt=1)
    """The share of sounds that are negatives, which are clips of no class, if there are any."""
    unknown: Fraction = 0.0
    """The share of scenes that hold only negatives."""
    unknown_level: tuple[float, float] = (-70.0, 0.0)
    """The range of those scenes' peak, in decibels from full scale."""
    clutter: Fraction = 0.0
    """The share of scenes with faint negatives throughout, like the small noises of a room."""
    distant: dict[str, Fraction] = Field(default_factory=dict)
    """For each of these classes, the share of its sounds that are far off and muffled."""
    layers: Layers = Layers()
    """Scenes in which one sound goes on under another."""
