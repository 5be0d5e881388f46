"""Scoring a detector on recordings that it was not trained on."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harken.audio import Samples
from harken.detection.detector import Detector
from harken.detection.model import Timing
from harken.events import Scores
from harken.labels.sets import Recording
from harken.metrics.psds import psds1
from harken.terminal import tracked
from harken.training.examples import fit
from harken.training.mixing import SceneMixer
from harken.training.store import Decoded

_MIXED_SCENES_PER_CLASS, _FEWEST_MIXED_SCENES, _MOST_MIXED_SCENES = 8, 40, 400


@dataclass(frozen=True)
class Validation:
    recordings: Sequence[Decoded]
    timing: Timing

    def score(self, detector: Detector) -> list[Scores]:
        recordings = tracked(self.recordings, "Scoring", len(self.recordings))
        return [detector.score(np.memmap(each.file, np.float32, "r"), self.timing.sample_rate) for each in recordings]

    def psds1(self, detector: Detector) -> float:
        events = [
            [event for event in each.recording.events or () if event.confidence > 0.5] for each in self.recordings
        ]
        return psds1(self.score(detector), events)

    def windows(self, count: int) -> Iterator[Samples]:
        """All the audio, as batches of `count` windows."""
        size = self.timing.window
        windows = (
            fit(each.read(start, size), size) for each in self.recordings for start in range(0, each.length, size)
        )
        while batch := list(itertools.islice(windows, count)):
            yield np.stack(batch)


def mixed_validation(mixer: SceneMixer, cache: Path) -> list[Decoded]:
    """A fixed set of scenes, from clips that were held out."""
    scenes = []
    for index in range(
        int(np.clip(_MIXED_SCENES_PER_CLASS * len(mixer.classes), _FEWEST_MIXED_SCENES, _MOST_MIXED_SCENES))
    ):
        example = mixer.example(index, np.random.default_rng(index))
        file = cache / f"scene-{index}.f32"
        example.waveform.astype(np.float32).tofile(file)
        scenes.append(
            Decoded(Recording(file.stem, file, tuple(example.events or ())), file, len(example.waveform), file.stem)
        )
    return scenes
