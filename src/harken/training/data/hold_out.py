"""Holding audio out of training, to validate on."""

import itertools
import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from harken.training.data.audio_cache import Decoded
from harken.training.data.scenes import BACKGROUND

_FEWEST_RECORDINGS_TO_SPLIT = 8
_PIECES = 5  # Tuning cross-validates over recordings, so a held-out stretch counts as several.


def _classes(recordings: Sequence[Decoded]) -> Counter[str]:
    return Counter(label for each in recordings for label in each.recording.classes)


def split(
    recordings: Sequence[Decoded], share: float, rate: int
) -> tuple[list[Decoded], list[Decoded]]:
    """The audio to train on and the audio to hold out: whole recordings, or with too few of them their ends."""
    if share == 0:
        return list(recordings), []
    if len(recordings) >= _FEWEST_RECORDINGS_TO_SPLIT or any(
        each.recording.events is None for each in recordings
    ):
        allowed = {label: count // 2 for label, count in _classes(recordings).items()}
        kept, held = _by_recording(recordings, allowed, round(len(recordings) * share))
        if held or any(each.recording.events is None for each in recordings):
            return kept, held
    return _by_time(recordings, share, rate)


def split_clips(clips: Sequence[Decoded], share: float) -> tuple[list[Decoded], list[Decoded]]:
    """A share of each class's isolated clips."""
    allowed = {
        label: min(count - 1, int(count * share + 0.5)) for label, count in _classes(clips).items()
    }
    return _by_recording(clips, allowed | {BACKGROUND: 0}, len(clips))


def _by_recording(
    recordings: Sequence[Decoded], allowed: dict[str, int], wanted: int
) -> tuple[list[Decoded], list[Decoded]]:
    """Hold out up to `wanted` recordings, and of each class no more than is allowed."""
    held: dict[int, Decoded] = {}
    for index, each in sorted(
        enumerate(recordings), key=lambda pair: zlib.crc32(pair[1].digest.encode())
    ):
        if len(held) < wanted and all(allowed[label] for label in each.recording.classes):
            held[index] = each
            for label in each.recording.classes:
                allowed[label] -= 1
    if not _classes(list(held.values())):
        held = {}
    return [each for index, each in enumerate(recordings) if index not in held], list(held.values())


def _by_time(
    recordings: Sequence[Decoded], share: float, rate: int
) -> tuple[list[Decoded], list[Decoded]]:
    kept, held = list(recordings), []
    for index, each in enumerate(recordings):
        pieces = -(-_PIECES // len(recordings))
        cuts = sorted(
            {
                _between_events(each, int(each.length * at), rate)
                for at in np.linspace(1 - share, 1, pieces + 1)[:-1]
            }
        )
        cuts = [cut for cut in cuts if each.length / 2 <= cut < each.length - rate // 5]
        if cuts:
            shorter = [*kept[:index], each.stretch(0, cuts[0], rate), *kept[index + 1 :]]
            # A class that is heard only at the end must still be learned.
            if _classes(shorter).keys() == _classes(kept).keys():
                kept = shorter
                held += [
                    each.stretch(start, stop, rate)
                    for start, stop in itertools.pairwise([*cuts, each.length])
                ]
    return (kept, held) if _classes(held) else (list(recordings), [])


def _between_events(decoded: Decoded, sample: int, rate: int) -> int:
    """The sample itself, or if it falls in events, a little before they start, unless that is far off."""
    cut = sample
    for event in sorted(decoded.recording.events or (), key=lambda event: -event.onset):
        if event.onset * rate <= cut < event.offset * rate:
            cut = int(event.onset * rate) - 1
    return cut if sample - cut < decoded.length / 20 else sample
