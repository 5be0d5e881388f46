"""Ensembles: bringing members' scores onto one grid, and learning a weight for each."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from harken.events import Floats, Scores
from harken.model.description import Description

_ROUNDS, _SETTLED = 2000, 1e-6


def finest(members: Iterable[Description]) -> int:
    """The index of the member with the shortest frames."""
    return int(np.argmin([member.timing.frame_seconds for member in members]))


def aligned(streams: Sequence[Iterator[Scores]], leader: int) -> Iterator[tuple[Floats, Floats]]:
    """(frames, classes, members) scores and their edges, on the leader's frames.

    Each other member gives the score of its own frame that holds the middle of the leader's.
    """
    held: dict[int, Scores] = {}
    for piece in streams[leader]:
        middles = (piece.times[:-1] + piece.times[1:]) / 2
        layers = []
        for index, stream in enumerate(streams):
            own = piece if index == leader else held.get(index) or next(stream)
            while own.times[-1] <= middles[-1] and (more := next(stream, None)):
                own = Scores.join([own, more])
            frames = (np.searchsorted(own.times, middles, side="right") - 1).clip(
                0, len(own.values) - 1
            )
            layers.append(own.values[frames])
            held[index] = Scores(own.values[frames[-1] :], own.times[frames[-1] :], own.classes)
        yield np.stack(layers, axis=-1), piece.times


def fit_weights(scores: Floats, targets: Floats) -> Floats:
    """The weights, summing to 1, under which the mean of (examples, members) scores has the least cross-entropy.

    That is the likelihood of a mixture, so expectation-maximisation from equal weights finds it.
    """
    scores = scores.clip(1e-6, 1 - 1e-6)
    weights = np.full(scores.shape[1], 1 / scores.shape[1])
    for _ in range(_ROUNDS):
        mean = scores @ weights.astype(scores.dtype)
        present, absent = targets / mean, (1 - targets) / (1 - mean)
        shares = weights * ((present - absent) @ scores + absent.sum(dtype=np.float64))
        before, weights = weights, shares / shares.sum()
        if np.abs(weights - before).max() < _SETTLED:
            break
    return weights
