"""Finding training recordings that are also among those that get scored."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from harken.events import Floats
from harken.training.data.audio_cache import Decoded
from harken.training.data.crops import fit

# Samples in one step of a level envelope. It is also the longest delay that a codec may add.
_STEP = 1024
# Recordings are compared in excerpts of this many steps, which is 10 s at 16 kHz.
_EXCERPT_STEPS = 160
_EXCERPT = _STEP * _EXCERPT_STEPS

# Correlations above which two recordings count as alike.
_ALIKE_LEVELS = 0.95
_ALIKE_STARTS = 0.9
_ALIKE_STARTS_OF_NAMESAKES = 0.5
# Later excerpts may be only faint noise, of which a lossy codec keeps little.
_ALIKE_LATER = 0.3


def copies_of(unseen: Sequence[Decoded], training: Sequence[Decoded]) -> list[Decoded]:
    """The training recordings that copy unseen ones, also when renamed, re-encoded or cut short.

    A name alone proves nothing: DESED's synthetic sets both count their files from 0.
    """
    if not unseen:
        return []
    digests = {decoded.digest for decoded in unseen}
    openings = np.stack([_opening(decoded) for decoded in unseen])  # (recordings, steps)

    @functools.cache
    def unseen_levels(index: int) -> Floats:
        return _levels(unseen[index])

    def is_copy(decoded: Decoded) -> bool:
        alike = np.flatnonzero(openings @ _opening(decoded) >= _ALIKE_LEVELS).tolist()
        if not alike:
            return False
        # Many recordings may share an intro. Only the one that goes on most alike can be the same.
        levels = _levels(decoded)
        likeliest = max(alike, key=lambda index: _likeness(levels, unseen_levels(index)))
        return _same_waveform(decoded, unseen[likeliest])

    return [decoded for decoded in training if decoded.digest in digests or is_copy(decoded)]


def _excerpt_levels(decoded: Decoded, start: int) -> Floats:
    samples = decoded.read(start, _EXCERPT)
    steps = math.ceil(len(samples) / _STEP)
    return fit(samples, steps * _STEP).reshape(steps, _STEP).std(axis=1)


def _levels(decoded: Decoded) -> Floats:
    starts = range(0, decoded.length, _EXCERPT)
    return np.concatenate([_excerpt_levels(decoded, start) for start in starts])


def _opening(decoded: Decoded) -> Floats:
    """How the level rises and falls at the start, as a vector of unit length."""
    return fit(_standardised(_excerpt_levels(decoded, 0)), _EXCERPT_STEPS)


def _likeness(one: Floats, other: Floats) -> float:
    """The correlation of two level envelopes, as far as both go."""
    steps = min(len(one), len(other))
    return float(_standardised(one[:steps]) @ _standardised(other[:steps]))


def _standardised(levels: Floats) -> Floats:
    centred = levels - levels.mean()
    return centred / max(float(np.linalg.norm(centred)), 1e-12)


def _same_waveform(one: Decoded, other: Decoded) -> bool:
    """Two recordings with a bang at the same moment have the same levels, but not the same wave."""
    namesakes = one.recording.path.stem == other.recording.path.stem
    least = _ALIKE_STARTS_OF_NAMESAKES if namesakes else _ALIKE_STARTS
    if _correlation(one, other, 0, _EXCERPT) <= least:
        return False
    # An intro or a jingle is shared by recordings that are no copies. The rest must agree too.
    shared = min(one.length, other.length)
    count = min(_EXCERPT, shared // 8)
    if count < _STEP:
        return True
    starts = [shared * quarter // 4 - count for quarter in (2, 3, 4)]
    return all(_correlation(one, other, start, count) > _ALIKE_LATER for start in starts)


def _correlation(one: Decoded, other: Decoded, start: int, count: int) -> float:
    """Of an excerpt of both waveforms, at the best of the small delays that codecs add."""
    first = one.read(start, count)
    second = other.read(start, count)
    if max(first.std(), second.std()) < 1e-4:
        return 1.0  # Both are silent, to within three steps of 16-bit audio.
    size = 2 * _EXCERPT
    spectrum = np.fft.rfft(first, size) * np.fft.rfft(second, size).conj()
    by_delay = np.roll(np.fft.irfft(spectrum, size), _STEP)[: 2 * _STEP]
    return float(by_delay.max() / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-12))
