"""How long the labelled sounds and the tagged clips last."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from harken import audio
from harken.errors import AudioError
from harken.search.examples import spread
from harken.training.data.manifest import Listed, Role, recordings_of

_SHORT_QUANTILE = 0.25
_CLIPS_MEASURED = 40


def short_sound(sets: Sequence[Listed]) -> float:
    """The seconds that a quarter of the events stay within, or else of the isolated clips."""
    events = [event for recording in recordings_of(sets) for event in recording.events or ()]
    lengths = [event.offset - event.onset for event in events] or _lengths(sets, "clips")
    return float(np.quantile(lengths, _SHORT_QUANTILE)) if lengths else math.inf


def tagged_length(sets: Sequence[Listed]) -> float:
    """The seconds that nine in ten of the weakly labelled clips stay within, or 0.

    A tag says nothing about where, so a window must hold the whole clip.
    """
    return float(np.quantile([0.0, *_lengths(sets, "weak")], 0.9, method="higher"))


def _lengths(sets: Sequence[Listed], role: Role) -> list[float]:
    """The seconds of a sample of the recordings that play a role."""
    recordings = recordings_of([each for each in sets if each.role == role])
    lengths = []
    for recording in spread(recordings, _CLIPS_MEASURED):
        with contextlib.suppress(AudioError):  # It is reported when it is decoded.
            lengths.append(audio.duration(recording.path))
    return lengths
