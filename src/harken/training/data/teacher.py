"""An outside teacher: a finished model, whose frame scores become the targets of examples."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harken.audio import Mono, open_mono
from harken.detection.detector import Detector
from harken.detection.options import AudioOptions
from harken.events import Event, Scores
from harken.model.timing import Timing
from harken.postprocess.cleaning import cleaned
from harken.terminal import tracked
from harken.training.data.audio_cache import Decoded, StoredScores, cache_file, write_raw
from harken.training.data.crops import Example, Source, scores_within


class Teacher:
    """Scores any audio once, and keeps the scores in a folder.

    They are those from before its post-processing, so that its rules also suit the student.
    """

    def __init__(self, detector: Detector, folder: Path) -> None:
        self.detector = detector
        self._unfiltered = detector.unfiltered()
        self._folder = folder
        self._layers = 3 if detector.runner.has_edges else 1
        self.fingerprint = hashlib.sha256(self._unfiltered.fingerprint.encode()).hexdigest()

    def with_scores(self, recordings: Sequence[Decoded], options: AudioOptions) -> list[Decoded]:
        def scored(decoded: Decoded) -> Decoded:
            # From the original, as the teacher may hear higher sounds than the student.
            path = decoded.recording.path
            scores = self._scores(
                decoded.digest,
                lambda: open_mono(path, channel=options.channel, salvage=options.salvage),
            )
            return replace(decoded, teacher_scores=scores)

        return list(tracked(map(scored, recordings), "Running the teacher", len(recordings)))

    def with_events(self, decoded: Decoded) -> Decoded:
        """A whole scored recording, labelled with the events that the teacher detects."""
        events = [replace(event, confidence=1.0) for event in self.events(decoded)]
        return replace(decoded, recording=replace(decoded.recording, events=tuple(events)))

    def events(self, decoded: Decoded) -> Iterable[Event]:
        stored = decoded.teacher_scores
        assert stored is not None
        edges = np.arange(stored.frames + 1) * stored.frame_seconds
        scores = Scores.of_layers(stored.read(0, stored.frames), edges, stored.classes)
        rules = [self.detector.postprocessing.rule(label) for label in stored.classes]
        return self.detector.cut([cleaned(scores, rules)])

    def teach(self, example: Example, timing: Timing) -> Example:
        """An example that was made in memory, with its scores."""
        samples = example.inputs
        key = (hashlib.sha256(samples.tobytes()).hexdigest(), timing.sample_rate)
        stored = self._scores(key, lambda: open_mono(samples, timing.sample_rate))
        scores = scores_within(stored, timing, 0, len(samples) / timing.sample_rate)
        return replace(example, teacher_scores=scores)

    def _scores(self, key: object, open_audio: Callable[[], Mono]) -> StoredScores:
        file = cache_file(self._folder, (self.fingerprint, self._layers, key), ".f16")
        if not file.exists():
            pieces = self._unfiltered.score_stream(open_audio())
            write_raw(file, (piece.layers.astype(np.float16) for piece in pieces))
        frame_seconds = self.detector.description.timing.frame_seconds
        return StoredScores(file, self.detector.classes, frame_seconds, self._layers)


@dataclass(frozen=True)
class TaughtScenes:
    """A fixed number of mixed scenes, as a teacher is too slow to score a new one for each draw."""

    mixer: Source
    teacher: Teacher
    timing: Timing
    count: int
    seed: int

    def example(self, index: int, rng: np.random.Generator) -> Example:
        number = index % self.count
        scene = self.mixer.example(number, np.random.default_rng([self.seed, self.count, number]))
        return self.teacher.teach(scene, self.timing)
