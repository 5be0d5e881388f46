"""Choosing settings from the data."""

import contextlib
import logging
import math
from collections.abc import Sequence

import numpy as np

from harken import audio
from harken.errors import AudioError
from harken.labels.sets import Recording
from harken.networks.settings import (
    LONGEST_WINDOWS,
    SPECTRA_PER_COLUMN,
    EncoderSettings,
    sample_rate,
)
from harken.training.data.manifest import Listed
from harken.training.recipe.files import from_table, to_table
from harken.training.recipe.settings import Recipe

log = logging.getLogger(__name__)

_FRAMES_PER_WINDOW = 250
_FRAMES_PER_SHORT_EVENT = 6
_WEAK_CLIPS_MEASURED = 40
_STEP_SETTINGS = ("steps", "warm_up", "decay_from", "validate_every")


def adapt_network(
    recipe: Recipe, listed: Sequence[Listed], encoder: EncoderSettings | None
) -> Recipe:
    """Time expansion from the labels' frequency bounds, the frame from their lengths, and the window from both."""
    if not set(recipe.adapt) - {"steps"}:
        return recipe
    settings = to_table(recipe)
    network = settings["network"]
    recordings = [
        recording
        for each in listed
        if each.role not in ("validation", "test")
        for recording in each.recordings
    ]
    if "time_expansion" in recipe.adapt:
        network["time_expansion"] = _expansion(
            [band for each in recordings for band in each.bands], sample_rate(encoder) / 2
        )
    slower = network["time_expansion"]

    lengths = [
        slower * (event.offset - event.onset) for each in recordings for event in each.events or ()
    ]
    if "frame" in recipe.adapt:
        column = SPECTRA_PER_COLUMN[encoder.kind] if encoder else 4
        frames = [
            spectra / 100 for spectra in (1, 2, 4) if column % spectra == 0 or spectra % column == 0
        ]
        short = float(np.quantile(lengths, 0.25)) if lengths else math.inf
        network["frame"] = max(
            [frames[0], *(frame for frame in frames if frame * _FRAMES_PER_SHORT_EVENT <= short)]
        )
        # Until it is tuned, the filter must not erase short events.
        rule = settings["postprocessing"]["default"]
        rule["length"] = min(rule["length"], round(short * 0.75 / slower, 6) or rule["length"])
    if "window" in recipe.adapt:
        # A tag says nothing about where, so the window must hold the whole clip.
        weak = [
            recording for each in listed if each.role == "weak" for recording in each.recordings
        ]
        wanted = max(_FRAMES_PER_WINDOW * network["frame"], slower * _usual_length(weak))
        wanted = min(
            wanted,
            LONGEST_WINDOWS[encoder.kind] if encoder else math.inf,
            4 * _FRAMES_PER_WINDOW * network["frame"],
        )
        network["window"] = round(
            math.floor(wanted / network["frame"] + 1e-6) * network["frame"], 6
        )
    network["overlap"] = min(network["overlap"], round(network["window"] / 5, 6))
    log.info(
        "Frames of %g ms in windows of %g s%s",
        1000 * network["frame"] / slower,
        network["window"] / slower,
        f", played {slower:g} times slower" if slower != 1 else "",
    )
    return from_table(
        settings | {"adapt": [name for name in recipe.adapt if name == "steps"]},
        "the adapted recipe",
    )


def adapt_steps(recipe: Recipe, labelled_minutes: float) -> Recipe:
    """The recipe's steps are for an hour of labels. Sixteen times the labels get twice the steps, within limits."""
    if "steps" not in recipe.adapt:
        return recipe
    factor = float(np.clip((labelled_minutes / 60) ** 0.25, 0.5, 1.5))
    settings = to_table(recipe)
    tables = [(settings, "cached_examples")]
    for stage in settings["stages"].values():
        tables += [(stage["objective"], "ramp_steps"), *((stage, name) for name in _STEP_SETTINGS)]
    for table, name in tables:
        if name in table:
            table[name] = math.ceil(table[name] * factor)
    return from_table(settings | {"adapt": []}, "the adapted recipe")


def _expansion(bands: Sequence[tuple[float, float]], highest: float) -> int:
    """1, unless a tenth of the events lie mostly above what the encoder hears."""
    if not bands:
        return 1
    low, high = np.array(bands).T
    # A box that was drawn over the whole spectrum says nothing about the sound.
    above = ((low + high) / 2 > highest) & (low > 0)
    return min(60, math.ceil(np.quantile(high[above], 0.9) / highest)) if above.mean() > 0.1 else 1


def _usual_length(recordings: Sequence[Recording]) -> float:
    lengths = [0.0]
    for recording in recordings[:: max(1, len(recordings) // _WEAK_CLIPS_MEASURED)]:
        with contextlib.suppress(AudioError):  # It is reported when it is decoded.
            lengths.append(audio.duration(recording.path))
    return float(np.quantile(lengths, 0.9, method="higher"))
