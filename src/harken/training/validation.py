"""Scoring a detector on recordings that it was not trained on."""

import hashlib
import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harken.audio import Samples
from harken.detection.detector import Detector
from harken.errors import LabelError, suggestion
from harken.events import Event, Scores
from harken.files import replacing
from harken.labels.sets import Recording
from harken.metrics.corpus import build_corpus
from harken.metrics.evaluation import ALL_METRICS, Protocol, challenge_classes, evaluate_corpus
from harken.metrics.result import Evaluation
from harken.metrics.tally import Metric
from harken.model.timing import Timing
from harken.postprocess.cleaning import cleaned
from harken.terminal import tracked
from harken.training.data.audio_cache import Decoded
from harken.training.data.crops import fit
from harken.training.data.scenes import SceneMixer
from harken.training.recipe.settings import Figure

log = logging.getLogger(__name__)

_MIXED_SCENES_PER_CLASS, _FEWEST_MIXED_SCENES, _MOST_MIXED_SCENES = 8, 40, 400
_METRIC_OF: dict[Figure, Metric] = {
    "psds1": "psds1",
    "intersection_f1": "intersection",
    "event_f1": "event",
    "mpauc": "segment",
}


@dataclass(frozen=True)
class Validation:
    name: str
    recordings: Sequence[Decoded]
    # Those of the model's classes that it has.
    classes: tuple[str, ...]
    timing: Timing
    figure: Figure

    @classmethod
    def of(
        cls,
        name: str,
        recordings: Sequence[Decoded],
        classes: Sequence[str],
        timing: Timing,
        figure: Figure | None,
    ) -> "Validation":
        present = {label for each in recordings for label in each.recording.classes}
        for label in sorted(present - set(classes)):
            log.warning(
                "%s: leaving out the class %r, which no training set has%s",
                name,
                label,
                suggestion(label, classes),
            )
        if not present & set(classes):
            raise LabelError(f"{name}: has none of the classes that are trained")
        weak = recordings[0].recording.events is None
        figure = "weak_f1" if weak else figure or "psds1"
        return cls(
            name, recordings, tuple(label for label in classes if label in present), timing, figure
        )

    @property
    def timed(self) -> bool:
        return any(event.confidence > 0.5 for events in self.reference.values() for event in events)

    @property
    def reference(self) -> dict[str, list[Event]]:
        # By number: two sets in one folder, or two stretches of one recording, may share a name.
        return {
            str(index): [
                event for event in each.recording.events or () if event.label in self.classes
            ]
            for index, each in enumerate(self.recordings)
        }

    def unfiltered_scores(self, detector: Detector) -> dict[str, Scores]:
        bare, rate = detector.using(classes=self.classes).unfiltered(), self.timing.sample_rate
        recordings = tracked(self.recordings, "Scoring", len(self.recordings))
        return {
            str(index): Scores.join(list(bare.score_stream(each.mono(rate))))
            for index, each in enumerate(recordings)
        }

    def evaluate(
        self,
        detector: Detector,
        unfiltered: dict[str, Scores] | None = None,
        metrics: Sequence[Metric] = ALL_METRICS,
        protocol: Protocol = "standard",
    ) -> Evaluation:
        rules = [detector.description.postprocessing.rule(label) for label in self.classes]
        scores = {
            name: cleaned(clip, rules)
            for name, clip in (unfiltered or self.unfiltered_scores(detector)).items()
        }
        durations, reference = (
            {name: float(clip.times[-1]) for name, clip in scores.items()},
            self.reference,
        )
        scored = [
            label for label in challenge_classes(reference) or self.classes if label in self.classes
        ]
        corpus = build_corpus(
            reference,
            scores=scores,
            durations=durations,
            classes=scored if protocol == "challenge" else None,
        )
        return evaluate_corpus(
            corpus,
            thresholds=detector.thresholds,
            metrics=metrics,
            protocol=protocol,
            intervals=False,
        )

    def score(self, detector: Detector) -> float:
        """The figure that checkpoints are chosen by."""
        if self.figure == "weak_f1":
            return self._weak_f1(detector)
        if not self.timed:
            return 0.0
        protocol: Protocol = "challenge" if self.figure == "mpauc" else "standard"
        return (
            self.evaluate(detector, metrics=[_METRIC_OF[self.figure]], protocol=protocol).figures[
                self.figure
            ]
            or 0.0
        )

    def windows(self, count: int) -> Iterator[Samples]:
        """All the audio, as batches of `count` windows."""
        windows = (window for each in self.recordings for window in self._windows_of(each))
        while batch := list(itertools.islice(windows, count)):
            yield np.stack(batch)

    def _windows_of(self, each: Decoded) -> Iterator[Samples]:
        size = self.timing.window
        return (fit(each.read(start, size), size) for start in range(0, each.length, size))

    def _weak_f1(self, detector: Detector) -> float:
        """The macro F1 of clip scores at 0.5."""
        engine, columns = detector.engine, [detector.classes.index(label) for label in self.classes]
        assert engine is not None
        clips = [
            np.max([engine(window)[1][columns] for window in self._windows_of(each)], axis=0)
            for each in self.recordings
        ]
        found, truth = (
            np.array(clips) > 0.5,
            np.array(
                [
                    [label in each.recording.classes for label in self.classes]
                    for each in self.recordings
                ]
            ),
        )
        return float(
            np.mean(2 * (found & truth).sum(axis=0) / (found.sum(axis=0) + truth.sum(axis=0)))
        )


def mixed_validation(mixer: SceneMixer, cache: Path) -> list[Decoded]:
    """A fixed set of scenes, from clips that were held out."""
    scenes = []
    for index in range(
        int(
            np.clip(
                _MIXED_SCENES_PER_CLASS * len(mixer.classes),
                _FEWEST_MIXED_SCENES,
                _MOST_MIXED_SCENES,
            )
        )
    ):
        example = mixer.example(index, np.random.default_rng(index))
        samples = example.inputs.astype(np.float32).tobytes()
        digest = hashlib.sha256(samples).hexdigest()
        file = cache / f"{digest[:32]}.f32"
        with replacing(file) as draft:
            draft.write_bytes(samples)
        scenes.append(
            Decoded(
                Recording(f"scene {index}", file, tuple(example.events or ())),
                file,
                len(example.inputs),
                digest,
            )
        )
    return scenes
