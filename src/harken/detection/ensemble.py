"""Ensembles: bringing members' scores onto one grid, blending them, and learning the weights."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harken.audio import Mono
from harken.detection.runner import Runner, with_overlap
from harken.errors import ModelError
from harken.events import Embeddings, Floats, Scores
from harken.model.description import Description

# Fitting stops after so many rounds, or once no weight moves by more than the tolerance.
_MOST_ROUNDS = 2000
_TOLERANCE = 1e-6
# Keeps a score of exactly 0 or 1 from having an infinite loss.
_EPSILON = 1e-6


@dataclass(frozen=True, eq=False)
class EnsembleRunner:
    """Gives each class the weighted mean of the members that have it."""

    members: tuple[Runner, ...]
    description: Description

    @property
    def fingerprint(self) -> str:
        return repr([self.description.members, *(member.fingerprint for member in self.members)])

    def scores(self, mono: Mono, classes: Sequence[str], weak_mask: bool) -> Iterator[Scores]:
        """With `weak_mask`, each member applies its own mask, if it has one."""
        weights = self._class_weights(classes)  # (classes, members)
        leader = finest(member.description for member in self.members)
        # The leader sets the frames, so it runs even if none of its classes is wanted.
        used = [
            index
            for index in range(len(self.members))
            if index == leader or weights[:, index].any()
        ]
        streams = [
            _scores_for_all(self.members[index], copy, classes, weak_mask)
            for index, copy in zip(used, mono.copies(len(used)), strict=True)
        ]
        for stacked, times in aligned(streams, used.index(leader)):
            blended = np.einsum("fcm,cm->fc", stacked, weights[:, used])
            yield Scores(blended, times, tuple(classes))

    def embeddings(self, mono: Mono) -> Iterator[Embeddings]:
        raise ModelError("an ensemble has no embeddings; load one of the models in its members/")

    def using(self, overlap: float | None, fast: bool, threads: int | None) -> "EnsembleRunner":
        members = tuple(member.using(overlap, fast, threads) for member in self.members)
        if overlap is None:
            return EnsembleRunner(members, self.description)
        return EnsembleRunner(members, with_overlap(self.description, overlap))

    def _class_weights(self, classes: Sequence[str]) -> Floats:
        has_class = np.array(
            [[label in member.description.classes for member in self.members] for label in classes]
        )
        weights = has_class * np.array(self.description.members)
        # A member that lost all its weight on the shared classes still decides its own.
        weights = np.where(weights.any(axis=1, keepdims=True), weights, has_class)
        return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _scores_for_all(
    member: Runner, mono: Mono, classes: Sequence[str], weak_mask: bool
) -> Iterator[Scores]:
    """A member's scores, with zeros for the classes that it lacks."""
    description = member.description
    columns = [column for column, label in enumerate(classes) if label in description.classes]
    own_classes = [classes[column] for column in columns]
    masked = weak_mask and description.postprocessing.weak_mask
    for piece in member.scores(mono, own_classes, masked):
        values = np.zeros((len(piece.values), len(classes)), np.float32)
        values[:, columns] = piece.values
        yield Scores(values, piece.times, tuple(classes))


def finest(members: Iterable[Description]) -> int:
    """The index of the member with the shortest frames."""
    return int(np.argmin([member.timing.frame_seconds for member in members]))


def aligned(streams: Sequence[Iterator[Scores]], leader: int) -> Iterator[tuple[Floats, Floats]]:
    """(frames, classes, members) scores and their edges, on the leader's frames.

    Each other member gives the score of its own frame that holds the middle of the leader's.
    """
    followers = [_Follower(stream) for stream in streams]
    for piece in streams[leader]:
        middles = (piece.times[:-1] + piece.times[1:]) / 2
        layers = [
            piece.values if index == leader else follower.at(middles)
            for index, follower in enumerate(followers)
        ]
        yield np.stack(layers, axis=-1), piece.times


class _Follower:
    """Reads a stream of scores at times that only move forwards."""

    def __init__(self, stream: Iterator[Scores]) -> None:
        self._stream = stream
        self._held: Scores | None = None

    def at(self, times: Floats) -> Floats:
        scores = self._held or next(self._stream)
        while scores.times[-1] <= times[-1]:
            more = next(self._stream, None)
            if more is None:
                break
            scores = Scores.join([scores, more])
        frames = np.searchsorted(scores.times, times, side="right") - 1
        frames = frames.clip(0, len(scores.values) - 1)
        last = frames[-1]
        self._held = Scores(scores.values[last:], scores.times[last:], scores.classes)
        return scores.values[frames]


def fit_weights(scores: Floats, targets: Floats) -> Floats:
    """The weights, summing to 1, that give the mean of (examples, members) scores the least loss.

    Cross-entropy is here the likelihood of a mixture, so expectation-maximisation finds them.
    """
    scores = scores.clip(_EPSILON, 1 - _EPSILON)
    weights = np.full(scores.shape[1], 1 / scores.shape[1])
    for _ in range(_MOST_ROUNDS):
        mean = scores @ weights.astype(scores.dtype)
        present = targets / mean
        absent = (1 - targets) / (1 - mean)
        # How much of the evidence each member accounts for.
        shares = weights * ((present - absent) @ scores + absent.sum(dtype=np.float64))
        previous = weights
        weights = shares / shares.sum()
        if np.abs(weights - previous).max() < _TOLERANCE:
            break
    return weights
