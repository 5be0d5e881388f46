"""Fitting the time expansion, frame and window of a network that hears a fixed band."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from harken.events import Band
from harken.model.timing import Timing
from harken.networks.encoders import MEL_HOP
from harken.networks.settings import EncoderSettings, sample_rate
from harken.training.adapt.lengths import short_sound, tagged_length
from harken.training.data.manifest import Listed, recordings_of
from harken.training.recipe.files import Table
from harken.training.recipe.settings import Recipe

log = logging.getLogger(__name__)

_FRAME_CHOICES = (1, 2, 4)  # In spectra.
_FRAMES_PER_SHORT_EVENT = 6

_FRAMES_PER_WINDOW = 250
_MOST_FRAMES_PER_WINDOW = 1000
_MOST_OVERLAP_SHARE = 0.2

_MOST_EXPANSION = 60
# Recordings are slowed if more than this share of the events lie above the network's range.
_MOST_UNHEARD_SHARE = 0.1


def fit_to_encoder(
    network: Table,
    recipe: Recipe,
    sets: Sequence[Listed],
    encoder: EncoderSettings | None,
    teacher: Timing | None,
) -> None:
    """Set what the recipe adapts, in the table of its network."""
    rate = sample_rate(encoder)
    if "time_expansion" in recipe.adapt:
        bands = [band for recording in recordings_of(sets) for band in recording.bands]
        heard_by_teacher = math.ceil(teacher.sample_rate / rate) if teacher else 1
        network["time_expansion"] = max(_expansion(bands, rate / 2), heard_by_teacher)
    # From here on, seconds are as the network hears them.
    slower = network["time_expansion"]

    if "frame" in recipe.adapt:
        longest_frame = slower * short_sound(sets) / _FRAMES_PER_SHORT_EVENT
        if teacher:
            longest_frame = min(longest_frame, slower * teacher.frame_seconds)
        network["frame"] = _frame(longest_frame, encoder)
    if "window" in recipe.adapt:
        network["window"] = _window(network["frame"], slower * tagged_length(sets), encoder)
    network["overlap"] = min(network["overlap"], round(network["window"] * _MOST_OVERLAP_SHARE, 6))
    _log_choice(network)


def _expansion(bands: Sequence[Band], highest_heard: float) -> int:
    """The factor that brings nine in ten of the sounds that are too high into range."""
    if not bands:
        return 1
    low, high = np.array(bands).T
    # A box that was drawn over the whole spectrum says nothing about the sound.
    unheard = ((low + high) / 2 > highest_heard) & (low > 0)
    if unheard.mean() <= _MOST_UNHEARD_SHARE:
        return 1
    return min(_MOST_EXPANSION, math.ceil(np.quantile(high[unheard], 0.9) / highest_heard))


def _frame(longest: float, encoder: EncoderSettings | None) -> float:
    """The longest frame within a limit that fits the encoder's steps, or else the shortest."""
    stride = encoder.stride if encoder else 1
    fitting = [count for count in _FRAME_CHOICES if stride % count == 0 or count % stride == 0]
    frames = [round(count * MEL_HOP, 6) for count in fitting]
    return max((frame for frame in frames if frame <= longest + 1e-9), default=frames[0])


def _window(frame: float, clip: float, encoder: EncoderSettings | None) -> float:
    seconds = min(max(_FRAMES_PER_WINDOW * frame, clip), _MOST_FRAMES_PER_WINDOW * frame)
    if encoder:
        seconds = min(seconds, encoder.family.longest_window)
    frames = math.floor(seconds / frame + 1e-6)
    return round(frames * frame, 6)


def _log_choice(network: Table) -> None:
    slower = network["time_expansion"]
    log.info(
        "Frames of %g ms in windows of %g s%s",
        1000 * network["frame"] / slower,
        network["window"] / slower,
        f", played {slower:g} times slower" if slower != 1 else "",
    )
