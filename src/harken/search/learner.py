"""Candidates for a person to check, scored anew after each decision."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harken.audio import open_mono
from harken.errors import AudioError
from harken.events import Event, Floats, Integers
from harken.parallel import in_order, one_blas_thread, usable_cores
from harken.search import scoring
from harken.search.classifier import NOISE, similarity
from harken.search.examples import spread
from harken.search.finder import Finder, Found, Model
from harken.search.frames import Frames
from harken.search.spans import overlaps, spans_of
from harken.search.stretches import chunks_between, least_reach

log = logging.getLogger(__name__)

MOST_CANDIDATES = 10_000
# Candidates reach well below the threshold, as decisions can raise them.
_LEAST_CONFIDENCE = 0.15
# A decided span is described by a candidate that shares this much of their union.
_SAME_SPAN = 0.6
# Only so many of a class's latest decisions count, which keeps each update quick.
_MOST_DECISIONS = 300
# Questions aim at a score this far from the threshold, which each decision moves by a step.
_LOWEST_AIM = -0.1
_HIGHEST_AIM = 0.5
_AIM_STEP = 0.05
# How typical a candidate is, is measured against this many of the others.
_PEERS = 300

# The recording, the sound as it was left, and whether it is one of its class.
Decision = tuple[Path, Event, bool]


class Candidate(NamedTuple):
    path: Path
    event: Event


class Learner:
    """Searches the recordings once. The same inputs give the same candidates, in the same order."""

    @one_blas_thread()
    def __init__(
        self,
        finder: Finder,
        paths: Sequence[Path],
        on_scanned: Callable[[Path], None] | None = None,
        threads: int | None = None,
    ) -> None:
        self._finder = finder
        self._numbers = {path: number for number, path in enumerate(paths)}
        # Why each recording that could not be read failed.
        self.failed: dict[Path, str] = {}
        self.candidates: list[Candidate] = []
        self._pools: list[_Pool] = []
        for best in self._scan(paths, on_scanned, threads or usable_cores()):
            if not best.parts:
                continue
            found, recordings = best.joined()
            self._pools.append(_Pool(found, recordings))
            for recording, event in zip(recordings, found.events(), strict=True):
                self.candidates.append(Candidate(paths[recording], event))
        self._aim = 0.0
        self._described: dict[tuple[Decision, str], tuple[Floats, float] | None] = {}

    @one_blas_thread()
    def update(self, decisions: Iterable[Decision]) -> None:
        """Learn from all the decisions so far. One that is left out is forgotten."""
        given = list(decisions)
        # A staircase: rejections lead to surer candidates and acceptances to less sure ones, so the
        # questions settle where the real border is, wherever the threshold lies.
        self._aim = 0.0
        for _, _, accepted in given:
            self._aim += -_AIM_STEP if accepted else _AIM_STEP
            self._aim = min(max(self._aim, _LOWEST_AIM), _HIGHEST_AIM)
        for pool in self._pools:
            lessons = []
            for decision in reversed(given):
                key = (decision, pool.model.label)
                if key not in self._described:
                    self._described[key] = self._lesson(pool, decision)
                if lesson := self._described[key]:
                    lessons.append(lesson)
                if len(lessons) == _MOST_DECISIONS:
                    break
            pool.learn(lessons)

    def confidences(self) -> Floats:
        """Each candidate's, in the light of the decisions."""
        return np.concatenate([np.zeros(0), *(pool.confidences() for pool in self._pools)])

    def next(self, skip: Collection[int] = ()) -> int | None:
        """The index of the candidate that there is most to learn from, if any is left."""
        gains = np.concatenate([np.zeros(0), *(pool.gains(self._aim) for pool in self._pools)])
        gains[list(skip)] = -np.inf
        return int(gains.argmax()) if np.isfinite(gains).any() else None

    def _scan(
        self, paths: Sequence[Path], on_scanned: Callable[[Path], None] | None, threads: int
    ) -> list["_Best"]:
        finder = self._finder
        quota = max(1, MOST_CANDIDATES // len(finder.models))
        at_once = min(threads, max(1, len(paths)))

        def scan(path: Path) -> dict[str, _Best]:
            own = {label: _Best(quota) for label in finder.classes}
            try:
                mono = open_mono(path, None, finder.options.channel, finder.options.salvage)
                for found in finder.scan(mono, _LEAST_CONFIDENCE, quota, threads // at_once):
                    own[found.model.label].add(found, self._numbers[path])
            except AudioError as error:
                log.error("harken: %s", error)
                self.failed[path] = str(error)
                return {}
            return own

        best = {label: _Best(quota) for label in finder.classes}
        for path, own in zip(paths, in_order(scan, paths, at_once, 2 * at_once), strict=True):
            for label, kept in own.items():
                for found, recordings in kept.parts:
                    best[label].add(found, recordings)
            if on_scanned:
                on_scanned(path)
        return list(best.values())

    def _lesson(self, pool: "_Pool", decision: Decision) -> tuple[Floats, float] | None:
        """A description and its right score, if the decision bears on the pool's class."""
        path, event, accepted = decision
        nearest = pool.nearest(self._numbers.get(path, -1), event)
        if event.label == pool.model.label:
            description = self._describe(pool.model, path, event) if nearest is None else nearest
            return None if description is None else (description, float(accepted))
        # A sound that is of another class is not of this one.
        band = pool.model.pattern.band
        apart = band and event.band and (band.high <= event.band.low or event.band.high <= band.low)
        return (nearest, 0.0) if accepted and nearest is not None and not apart else None

    def _describe(self, model: Model, path: Path, event: Event) -> Floats | None:
        front_end = model.front_end
        reach = least_reach(front_end, model.pattern.usual_length * front_end.frame_seconds)
        start = max(0, event.onset - reach)
        end = event.offset + reach
        try:
            for chunk in chunks_between(path, start, end, front_end, self._finder.options):
                if chunk.core_end > event.onset:
                    frames = Frames(chunk)
                    return model.pattern.describe(frames, frames.to_positions(spans_of([event])))[0]
        except AudioError as error:
            log.warning("%s, so nothing is learnt from its sound at %g s", error, event.onset)
        return None


class _Best:
    """One class's surest spans, with the number of each one's recording."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._count = 0
        self.parts: list[tuple[Found, Integers]] = []

    def add(self, found: Found, recordings: Integers | int) -> None:
        if len(found.spans):
            self.parts.append((found, np.broadcast_to(recordings, len(found.spans))))
            self._count += len(found.spans)
        if self._count > 2 * self._most:
            self.parts = [self.joined()]
            self._count = self._most

    def joined(self) -> tuple[Found, Integers]:
        found = Found.join([found for found, _ in self.parts])
        recordings = np.concatenate([recordings for _, recordings in self.parts])
        kept = found.surest(self._most)
        return found.select(kept), recordings[kept]


class _Pool:
    """One class's candidates.

    Kernel ridge regression is the mean of a Gaussian process. So decisions can be added to what
    the marks taught without fitting anew, and each score has a variance.
    """

    def __init__(self, found: Found, recordings: Integers) -> None:
        self.model = found.model
        self._found = found
        self._by_recording = defaultdict(list)
        for index, recording in enumerate(recordings.tolist()):
            self._by_recording[recording].append(index)

        classifier = found.model.classifier
        alike = similarity(found.descriptions, classifier.examples)
        self._explained = alike @ classifier.precision  # (candidates, examples)
        self._first_variances = 1 - np.einsum("ce,ce->c", self._explained, alike)
        self._variances = self._first_variances
        self._scores = found.scores
        peers = spread(range(len(recordings)), _PEERS)
        weights = found.confidences[peers]
        nearness = similarity(found.descriptions, found.descriptions[peers]) ** 2
        self._typicality = nearness @ weights / weights.sum()
        # The candidates' covariance with each decided description, by that array's identity.
        self._covariances: dict[int, Floats] = {}
        self._learnt: list[tuple[int, float]] = []

    def nearest(self, recording: int, event: Event) -> Floats | None:
        """The description of a candidate that covers much the same time."""
        indices = self._by_recording.get(recording)
        if not indices:
            return None
        shares = overlaps(self._found.spans[indices], spans_of([event]))[:, 0]
        if shares.max() < _SAME_SPAN:
            return None
        return self._found.descriptions[indices[shares.argmax()]]

    def learn(self, lessons: Sequence[tuple[Floats, float]]) -> None:
        learnt = [(id(description), target) for description, target in lessons]
        if learnt == self._learnt:
            return
        self._learnt = learnt
        if not lessons:
            self._scores = self._found.scores
            self._variances = self._first_variances
            return
        classifier = self.model.classifier
        decided = np.array([description for description, _ in lessons])
        alike = similarity(decided, classifier.examples)
        surprises = np.array([target for _, target in lessons]) - alike @ classifier.weights
        among = similarity(decided, decided) - alike @ classifier.precision @ alike.T
        precision = np.linalg.inv(among + NOISE * np.eye(len(lessons))).astype(np.float32)

        covariances = self._covariances_with([key for key, _ in learnt], decided, alike)
        influence = precision @ covariances  # (decisions, candidates)
        self._scores = self._found.scores + surprises.astype(np.float32) @ influence
        self._variances = self._first_variances - np.einsum("dc,dc->c", influence, covariances)

    def confidences(self) -> Floats:
        return scoring.confidence(self._scores, self.model.classifier.threshold)

    def gains(self, aim: float) -> Floats:
        """How much an answer about each candidate would teach.

        It is most for one that could go either way, is unlike all that was decided, and is like
        many other candidates. The classes take turns.
        """
        chances = scoring.confidence(self._scores - aim, self.model.classifier.threshold)
        turn = 1 / (1 + len(self._learnt))
        return chances * (1 - chances) * self._variances * self._typicality * turn

    def _covariances_with(self, keys: list[int], decided: Floats, alike: Floats) -> Floats:
        """(decisions, candidates). Only those of new decisions are computed."""
        new = [index for index, key in enumerate(keys) if key not in self._covariances]
        if new:
            rows = similarity(self._found.descriptions, decided[new])
            rows -= self._explained @ alike[new].T
            for index, row in zip(new, rows.T, strict=True):
                self._covariances[keys[index]] = row.copy()
        self._covariances = {key: self._covariances[key] for key in keys}
        return np.array([self._covariances[key] for key in keys])
