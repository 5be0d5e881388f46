"""Isolated clips, and when each one sounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harken.training.data.audio_cache import Decoded
from harken.training.data.crops import fit

# Times are in seconds.
_ENVELOPE_STEP = 0.01
_READ_AT_ONCE = 60
_PAUSE_WITHIN_SOUND = 0.35
_PAUSE_WITHIN_CALL = 0.025
_LONGEST_CALL = 0.22
_LONGEST_CLICK = 0.038
_SHORTEST_SPAN = 0.12
# A clip sounds while it is within this many decibels of its loudest moment,
_SOUNDING_DECIBELS = 28
# and has this many times the power of its quietest tenth, which is taken for its noise floor.
_ABOVE_FLOOR = 4
# A steady sound is its own floor, so this share of the peak power always counts.
_ALWAYS_SOUNDING = 1 / 30
# Bursts with less than this share of the peak power may be the background's.
_CLEAR_BURST = 1 / 30


@dataclass(frozen=True)
class Sound:
    decoded: Decoded
    spans: list[tuple[float, float]]
    """Each onset and offset, in seconds."""
    level: float
    """The root mean square while it sounds."""

    @property
    def durations(self) -> np.ndarray:
        return np.array([offset - onset for onset, offset in self.spans])


class SoundPool:
    """Sounds to draw from. Long ones come more often, but not so much as to crowd out the rest."""

    def __init__(self, sounds: Sequence[Sound]) -> None:
        self.sounds = sounds
        weights = np.sqrt([sound.decoded.length for sound in sounds])
        self._chances = weights / weights.sum()

    def draw(self, rng: np.random.Generator) -> Sound:
        return self.sounds[rng.choice(len(self.sounds), p=self._chances)]


def measure(clips: Sequence[Decoded], rate: int, longest_pause: float | None) -> list[Sound]:
    """Find when each of one class's clips sounds, from its energy. Silent ones are left out.

    An event goes on across pauses of up to `longest_pause` seconds. With None, that depends on
    whether the class is made of short calls.
    """
    envelopes = [(clip, _envelope(clip, rate)) for clip in clips]
    audible = [(clip, power) for clip, power in envelopes if power.any()]
    if longest_pause is None:
        are_calls = _are_short_calls([power for _, power in audible])
        longest_pause = _PAUSE_WITHIN_CALL if are_calls else _PAUSE_WITHIN_SOUND
    return [_sound(clip, power, longest_pause) for clip, power in audible]


def _sound(clip: Decoded, power: np.ndarray, longest_pause: float) -> Sound:
    runs = _runs(power, longest_pause)
    # A click is lengthened to be seen in a frame, but never so that it reaches the next event.
    shortest = min(_SHORTEST_SPAN, longest_pause)
    spans = []
    for steps in runs:
        onset = float(steps[0] * _ENVELOPE_STEP)
        offset = float((steps[-1] + 1) * _ENVELOPE_STEP)
        spans.append((onset, max(offset, onset + shortest)))
    return Sound(clip, spans, float(np.sqrt(power[np.concatenate(runs)].mean())))


def _runs(power: np.ndarray, longest_pause: float) -> list[np.ndarray]:
    """The steps in which a clip sounds, split at longer pauses."""
    floor = min(_ABOVE_FLOOR * np.quantile(power, 0.1), power.max() * _ALWAYS_SOUNDING)
    faintest = max(power.max() * 10 ** (-_SOUNDING_DECIBELS / 10), floor)
    sounding = np.flatnonzero(power > faintest)
    pauses = np.flatnonzero(np.diff(sounding) * _ENVELOPE_STEP > longest_pause)
    return np.split(sounding, pauses + 1)


def _are_short_calls(envelopes: Sequence[np.ndarray]) -> bool:
    """Whether the sound comes in brief bursts, which last longer than clicks do.

    Each call of a bird is an event, while the clicks of a keyboard together make one.
    """
    bursts = [
        power[steps] / power.max()
        for power in envelopes
        for steps in _runs(power, _PAUSE_WITHIN_CALL)
    ]
    if not bursts:
        return False
    seconds = _ENVELOPE_STEP * np.array([len(burst) for burst in bursts])
    is_brief = seconds[seconds <= _LONGEST_CALL].sum() > seconds.sum() / 2
    # The length of a steady burst whose energy is spread as widely.
    widths = [burst.sum() ** 2 / (burst**2).sum() for burst in bursts if burst.max() > _CLEAR_BURST]
    return bool(is_brief and _ENVELOPE_STEP * np.median(widths) > _LONGEST_CLICK)


def _envelope(decoded: Decoded, rate: int) -> np.ndarray:
    """The power in each step."""
    step = round(rate * _ENVELOPE_STEP)
    block = _READ_AT_ONCE * rate
    powers = []
    for start in range(0, decoded.length, block):
        samples = decoded.read(start, block)
        steps = math.ceil(len(samples) / step)
        powers.append(fit(samples, steps * step).reshape(steps, step).var(axis=1))
    return np.concatenate(powers)
