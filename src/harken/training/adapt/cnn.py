"""Fitting the small network's sample rate, band, spectrum and frame to the labelled sounds."""

import contextlib
import logging
import math
from collections.abc import Sequence

from harken.audio.lengths import read_header
from harken.errors import AudioError
from harken.events import Band
from harken.labels.sets import Recording
from harken.model.description import Description
from harken.networks.settings import CnnSettings
from harken.search.examples import spread
from harken.training.adapt.band import own_band
from harken.training.adapt.lengths import short_sound, tagged_length
from harken.training.data.manifest import Listed, recordings_of
from harken.training.recipe.files import Table
from harken.training.recipe.settings import Recipe

log = logging.getLogger(__name__)

_HEADERS_READ = 20
# The validation audio is kept at this network's rate, and must hold all that an encoder hears.
_LEAST_RATE = 16_000
_RATE_OVER_TOP = 2.1

_FRAMES_PER_SHORT_SOUND = 6
# In seconds. A frame is the longest, halved as often as it takes.
_LONGEST_FRAME = 0.02
_SHORTEST_FRAME = _LONGEST_FRAME / 128
# Frames and spectra are multiples of this many samples, which the transform is quick on.
_SAMPLES_IN_A_RUN = 8

# A spectrum lasts long enough to tell this many bins apart in the band, within these limits.
_BINS_IN_BAND = 64
_HOPS_PER_SPECTRUM = (2, 4)

_FRAMES_PER_WINDOW = 512
_MOST_FRAMES_PER_WINDOW = 2048
_OVERLAP_SHARE = 1 / 8


def fit_cnn(
    network: Table, recipe: Recipe, sets: Sequence[Listed], teacher: Description | None
) -> None:
    """Set what the recipe adapts, in the table of its network."""
    network["time_expansion"] = 1  # It hears any band as it is.
    recordings = recordings_of(sets)
    recorded_rate = _usual_rate(recordings)
    if "sample_rate" not in recipe.adapt:
        recorded_rate = network["sample_rate"]
    if "band" in recipe.adapt:
        network["band"] = _band(recipe, recordings, recorded_rate / 2, teacher)
    low, high = network["band"]
    if "sample_rate" in recipe.adapt:
        # A whole fraction of the recordings' rate is the quickest to convert to.
        wanted = max(_LEAST_RATE, _RATE_OVER_TOP * high)
        divisors = range(1, max(1, int(recorded_rate / wanted)) + 1)
        rate = recorded_rate // max(each for each in divisors if recorded_rate % each == 0)
        network["sample_rate"] = max(rate, math.ceil(2 * high))
    rate = network["sample_rate"]

    run = 1
    if "frame" in recipe.adapt:
        network["frame"] = _frame(sets, teacher)
        run = _SAMPLES_IN_A_RUN
    hop = run * max(1, round(network["frame"] * rate / network["spectra_per_frame"] / run))
    frame = hop * network["spectra_per_frame"] / rate
    network["frame"] = frame
    if "spectrum" in recipe.adapt:
        fewest, most = _HOPS_PER_SPECTRUM
        hops = round(_BINS_IN_BAND / (high - low) * rate / hop)
        network["spectrum"] = 2 * math.ceil(min(max(hops, fewest), most) * hop / 2) / rate
    if "window" in recipe.adapt:
        frames = max(_FRAMES_PER_WINDOW, math.ceil(tagged_length(sets) / frame))
        network["window"] = min(frames, _MOST_FRAMES_PER_WINDOW) * frame
    if "overlap" in recipe.adapt:
        network["overlap"] = _OVERLAP_SHARE * network["window"]
    log.info(
        "Listening from %g to %g Hz at %d Hz, in frames of %.3g ms and windows of %.3g s",
        *(low, high, rate, 1000 * frame, network["window"]),
    )


def _usual_rate(recordings: Sequence[Recording]) -> int:
    rates = []
    for recording in spread(recordings, _HEADERS_READ):
        with contextlib.suppress(AudioError, OSError):  # It is reported when it is decoded.
            rates.append(read_header(recording.path).rate)
    return sorted(rates)[len(rates) // 2] if rates else _LEAST_RATE


def _band(
    recipe: Recipe, recordings: Sequence[Recording], nyquist: float, teacher: Description | None
) -> Band:
    if teacher is None:
        return own_band(recordings, nyquist, recipe.data)
    heard = Band(0, teacher.timing.sample_rate / 2)
    network = (teacher.architecture or {}).get("network", {})
    if network.get("system") == "cnn":
        heard = Band(*CnnSettings.model_validate(network).band)
    if any(recording.classes - set(teacher.classes) for recording in recordings):
        own = own_band(recordings, nyquist, recipe.data)
        heard = Band(min(heard.low, own.low), max(heard.high, own.high))
    return Band(heard.low, min(heard.high, nyquist)) if heard.low < nyquist else Band(0, nyquist)


def _frame(sets: Sequence[Listed], teacher: Description | None) -> float:
    longest = short_sound(sets) / _FRAMES_PER_SHORT_SOUND
    if teacher:
        longest = min(longest, teacher.timing.frame_seconds)
    frame = _LONGEST_FRAME
    # To the nearest power of two.
    while frame > math.sqrt(2) * longest and frame > _SHORTEST_FRAME:
        frame /= 2
    return frame
