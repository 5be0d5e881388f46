"""Mixing isolated sounds into strongly labelled scenes, a new one for every example.

A setting that is off draws no random number, so adding one never changes other recipes' scenes.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from harken.audio import Samples
from harken.errors import RecipeError, some_of, suggestion
from harken.events import Event, events_within
from harken.model.timing import Timing
from harken.training.data import acoustics
from harken.training.data.audio_cache import Decoded
from harken.training.data.crops import Example, fit, play_at
from harken.training.data.sounds import Sound, SoundPool, measure
from harken.training.recipe.scenes import Scenes

log = logging.getLogger(__name__)

# Clips in a folder of this name hold none of the classes, and lie under the scenes.
BACKGROUND = "_background"

# Shares of the scenes. The others are shorter than the window, and padded as a short recording is.
_FULL_LENGTH = 0.8
_ROUNDED_TO_16_BITS = 0.5
# Shares of the sounds.
_BEYOND_ITS_SLOT = 0.25
_REPEATED_NEGATIVE = 0.6
_DISTANT_NEGATIVE = 0.3
# A clip is steady if it sounds for this share of its length, and can be looped if that is this many
# seconds.
_STEADY_SHARE = 0.95
_SHORTEST_LOOP = 4.0
# Negatives have no class to stay true to, so their speed may change by this many octaves.
_NEGATIVE_OCTAVES = 0.8
_MOST_UNKNOWN = 2
# In decibels from a sound's usual level.
_CLUTTER_LEVEL = (-30, -8)
_UNKNOWN_LEVEL = (-20, 5)
_REPEAT_LEVEL = (-8, 2)
_DISTANT_LEVEL = -6


@dataclass
class _Scene:
    """A scene while it is mixed."""

    samples: Samples
    annotated: frozenset[str]
    peak_level: tuple[float, float]
    # Decibels by which the background is turned down, so as not to hide a faint sound.
    headroom: float = 0.0
    events: list[Event] = field(default_factory=list)


class SceneMixer:
    """A clip may have several classes, or be a negative with none."""

    def __init__(self, clips: Sequence[Decoded], timing: Timing, settings: Scenes) -> None:
        self._window = timing.window
        self._rate = timing.sample_rate
        self._settings = settings
        by_class: dict[str, list[Sound]] = defaultdict(list)
        negatives = []
        for sound in _audible(clips, self._rate, settings.longest_pause):
            labels = sound.decoded.recording.classes
            for label in labels:
                by_class[label].append(sound)
            if not labels:
                negatives.append(sound)
        self._backgrounds = by_class.pop(BACKGROUND, [])
        self._negatives = SoundPool(negatives) if negatives else None
        self._pools = {label: SoundPool(sounds) for label, sounds in by_class.items()}
        self.classes = sorted(by_class)
        self._weights = {label: settings.class_weights.get(label, 1.0) for label in self.classes}

    def check_names(self) -> None:
        """Refuse settings that name a class without clips."""
        settings = self._settings
        tables = {
            "distant": settings.distant,
            "layers.over": settings.layers.over,
            "layers.under": settings.layers.under,
        }
        for name, table in tables.items():
            for label in table:
                if label not in self.classes:
                    hint = suggestion(label, self.classes)
                    raise RecipeError(f"scenes.{name}: there are no clips of {label!r}{hint}")

    def example(self, index: int, rng: np.random.Generator) -> Example:
        settings = self._settings
        length = self._window
        if rng.random() >= _FULL_LENGTH:
            length = int(length * rng.uniform(0.1, 0.9))
        if _happens(settings.idle, rng):
            samples = fit(acoustics.idle_input(length, self._rate, rng), self._window)
            return Example(samples, [], annotated=frozenset(self.classes))

        silence = np.zeros(self._window, np.float32)
        scene = _Scene(silence, frozenset(self.classes), settings.peak_level)
        if self._negatives and _happens(settings.unknown, rng):
            self._add_unknown(scene, length, rng)
        elif _happens(settings.layers.share, rng):
            self._add_layers(scene, length, rng)
        else:
            self._add_sounds(scene, length, rng)
        if self._negatives and _happens(settings.clutter, rng):
            self._add_negative(scene, 0, length, rng.uniform(*_CLUTTER_LEVEL), rng)
        samples = self._recorded(scene, length, rng)
        return Example(samples, scene.events, annotated=scene.annotated)

    def _add_sounds(self, scene: _Scene, length: int, rng: np.random.Generator) -> None:
        """Give each sound a slot of its own, so that most are heard alone and some overlap."""
        settings = self._settings
        most = math.ceil(settings.most_sounds * length / self._window)
        count = 0
        if rng.random() >= settings.empty:
            count = int(rng.integers(math.ceil(most / 3), most + 1))
        jitter = rng.uniform(-0.3, 0.3, count + 1) * length / max(count, 1)
        bounds = np.linspace(0, length, count + 1) + jitter
        for slot in range(count):
            begin, end = bounds[slot : slot + 2]
            if rng.random() < _BEYOND_ITS_SLOT:
                begin -= length * rng.uniform(0, 0.4)
                end += length * rng.uniform(0, 0.4)
            begin = int(max(0, begin))
            end = int(min(length, end))
            if self._negatives and _happens(settings.negatives, rng):
                self._add_negative(scene, begin, end, self._random_level(rng), rng)
            else:
                self._add_sound(scene, self._draw_class({}, rng), begin, end, rng)

    def _add_layers(self, scene: _Scene, length: int, rng: np.random.Generator) -> None:
        layers = self._settings.layers
        upper = self._draw_class(layers.over, rng)
        self._add_sound(scene, upper, 0, length, rng, decibels=0)
        lower = self._draw_class(layers.under, rng)
        decibels = rng.uniform(*layers.level)
        self._add_sound(scene, lower, 0, length, rng, decibels)
        scene.headroom = -decibels

    def _add_unknown(self, scene: _Scene, length: int, rng: np.random.Generator) -> None:
        """Only negatives, which may barely rise above the background, as in an empty room."""
        for _ in range(rng.integers(1, _MOST_UNKNOWN + 1)):
            self._add_negative(scene, 0, length, rng.uniform(*_UNKNOWN_LEVEL), rng)
        scene.peak_level = self._settings.unknown_level

    def _draw_class(self, weights: Mapping[str, float], rng: np.random.Generator) -> str:
        """By these weights, or by the usual ones if none of their classes has clips here."""
        weights = {label: weight for label, weight in weights.items() if label in self._pools}
        weights = weights or self._weights
        chances = np.array(list(weights.values()))
        return list(weights)[rng.choice(len(weights), p=chances / chances.sum())]

    def _random_level(self, rng: np.random.Generator) -> float:
        return self._settings.sound_gain * rng.uniform(-1, 1)

    def _add_sound(
        self,
        scene: _Scene,
        label: str,
        begin: int,
        end: int,
        rng: np.random.Generator,
        decibels: float | None = None,
    ) -> None:
        """Mix in a stretch of one of a class's clips, somewhere between two samples."""
        settings = self._settings
        rate = self._rate
        room = end - begin
        sound = self._pools[label].draw(rng)
        labels = sorted(sound.decoded.recording.classes)
        speed = 1 + settings.speed * rng.uniform(-1, 1)
        start, samples = self._stretch(sound, room, speed, rng)
        events = [Event(name, *span) for name in labels for span in sound.spans]
        events = events_within(events, start / rate, len(samples) / rate, speed)
        steady_length = _STEADY_SHARE * sound.decoded.length
        loops = sound.durations.max() * rate > steady_length > _SHORTEST_LOOP * rate
        if loops and len(samples) < room:
            # Rain or an engine must also be heard with no start or end, as in a long recording.
            samples = np.resize(acoustics.fade(samples, rate), room)
            events = [Event(name, 0.0, room / rate) for name in labels]
        samples = acoustics.fade(acoustics.equalise(samples, rate, settings.equaliser, rng), rate)
        if _happens(settings.distant.get(label, 0), rng):
            samples = acoustics.from_afar(samples, rate, rng) * _gain(_DISTANT_LEVEL)

        position = int(rng.integers(begin, end - len(samples) + 1))
        if decibels is None:
            decibels = self._random_level(rng)
        gain = np.float32(10 ** (decibels / 20) / sound.level)
        scene.samples[position : position + len(samples)] += samples * gain
        scene.events += events_within(events, -position / rate, self._window / rate)

    def _add_negative(
        self, scene: _Scene, begin: int, end: int, decibels: float, rng: np.random.Generator
    ) -> None:
        """Mix in a sound of no class between two samples: once, or again and again."""
        assert self._negatives
        rate = self._rate
        sound = self._negatives.draw(rng)
        if sound.decoded.recording.annotated is not None:
            scene.annotated &= sound.decoded.recording.annotated  # It may be any other class.
        speed = 2 ** (_NEGATIVE_OCTAVES * rng.uniform(-1, 1))
        track = np.zeros(end - begin, np.float32)
        repeats = rng.random() < _REPEATED_NEGATIVE
        usual_pause = rate * 2 ** rng.uniform(-4, 0)
        position = int(rng.uniform(0, 0.3) * len(track))
        while position < len(track):
            varied_speed = speed * rng.uniform(0.85, 1.15)
            _, samples = self._stretch(sound, len(track) - position, varied_speed, rng)
            gain = _gain(decibels + rng.uniform(*_REPEAT_LEVEL)) / np.float32(sound.level)
            track[position : position + len(samples)] = acoustics.fade(samples, rate) * gain
            if not repeats:
                break
            position += 1 + len(samples) + int(rng.exponential(usual_pause))
        track = acoustics.equalise(track, rate, self._settings.equaliser, rng)
        if rng.random() < _DISTANT_NEGATIVE:
            track = acoustics.from_afar(track, rate, rng)
        scene.samples[begin:end] += track

    def _stretch(
        self, sound: Sound, most: int, speed: float, rng: np.random.Generator
    ) -> tuple[int, Samples]:
        """Up to `most` samples of a clip played at a speed, and where in the clip they start."""
        # Around a moment at which it sounds, so that the stretch is never just the clip's silence.
        durations = sound.durations
        onset, offset = sound.spans[rng.choice(len(durations), p=durations / durations.sum())]
        centre = rng.uniform(onset, offset) * self._rate
        needed = min(int(most * speed), sound.decoded.length)
        latest = sound.decoded.length - needed
        start = int(np.clip(centre - needed * rng.uniform(0.2, 0.8), 0, latest))
        return start, play_at(sound.decoded.read(start, needed), speed)[:most]

    def _recorded(self, scene: _Scene, length: int, rng: np.random.Generator) -> Samples:
        """The scene as a recording of `length` samples has it: in a place, through equipment."""
        settings = self._settings
        samples = scene.samples
        if rng.random() < settings.reverberation:
            samples = acoustics.reverberate(samples, self._rate, rng)
        if rng.random() >= settings.silent_background:
            background = self._background(rng)
            samples += background * _gain(-rng.uniform(*settings.snr) - scene.headroom)
        if _happens(settings.band_limited, rng):
            samples = acoustics.band_limit(samples, rng)
        if _happens(settings.compressed, rng):
            samples = acoustics.compress(samples, rng)
        samples[length:] = 0
        peak = 10 ** (rng.uniform(*scene.peak_level) / 20)
        samples *= np.float32(peak / max(np.abs(samples).max(), 1e-9))
        samples = np.clip(samples, -1, 1)
        if rng.random() < _ROUNDED_TO_16_BITS:
            samples = acoustics.round_to_16_bits(samples)
        return samples

    def _background(self, rng: np.random.Generator) -> Samples:
        """A window of unit power."""
        window = self._window
        if self._backgrounds and rng.random() < self._settings.recorded_background:
            decoded = self._backgrounds[rng.integers(len(self._backgrounds))].decoded
            start = int(rng.integers(max(1, decoded.length - window)))
            samples = np.resize(decoded.read(start, window), window)
            samples = acoustics.equalise(samples, self._rate, self._settings.equaliser, rng)
        else:
            samples = acoustics.noise(window, self._rate, rng)
        return samples / np.float32(max(samples.std(), 1e-9))


def _audible(clips: Sequence[Decoded], rate: int, longest_pause: float | None) -> list[Sound]:
    by_classes = defaultdict(list)
    for clip in clips:
        by_classes[frozenset(clip.recording.classes)].append(clip)
    sounds = []
    for alike in by_classes.values():
        sounds += measure(alike, rate, longest_pause)
    heard = {sound.decoded.recording.path for sound in sounds}
    silent = [str(clip.recording.path) for clip in clips if clip.recording.path not in heard]
    if silent:
        log.warning("Skipping %d silent clips: %s", len(silent), some_of(silent))
    return sounds


def _happens(share: float, rng: np.random.Generator) -> bool:
    return share > 0 and rng.random() < share


def _gain(decibels: float) -> np.float32:
    return np.float32(10 ** (decibels / 20))
