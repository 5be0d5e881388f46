"""Holding audio out of training, to validate on."""

import itertools
import math
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from harken.training.data.audio_cache import Decoded
from harken.training.data.partial import known_stretches
from harken.training.data.scenes import BACKGROUND

_FEWEST_RECORDINGS_TO_SPLIT = 8
# Tuning cross-validates over recordings, so a held-out stretch is cut into this many.
_PIECES = 5
_SHORTEST_PIECE_SECONDS = 0.2
# To avoid an event, a cut moves by at most this share of its recording.
_FURTHEST_MOVE = 1 / 20
# Counts the clips of no class as one more class. No folder gives this name.
_NEGATIVE = ""


class Split(NamedTuple):
    kept: list[Decoded]
    held_out: list[Decoded]


def split(recordings: Sequence[Decoded], share: float, rate: int) -> Split:
    """Hold out whole recordings or, with too few of them, their ends."""
    if share == 0:
        return Split(list(recordings), [])
    untimed = any(decoded.recording.events is None for decoded in recordings)
    if untimed or len(recordings) >= _FEWEST_RECORDINGS_TO_SPLIT:
        allowed = {label: count // 2 for label, count in _class_counts(recordings).items()}
        by_recording = _by_recording(recordings, _classes, allowed, round(len(recordings) * share))
        if untimed or by_recording.held_out:
            return by_recording
    return _by_time(recordings, share, rate)


def split_clips(clips: Sequence[Decoded], share: float) -> Split:
    """Hold out a share of each class's isolated clips, and of the negatives."""

    def groups(clip: Decoded) -> set[str]:
        return clip.recording.classes or {_NEGATIVE}

    counts = Counter(label for clip in clips for label in groups(clip))
    allowed = {label: min(count - 1, int(count * share + 0.5)) for label, count in counts.items()}
    return _by_recording(clips, groups, allowed | {BACKGROUND: 0}, len(clips))


def _classes(decoded: Decoded) -> set[str]:
    return decoded.recording.classes


def _class_counts(recordings: Sequence[Decoded]) -> Counter[str]:
    """The number of recordings that have each class."""
    return Counter(label for decoded in recordings for label in _classes(decoded))


def _by_recording(
    recordings: Sequence[Decoded],
    groups: Callable[[Decoded], set[str]],
    allowed: dict[str, int],
    wanted: int,
) -> Split:
    """Hold out up to `wanted` recordings, and of each group no more than is allowed."""

    def by_contents(index: int) -> int:
        # So that the choice stays when files are renamed, and mostly when some are added.
        return zlib.crc32(recordings[index].digest.encode())

    remaining = Counter(allowed)
    held_out: dict[int, Decoded] = {}
    for index in sorted(range(len(recordings)), key=by_contents):
        labels = groups(recordings[index])
        if len(held_out) < wanted and all(remaining[label] for label in labels):
            held_out[index] = recordings[index]
            remaining.subtract(labels)
    if not any(map(_classes, held_out.values())):
        return Split(list(recordings), [])
    kept = [decoded for index, decoded in enumerate(recordings) if index not in held_out]
    return Split(kept, list(held_out.values()))


def _by_time(recordings: Sequence[Decoded], share: float, rate: int) -> Split:
    pieces = math.ceil(_PIECES / len(recordings))
    kept = list(recordings)
    held_out = []
    for index, decoded in enumerate(recordings):
        end = _end_of_labels(decoded, rate)
        places = np.linspace(1 - share, 1, pieces + 1)[:-1]
        cuts = sorted({_between_events(decoded, int(end * place), rate) for place in places})
        cuts = [cut for cut in cuts if end / 2 <= cut < end - int(rate * _SHORTEST_PIECE_SECONDS)]
        if not cuts:
            continue
        shortened = [*kept[:index], decoded.stretch(0, cuts[0], rate), *kept[index + 1 :]]
        # A class that is heard only at the end must still be learned.
        if _class_counts(shortened).keys() == _class_counts(kept).keys():
            kept = shortened
            bounds = itertools.pairwise([*cuts, decoded.length])
            held_out += [decoded.stretch(start, stop, rate) for start, stop in bounds]
    if not any(map(_classes, held_out)):
        return Split(list(recordings), [])
    return Split(kept, held_out)


def _end_of_labels(decoded: Decoded, rate: int) -> int:
    """The sample after which nothing is known."""
    stretches = known_stretches(decoded.recording, decoded.length / rate)
    return round(stretches[-1][1] * rate) if stretches else 0


def _between_events(decoded: Decoded, sample: int, rate: int) -> int:
    """The sample or, if it falls in events, the one before they start, unless that is far off."""
    cut = sample
    for event in sorted(decoded.recording.events or (), key=lambda event: -event.onset):
        if event.onset * rate <= cut < event.offset * rate:
            cut = int(event.onset * rate) - 1
    return cut if sample - cut < decoded.length * _FURTHEST_MOVE else sample
