"""Scoring a detector on recordings that it was not trained on."""

import itertools
import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from harken.audio import Samples
from harken.detection.detector import Detector
from harken.detection.engines.base import CLIP_SCORES, Engine
from harken.errors import LabelError, suggestion
from harken.events import Event, Scores
from harken.labels.confidences import PRESENT_ABOVE
from harken.labels.sets import Recording
from harken.metrics.corpus import build_corpus
from harken.metrics.evaluation import ALL_METRICS, Protocol, challenge_classes, evaluate_corpus
from harken.metrics.result import Evaluation
from harken.metrics.tally import Metric
from harken.model.description import Description
from harken.model.timing import Timing
from harken.postprocess.cleaning import cleaned
from harken.terminal import tracked
from harken.training.data.audio_cache import AudioCache, Decoded
from harken.training.data.crops import fit
from harken.training.data.manifest import Listed, Role
from harken.training.data.partial import Spans, known_stretches
from harken.training.data.scenes import SceneMixer
from harken.training.recipe.data import Figure

log = logging.getLogger(__name__)

_SCENES_PER_CLASS = 8
_FEWEST_SCENES = 40
_MOST_SCENES = 400

_METRIC_OF: dict[Figure, Metric] = {
    "psds1": "psds1",
    "intersection_f1": "intersection",
    "event_f1": "event",
    "mpauc": "segment",
}

# Where the reference events come from: a person's labels, mixed clips, or an outside teacher.
Origin = Literal["labels", "scenes", "teacher"]
_ORIGIN_OF_ROLE: dict[Role, Origin] = {"clips": "scenes", "unlabelled": "teacher"}


