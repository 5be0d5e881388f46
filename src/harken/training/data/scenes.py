"""Mixing isolated sounds into strongly labelled scenes, a new one for every example."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harken.audio import Samples
from harken.errors import some_of
from harken.events import Event, events_within
from harken.model.timing import Timing
from harken.training.data import acoustics
from harken.training.data.audio_cache import Decoded
from harken.training.data.crops import Example, fit, play_at
from harken.training.recipe.scenes import Scenes

log = logging.getLogger(__name__)

# Clips in a folder of this name hold none of the classes, and lie under the scenes.
BACKGROUND = "_background"

_ENVELOPE_STEP = 0.01
_SOUNDING_DECIBELS = 28  # Below a clip's loudest moment.
_LONGEST_PAUSE = 0.35
_SHORTEST_EVENT = 0.12
_SHORTEST_LOOP = 4.0


@dataclass(frozen=True)
class _Sound:
    decoded: Decoded
    events: list[Event]
    # The root mean square while it sounds.
    level: float


def _measure(decoded: Decoded, label: str, rate: int) -> _Sound | None:
    """Find when a clip sounds, from its energy. A silent clip gives None."""
    step, minute = round(rate * _ENVELOPE_STEP), 60 * rate
    envelopes = []
    for start in range(0, decoded.length, minute):
        samples = decoded.read(start, minute)
        envelopes.append(
            fit(samples, -(-len(samples) // step) * step).reshape(-1, step).var(axis=1)
        )
    power = np.concatenate(envelopes)
    # The second limit keeps a clip's own noise floor out, unless the sound is itself that steady.
    floor = min(4 * np.quantile(power, 0.1), power.max() / 30)
    sounding = np.flatnonzero(power > max(power.max() * 10 ** (-_SOUNDING_DECIBELS / 10), floor))
    if sounding.size == 0:
        return None
    events = []
    for stretch in np.split(
        sounding, np.flatnonzero(np.diff(sounding) * _ENVELOPE_STEP > _LONGEST_PAUSE) + 1
    ):
        onset, offset = (
            float(stretch[0] * _ENVELOPE_STEP),
            float((stretch[-1] + 1) * _ENVELOPE_STEP),
        )
        events.append(Event(label, onset, max(offset, onset + _SHORTEST_EVENT)))
    return _Sound(decoded, events, float(np.sqrt(power[sounding].mean())))


class SceneMixer:
    def __init__(self, clips: Sequence[Decoded], timing: Timing, settings: Scenes) -> None:
        self._timing, self._settings = timing, settings
        self._sounds: dict[str, list[_Sound]] = defaultdict(list)
        silent = []
        for clip in clips:
            (label,) = clip.recording.classes
            if sound := _measure(clip, label, timing.sample_rate):
                self._sounds[label].append(sound)
            else:
                silent.append(str(clip.recording.path))
        if silent:
            log.warning("Skipping %d silent clips: %s", len(silent), some_of(silent))
        self._backgrounds = self._sounds.pop(BACKGROUND, [])
        self.classes = sorted(self._sounds)
        self._weights = np.array([settings.class_weights.get(label, 1.0) for label in self.classes])

    def example(self, index: int, rng: np.random.Generator) -> Example:
        settings, window, rate = self._settings, self._timing.window, self._timing.sample_rate
        # A recording may be shorter than the window, and is then padded with zeros.
        length = window if rng.random() < 0.8 else int(window * rng.uniform(0.1, 0.9))
        if settings.idle and rng.random() < settings.idle:
            return Example(
                fit(acoustics.idle_input(length, rate, rng), window),
                [],
                annotated=frozenset(self.classes),
            )
        most = -(-settings.most_sounds * length // window)
        count = 0 if rng.random() < settings.empty else int(rng.integers(-(-most // 3), most + 1))
        scene, events = np.zeros(window, np.float32), []
        # One stretch of the scene for each sound, so that most are heard alone and some overlap.
        bounds = np.linspace(0, length, count + 1) + rng.uniform(
            -0.3, 0.3, count + 1
        ) * length / max(count, 1)
        for slot in range(count):
            begin, end = bounds[slot], bounds[slot + 1]
            if rng.random() < 0.25:
                begin, end = (
                    begin - length * rng.uniform(0, 0.4),
                    end + length * rng.uniform(0, 0.4),
                )
            events += self._add_sound(scene, int(max(0, begin)), int(min(length, end)), rng)
        if rng.random() < settings.reverberation:
            scene = acoustics.reverberate(scene, rate, rng)
        if rng.random() >= settings.silent_background:
            scene += self._background(rng) * np.float32(10 ** (-rng.uniform(*settings.snr) / 20))
        if settings.band_limited and rng.random() < settings.band_limited:
            scene = acoustics.band_limit(scene, rng)
        if settings.compressed and rng.random() < settings.compressed:
            scene = acoustics.compress(scene, rng)
        scene[length:] = 0
        level = 10 ** (rng.uniform(*settings.peak_level) / 20) / max(np.abs(scene).max(), 1e-9)
        scene = np.clip(scene * np.float32(level), -1, 1)
        if rng.random() < 0.5:
            scene = np.round(scene * 32768) / 32768  # Quiet 16-bit recordings are coarse.
        return Example(scene, events, annotated=frozenset(self.classes))

    def _add_sound(
        self, scene: Samples, begin: int, end: int, rng: np.random.Generator
    ) -> list[Event]:
        """Mix a stretch of a random clip in somewhere between two samples, and return its events."""
        settings, rate = self._settings, self._timing.sample_rate
        sounds = self._sounds[
            self.classes[rng.choice(len(self.classes), p=self._weights / self._weights.sum())]
        ]
        lengths = np.sqrt([sound.decoded.length for sound in sounds])
        sound = sounds[rng.choice(len(sounds), p=lengths / lengths.sum())]
        speed = 1 + settings.speed * rng.uniform(-1, 1)

        # Around a moment at which it sounds, so that the stretch is never just the clip's silence.
        spans = np.array([event.offset - event.onset for event in sound.events])
        anchor = sound.events[rng.choice(len(spans), p=spans / spans.sum())]
        needed = min(int((end - begin) * speed), sound.decoded.length)
        centre = rng.uniform(anchor.onset, anchor.offset) * rate
        start = int(
            np.clip(centre - needed * rng.uniform(0.2, 0.8), 0, sound.decoded.length - needed)
        )
        samples = play_at(sound.decoded.read(start, needed), speed)[: end - begin]
        heard = events_within(sound.events, start / rate, len(samples) / rate, speed)
        if (
            len(samples) < end - begin
            and spans.max() * rate > 0.95 * sound.decoded.length > _SHORTEST_LOOP * rate
        ):
            # Rain or an engine must also be heard with no start or end, as it is in a long recording.
            samples = np.resize(acoustics.fade(samples, rate), end - begin)
            heard = [Event(anchor.label, 0.0, len(samples) / rate)]
        samples = acoustics.fade(acoustics.equalise(samples, rate, settings.equaliser, rng), rate)

        position = int(rng.integers(begin, end - len(samples) + 1))
        scene[position : position + len(samples)] += samples * np.float32(
            10 ** (settings.sound_gain * rng.uniform(-1, 1) / 20) / sound.level
        )
        return events_within(heard, -position / rate, len(scene) / rate)

    def _background(self, rng: np.random.Generator) -> Samples:
        """A window of unit power."""
        window, rate = self._timing.window, self._timing.sample_rate
        if self._backgrounds and rng.random() < 0.4:
            decoded = self._backgrounds[rng.integers(len(self._backgrounds))].decoded
            start = int(rng.integers(max(1, decoded.length - window)))
            samples = np.resize(decoded.read(start, window), window)
            samples = acoustics.equalise(samples, rate, self._settings.equaliser, rng)
        else:
            samples = acoustics.noise(window, rate, rng)
        return samples / np.float32(max(samples.std(), 1e-9))
