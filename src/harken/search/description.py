"""A span of sound as a vector, in which near means alike."""

import numpy as np

from harken.events import Floats
from harken.search.frames import Frames, above_noise, unit
from harken.search.spans import cell_edges, centres, lengths

# A span is cut into six cells, with two more on each side.
_CELL_EDGES = np.array([-3, -1, 0, 1, 2, 3, 4, 5, 6, 7, 9]) / 6
_INSIDE = slice(2, 8)
_FLANKS = [0, 1, 8, 9]
# The context reaches this many of the class's usual lengths to each side.
CONTEXT_LENGTHS = 6.5

# What each part's squared distance counts for. docs/finding.md says how they were chosen.
WEIGHTS = {
    "shape": 1.5,
    "envelope": 0.4,
    "spectrum": 0.6,
    "frequency": 1.0,
    "texture": 2.5,
    "direction": 1.0,
    "context_texture": 0.7,
    "context_direction": 0.5,
    "length": 0.6,
    "level": 0.3,
    "prominence": 1.2,
    "contrast": 0.2,
}


def describe(frames: Frames, spans: Floats, groups: range, usual_length: float) -> Floats:
    """Map (spans, 2) positions to (spans, features), from these groups of bands alone."""
    parts = _parts(frames, spans, groups, usual_length)
    weighted = [parts[name] * weight**0.5 for name, weight in WEIGHTS.items()]
    return np.concatenate(weighted, axis=1, dtype=np.float32)


def _parts(frames: Frames, spans: Floats, groups: range, usual_length: float) -> dict[str, Floats]:
    # The small numbers below are what noise alone gives. They keep it from being scaled up.
    cells = frames.cells(cell_edges(spans, _CELL_EDGES), groups)
    sound = above_noise(cells)  # (spans, cells, pairs of bands)
    spectrum = frames.levels(spans, groups)  # (spans, bands)
    texture = frames.textures(spans, groups)  # (spans, groups, directions)

    reach = CONTEXT_LENGTHS * usual_length
    context = centres(spans)[:, None] + np.array([-reach, reach])
    context_spectrum = frames.levels(context, groups)
    context_texture = frames.textures(context, groups)

    inside = cells[:, _INSIDE].mean(axis=1)
    # The level over time, in the bands where the span has its sound.
    envelope = np.einsum("scb,sb->sc", sound, unit(above_noise(inside), 1e-6))
    own_level = envelope[:, _INSIDE].mean(axis=1) + 0.2
    flank_level = envelope[:, _FLANKS].mean(axis=1) + 0.2
    rise = np.maximum(inside - cells[:, _FLANKS].mean(axis=1) - 0.1, 0)
    return {
        "shape": unit(_flat(sound - sound.mean(axis=1, keepdims=True)), 0.1),
        "envelope": unit(_centred(envelope), 0.01),
        "spectrum": unit(_centred(above_noise(spectrum)), 0.02),
        "frequency": _cumulative_share(rise**2),
        "texture": unit(_centred(_flat(texture)), 1e-3),
        "direction": _direction_shares(texture, 1e-3),
        "context_texture": unit(_centred(_flat(context_texture)), 1e-4),
        "context_direction": _direction_shares(context_texture, 1e-4),
        "length": np.log(lengths(spans) / usual_length)[:, None],
        "level": np.log(envelope[:, _INSIDE].max(axis=1, keepdims=True) + 0.3),
        "prominence": _log_norm(spectrum) - _log_norm(context_spectrum),
        "contrast": np.log(own_level / flank_level)[:, None],
    }


def _flat(values: Floats) -> Floats:
    spans, rows, columns = values.shape
    return values.reshape(spans, rows * columns)


def _centred(values: Floats) -> Floats:
    return values - values.mean(axis=1, keepdims=True)


def _log_norm(spectra: Floats) -> Floats:
    return np.log(np.linalg.norm(spectra, axis=1, keepdims=True) + 0.1)


def _cumulative_share(spectra: Floats) -> Floats:
    """The distance between two of these grows gently as a sound moves up or down."""
    totals = np.cumsum(spectra + 2e-4, axis=1)
    return totals / (2 * totals[:, -1:])


def _direction_shares(textures: Floats, noise: float) -> Floats:
    """Whether a sound clicks, holds a pitch, rises or falls, wherever in the band it lies."""
    energies = np.einsum("sgd,sgd->sd", textures, textures) + noise
    return np.log(energies / energies.mean(axis=1, keepdims=True))
