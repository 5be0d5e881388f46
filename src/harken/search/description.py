"""A span of sound as a vector, in which near means alike."""

import numpy as np

from harken.events import Floats
from harken.search.frames import Frames, above_noise, unit
from harken.search.spans import cell_edges, centres, lengths

# A span is cut into six cells, with two more on each side.
_CELL_EDGES = np.array([-3, -1, 0, 1, 2, 3, 4, 5, 6, 7, 9]) / 6
_INSIDE = slice(2, 8)
# Matrices that take the mean of the cells inside and of those outside, and remove the mean of all.
_AVERAGES = np.array(
    [[0] * 2 + [1 / 6] * 6 + [0] * 2, [1 / 4] * 2 + [0] * 6 + [1 / 4] * 2], np.float32
)
_CENTRING = np.eye(10, dtype=np.float32) - 0.1
# The context reaches this many of the class's usual lengths to each side.
CONTEXT_LENGTHS = 6.5

# What each part's squared distance counts for. docs/finding.md says how they were chosen.
WEIGHTS = {
    "shape": 1.4,
    "envelope": 0.4,
    "spectrum": 0.5,
    "frequency": 2.5,
    "texture": 2.0,
    "direction": 1.6,
    "context_texture": 1.1,
    "context_direction": 0.8,
    "length": 0.6,
    "level": 0.3,
    "prominence": 1.3,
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
    inside, flanks = (_AVERAGES @ cells).swapaxes(0, 1)
    sound = above_noise(cells)  # (spans, cells, pairs of bands)
    spectrum = frames.levels(spans, groups)  # (spans, bands)
    texture = frames.textures(spans, groups)  # (spans, groups, directions)

    reach = CONTEXT_LENGTHS * usual_length
    context = centres(spans)[:, None] + np.array([-reach, reach])
    context_spectrum = frames.levels(context, groups)
    context_texture = frames.textures(context, groups)

    # The level over time, in the bands where the span has its sound.
    envelope = np.einsum("scb,sb->sc", sound, unit(above_noise(inside), 1e-6))
    own_level, flank_level = _AVERAGES @ envelope.T + 0.2
    rise = np.maximum(inside - flanks - 0.1, 0)
    return {
        "shape": unit(_flat(_CENTRING @ sound), 0.1),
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
    # Near even shares this is the logarithm, but it stays bounded for a pure tone or click.
    return 2 * np.sqrt(energies / energies.mean(axis=1, keepdims=True)) - 2
