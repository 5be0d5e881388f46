"""Ensembles: bringing members' scores onto one grid, blending them, and learning the weights."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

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

    @property
    def has_edges(self) -> bool:
        return any(member.has_edges for member in self.members)

    def scores(self, mono: Mono, classes: Sequence[str], weak_mask: bool) -> Iterator[Scores]:
        """With `weak_mask`, each member applies its own mask, if it has one."""
        descriptions = [member.description for member in self.members]
        weights = class_weights(descriptions, self.description.members, classes)
        # The finest member sets the frames, so it runs even if none of its classes is wanted.
        is_used = [bool(member_weights.any()) for member_weights in weights.T]
        is_used[finest(descriptions)] = True
        members = list(itertools.compress(self.members, is_used))
        has_edges = self.has_edges
        for pieces in aligned_scores(members, mono, classes, weak_mask):
            blended = blend(pieces, weights[:, is_used])
            if has_edges and blended.edges is None:  # Only members that were left out have them.
                edges = np.zeros((len(blended.values), 2, len(classes)), np.float32)
                blended = replace(blended, edges=edges)
            yield blended

    def embeddings(self, mono: Mono) -> Iterator[Embeddings]:
        raise ModelError("an ensemble has no embeddings; load one of the models in its members/")

    def using(self, overlap: float | None, fast: bool, threads: int | None) -> "EnsembleRunner":
        members = tuple(member.using(overlap, fast, threads) for member in self.members)
        if overlap is None:
            return EnsembleRunner(members, self.description)
        return EnsembleRunner(members, with_overlap(self.description, overlap))


def class_weights(
    members: Sequence[Description], weights: Sequence[float], classes: Sequence[str]
) -> Floats:
    """(classes, members): the share of each member in each class's score."""
    has_class = np.array([[label in member.classes for member in members] for label in classes])
    shares = has_class * np.array(weights)
    # A member that lost all its weight on the shared classes still decides its own.
    shares = np.where(shares.any(axis=1, keepdims=True), shares, has_class)
    return (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)


def blend(members: Sequence[Scores], weights: Floats) -> Scores:
    """The mean of the members' scores on the same frames, by (classes, members) weights."""
    values = np.sum([each.values * weights[:, index] for index, each in enumerate(members)], axis=0)
    # Onsets and offsets come from those members that score them.
    edge_weights = weights * np.array([each.edges is not None for each in members])
    edge_weights /= edge_weights.sum(axis=1, keepdims=True).clip(min=_EPSILON)
    edges = [
        each.edges * edge_weights[:, index]
        for index, each in enumerate(members)
        if each.edges is not None
    ]
    first = members[0]
    return Scores(values, first.times, first.classes, np.sum(edges, axis=0) if edges else None)


def blend_recordings(
    members: Sequence[Mapping[str, Scores]], weights: Sequence[float]
) -> dict[str, Scores]:
    """What an ensemble gives for whole recordings, from its members' scores of the same classes."""
    blended = {}
    for name, first in members[0].items():
        own = [scores[name] for scores in members]
        leader = int(np.argmax([len(each.values) for each in own]))
        (aligned,) = _align([iter([each]) for each in own], leader)
        by_class = np.tile(np.array(weights, np.float32), (len(first.classes), 1))
        blended[name] = blend(aligned, by_class)
    return blended


def aligned_scores(
    members: Sequence[Runner], mono: Mono, classes: Sequence[str], weak_mask: bool
) -> Iterator[list[Scores]]:
    """Piece by piece, each member's scores on the frames of the finest member."""
    leader = finest(member.description for member in members)
    streams = [
        _scores_for_all(member, copy, classes, weak_mask)
        for member, copy in zip(members, mono.copies(len(members)), strict=True)
    ]
    return _align(streams, leader)


def _align(streams: Sequence[Iterator[Scores]], leader: int) -> Iterator[list[Scores]]:
    """Each other stream gives the score of its own frame that holds a leader's frame's middle."""
    followers = [_Follower(stream) for stream in streams]
    for piece in streams[leader]:
        yield [
            piece if index == leader else follower.on(piece.times)
            for index, follower in enumerate(followers)
        ]


def _scores_for_all(
    member: Runner, mono: Mono, classes: Sequence[str], weak_mask: bool
) -> Iterator[Scores]:
    """A member's scores, with zeros for the classes that it lacks."""
    description = member.description
    columns = [column for column, label in enumerate(classes) if label in description.classes]
    own_classes = [classes[column] for column in columns]
    masked = weak_mask and description.postprocessing.weak_mask
    for piece in member.scores(mono, own_classes, masked):
        own = piece.layers
        layers = np.zeros((*own.shape[:2], len(classes)), np.float32)
        layers[:, :, columns] = own
        yield Scores.of_layers(layers, piece.times, classes)


def finest(members: Iterable[Description]) -> int:
    """The index of the member with the shortest frames."""
    return int(np.argmin([member.timing.frame_seconds for member in members]))


class _Follower:
    """Reads a stream of scores at times that only move forwards."""

    def __init__(self, stream: Iterator[Scores]) -> None:
        self._stream = stream
        self._held: Scores | None = None

    def on(self, times: Floats) -> Scores:
        """The scores of the frames between these times."""
        middles = (times[:-1] + times[1:]) / 2
        scores = self._held or next(self._stream)
        while scores.times[-1] <= middles[-1]:
            more = next(self._stream, None)
            if more is None:
                break
            scores = Scores.join([scores, more])
        frames = np.searchsorted(scores.times, middles, side="right") - 1
        frames = frames.clip(0, len(scores.values) - 1)
        last = frames[-1]
        layers = scores.layers
        self._held = Scores.of_layers(layers[last:], scores.times[last:], scores.classes)
        return Scores.of_layers(layers[frames], times, scores.classes)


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
