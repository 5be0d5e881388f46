"""Choosing settings from the data. Each name in a recipe's `adapt` has one rule here."""

import contextlib
import logging
import math
from collections.abc import Sequence

import numpy as np

from harken import audio
from harken.errors import AudioError
from harken.events import Band
from harken.labels.sets import Recording
from harken.model.timing import Timing
from harken.networks.encoders import MEL_HOP
from harken.networks.settings import EncoderSettings, sample_rate
from harken.training.data.manifest import SCORED_ROLES, Listed
from harken.training.recipe.files import Table, from_table, to_table
from harken.training.recipe.settings import Recipe
from harken.training.recipe.stages import scale_schedule

log = logging.getLogger(__name__)

_FRAME_CHOICES = (1, 2, 4)  # In spectra.
_FRAMES_PER_SHORT_EVENT = 6
_SHORT_EVENT_QUANTILE = 0.25
# Until it is tuned, a filter is at most this share of a short event, which it would else erase.
_FILTER_SHARE = 0.75

_FRAMES_PER_WINDOW = 250
_MOST_FRAMES_PER_WINDOW = 1000
_MOST_OVERLAP_SHARE = 0.2
_WEAK_CLIPS_MEASURED = 40

_MOST_EXPANSION = 60
# Recordings are slowed if more than this share of the events lie above the network's range.
_MOST_UNHEARD_SHARE = 0.1

_STEP_FACTOR_LIMITS = (0.5, 1.5)


def adapt_network(
    recipe: Recipe,
    listed: Sequence[Listed],
    encoder: EncoderSettings | None,
    teacher: Timing | None = None,
) -> Recipe:
    """Choose time expansion, frame and window, from the labels and from any teacher's own."""
    if not set(recipe.adapt) - {"steps"}:
        return recipe
    settings = to_table(recipe)
    network = settings["network"]
    learning = [each for each in listed if each.role not in SCORED_ROLES]
    recordings = [recording for each in learning for recording in each.recordings]
    rate = sample_rate(encoder)

    if "time_expansion" in recipe.adapt:
        bands = [band for recording in recordings for band in recording.bands]
        heard_by_teacher = math.ceil(teacher.sample_rate / rate) if teacher else 1
        network["time_expansion"] = max(_expansion(bands, rate / 2), heard_by_teacher)
    # From here on, seconds are as the network hears them.
    slower = network["time_expansion"]

    if "frame" in recipe.adapt:
        short = _short_event(recordings)
        longest_frame = slower * short / _FRAMES_PER_SHORT_EVENT
        if teacher:
            longest_frame = min(longest_frame, slower * teacher.frame_seconds)
        network["frame"] = _frame(longest_frame, encoder)
        rule = settings["postprocessing"]["default"]
        rule["length"] = min(rule["length"], round(short * _FILTER_SHARE, 6) or math.inf)

    if "window" in recipe.adapt:
        # A tag says nothing about where, so the window must hold the whole clip.
        tagged = [clip for each in learning if each.role == "weak" for clip in each.recordings]
        network["window"] = _window(network["frame"], slower * _usual_length(tagged), encoder)
    network["overlap"] = min(network["overlap"], round(network["window"] * _MOST_OVERLAP_SHARE, 6))

    _log_choice(network)
    settings["adapt"] = [name for name in recipe.adapt if name == "steps"]
    return from_table(settings, "the adapted recipe")


def adapt_steps(recipe: Recipe, labelled_minutes: float) -> Recipe:
    """The recipe's steps are for an hour of labels. They grow with the hours' fourth root."""
    if "steps" not in recipe.adapt:
        return recipe
    factor = float(np.clip((labelled_minutes / 60) ** 0.25, *_STEP_FACTOR_LIMITS))
    settings = to_table(recipe)
    settings["cached_examples"] = math.ceil(recipe.cached_examples * factor)
    for stage in settings["stages"].values():
        stage["steps"] = math.ceil(stage["steps"] * factor)
        scale_schedule(stage, factor)
    settings["adapt"] = []
    return from_table(settings, "the adapted recipe")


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


def _short_event(recordings: Sequence[Recording]) -> float:
    events = [event for recording in recordings for event in recording.events or ()]
    lengths = [event.offset - event.onset for event in events]
    return float(np.quantile(lengths, _SHORT_EVENT_QUANTILE)) if lengths else math.inf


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


def _usual_length(recordings: Sequence[Recording]) -> float:
    """The seconds that nine in ten of a sample of the recordings stay within."""
    lengths = [0.0]
    for recording in recordings[:: max(1, len(recordings) // _WEAK_CLIPS_MEASURED)]:
        with contextlib.suppress(AudioError):  # It is reported when it is decoded.
            lengths.append(audio.duration(recording.path))
    return float(np.quantile(lengths, 0.9, method="higher"))


def _log_choice(network: Table) -> None:
    slower = network["time_expansion"]
    log.info(
        "Frames of %g ms in windows of %g s%s",
        1000 * network["frame"] / slower,
        network["window"] / slower,
        f", played {slower:g} times slower" if slower != 1 else "",
    )