@dataclass(frozen=True, eq=False)
class Validation:
    """Its mappings go by a recording's number, as two stretches of one file may share a name."""

    name: str
    recordings: Sequence[Decoded]
    # Those of the model's classes that it has.
    classes: tuple[str, ...]
    timing: Timing
    figure: Figure
    origin: Origin = "labels"
    # Classes that it has only because its own also count as them.
    borrowed: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, listed: Listed, recordings: Sequence[Decoded], classes: Sequence[str], timing: Timing
    ) -> Self:
        present = {label for decoded in recordings for label in decoded.recording.classes}
        for label in sorted(present - set(classes)):
            hint = suggestion(label, classes)
            log.warning(
                "%s: leaving out the class %r, which is not trained%s", listed.name, label, hint
            )
        if not present & set(classes):
            raise LabelError(f"{listed.name}: has none of the classes that are trained")
        weak = recordings[0].recording.events is None
        return cls(
            name=listed.name,
            recordings=[part for decoded in recordings for part in _known_parts(decoded, timing)],
            classes=tuple(label for label in classes if label in present),
            timing=timing,
            figure="weak_f1" if weak else listed.select_by or "psds1",
            origin=_ORIGIN_OF_ROLE.get(listed.role, "labels"),
            borrowed=listed.borrowed,
        )

    @property
    def reference(self) -> dict[str, list[Event]]:
        return {
            name: [event for event in decoded.recording.events or () if event.label in self.classes]
            for name, decoded in self._numbered()
        }

    @property
    def checked(self) -> dict[str, Spans]:
        return {name: decoded.recording.checked for name, decoded in self._numbered()}

    @property
    def events(self) -> list[Event]:
        """Those that are scored. A soft label counts as an event above one half."""
        everything = itertools.chain.from_iterable(self.reference.values())
        return [event for event in everything if event.confidence > PRESENT_ABOVE]

    def only(self, classes: Collection[str]) -> Self:
        return replace(self, classes=tuple(label for label in self.classes if label in classes))

    def unfiltered_scores(self, detector: Detector) -> dict[str, Scores]:
        unfiltered = detector.using(classes=self.classes).unfiltered()
        scores = {}
        for name, decoded in tracked(self._numbered(), "Scoring", len(self.recordings)):
            pieces = unfiltered.score_stream(decoded.mono(self.timing.sample_rate))
            scores[name] = Scores.join(list(pieces))
        return scores

    def evaluate(
        self,
        detector: Detector,
        unfiltered: dict[str, Scores] | None = None,
        metrics: Sequence[Metric] = ALL_METRICS,
        protocol: Protocol = "standard",
    ) -> Evaluation:
        """Under the detector's own rules. Its `unfiltered` scores are computed unless given."""
        unfiltered = unfiltered or self.unfiltered_scores(detector)
        rules = [detector.postprocessing.rule(label) for label in self.classes]
        scores = {name: cleaned(clip, rules) for name, clip in unfiltered.items()}
        reference = self.reference
        classes = None
        if protocol == "challenge":
            official = challenge_classes(reference) or self.classes
            classes = [label for label in official if label in self.classes]
        corpus = build_corpus(
            reference,
            scores=scores,
            durations={name: float(clip.times[-1]) for name, clip in scores.items()},
            classes=classes,
            checked=self.checked,
        )
        return evaluate_corpus(
            corpus,
            thresholds=detector.thresholds,
            metrics=metrics,
            protocol=protocol,
            intervals=False,
        )

    def score(self, engine: Engine, description: Description) -> float:
        """The figure that checkpoints are chosen by."""
        if self.figure == "weak_f1":
            return self._weak_f1(engine, description.classes)
        if not self.events:
            return 0.0
        result = self.evaluate(
            Detector.of(engine, description),
            metrics=[_METRIC_OF[self.figure]],
            protocol="challenge" if self.figure == "mpauc" else "standard",
        )
        return result.figures[self.figure] or 0.0

    def windows(self, count: int) -> Iterator[Samples]:
        """All the audio, as batches of `count` windows."""
        windows = (window for decoded in self.recordings for window in self._windows_of(decoded))
        while batch := list(itertools.islice(windows, count)):
            yield np.stack(batch)

    def _numbered(self) -> Iterator[tuple[str, Decoded]]:
        return ((str(index), decoded) for index, decoded in enumerate(self.recordings))

    def _windows_of(self, decoded: Decoded) -> Iterator[Samples]:
        size = self.timing.window
        return (fit(decoded.read(start, size), size) for start in range(0, decoded.length, size))

    def _weak_f1(self, engine: Engine, model_classes: Sequence[str]) -> float:
        """The macro F1 of clip scores at 0.5."""
        columns = [model_classes.index(label) for label in self.classes]
        found = np.zeros((len(self.recordings), len(self.classes)), bool)
        tagged = np.zeros_like(found)
        for row, decoded in enumerate(self.recordings):
            tagged[row] = [label in decoded.recording.classes for label in self.classes]
            for window in self._windows_of(decoded):
                found[row] |= engine.run(window, [CLIP_SCORES])[CLIP_SCORES][columns] > 0.5
        hits = (found & tagged).sum(axis=0)
        return float(np.mean(2 * hits / (found.sum(axis=0) + tagged.sum(axis=0))))


def _known_parts(decoded: Decoded, timing: Timing) -> list[Decoded]:
    """A partly labelled recording may last hours. Only what lies near its labels is scored."""
    if decoded.recording.checked is None:
        return [decoded]
    rate = timing.sample_rate
    stretches = known_stretches(decoded.recording, decoded.length / rate, timing.window / rate)
    return [
        decoded.stretch(round(start * rate), round(end * rate), rate) for start, end in stretches
    ]


def mixed_scenes(mixer: SceneMixer, cache: AudioCache) -> list[Decoded]:
    """A fixed set of scenes, from clips that were held out."""
    count = min(max(_SCENES_PER_CLASS * len(mixer.classes), _FEWEST_SCENES), _MOST_SCENES)
    scenes = []
    for index in range(count):
        example = mixer.example(index, np.random.default_rng(index))
        name = f"scene {index}"
        recording = Recording(name, Path(name), tuple(example.events or ()))
        scenes.append(cache.store(recording, example.inputs))
    return scenes
