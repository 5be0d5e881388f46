"""Finding training recordings that are also among those that get scored."""

from collections.abc import Sequence

import numpy as np

from harken.audio import recording_id
from harken.events import Floats
from harken.training.data.audio_cache import Decoded
from harken.training.data.crops import fit

_STEP, _STEPS = 1024, 160
_ALIKE = 0.95


def shared_with(unseen: Sequence[Decoded], training: Sequence[Decoded]) -> list[Decoded]:
    """The training recordings that are copies of unseen ones, also under another name or in another format.

    A name alone proves nothing: DESED's synthetic sets both count their files from 0.
    """
    if not unseen:
        return []
    digests, outlines = (
        {each.digest for each in unseen},
        np.stack([_outline(each) for each in unseen]),
    )

    def is_copy(each: Decoded) -> bool:
        likeness = outlines @ _outline(each)
        other = unseen[int(likeness.argmax())]
        if likeness.max() < _ALIKE:
            return False
        same_name = recording_id(each.recording.path.name) == recording_id(
            other.recording.path.name
        )
        # Two recordings with one bang at the same moment have the same outline too, but not the same waveform.
        return _correlation(each, other) > (0.5 if same_name else 0.9)

    return [each for each in training if each.digest in digests or is_copy(each)]


def _outline(decoded: Decoded) -> Floats:
    """How the level rises and falls at the start, as a vector of unit length."""
    levels = fit(decoded.read(0, _STEP * _STEPS), _STEP * _STEPS).reshape(_STEPS, _STEP).std(axis=1)
    heard = levels[: -(-decoded.length // _STEP)]
    heard -= heard.mean()
    return levels / max(float(np.linalg.norm(levels)), 1e-12)


def _correlation(one: Decoded, other: Decoded) -> float:
    """The best over small delays, which codecs add."""
    first, second = (each.read(0, _STEP * _STEPS) for each in (one, other))
    size = 2 * _STEP * _STEPS
    by_delay = np.fft.irfft(np.fft.rfft(first, size) * np.fft.rfft(second, size).conj(), size)
    return float(
        np.roll(by_delay, _STEP)[: 2 * _STEP].max()
        / (np.linalg.norm(first) * np.linalg.norm(second))
    )
