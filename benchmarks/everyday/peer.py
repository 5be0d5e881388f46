"""YAMNet as a detector of the same classes, and the race against it."""

import os
import sys
import tomllib
from pathlib import Path

import numpy as np
import soundfile
import soxr

import harken
from benchmarks.everyday import yamnet
from benchmarks.everyday.measures import Detect
from benchmarks.everyday.sources import RATE, read
from benchmarks.measuring import HARKEN, measure
from harken import Event
from harken.audio import Samples
from harken.events import Scores
from harken.postprocess.cleaning import cleaned
from harken.postprocess.cutting import cut_events
from harken.postprocess.settings import Rule

_CLASSES = Path(__file__).with_name("yamnet_classes.toml")
_LOW_THRESHOLD = 0.1
_TIMED_RATE = 44_100
_TIMED_RUNS = 3


def yamnet_detector(model: Path, threshold: float) -> Detect:
    """YAMNet with two thresholds, and with the gaps of `everyday` closed, so that rows compare.

    `yamnet-classes.txt` must lie beside the model.
    """
    network = yamnet.Yamnet(model)
    names = model.with_name("yamnet-classes.txt").read_text().splitlines()
    nearest = tomllib.loads(_CLASSES.read_text())
    columns = [[names.index(name) for name in own] for own in nearest.values()]
    step = yamnet.STEP / RATE
    ours = harken.load("everyday").postprocessing
    rules = [
        Rule(method="hysteresis", length=step, low=_LOW_THRESHOLD, gap=ours.rule(label).gap)
        for label in nearest
    ]

    def detect(samples: Samples) -> list[Event]:
        theirs = network.scores(samples)
        values = np.stack([theirs[:, own].max(axis=1) for own in columns], axis=1)
        scores = Scores(values, step * np.arange(len(values) + 1), tuple(nearest))
        return list(cut_events([cleaned(scores, rules)], [threshold] * len(rules)))

    return detect


def race(model: Path, work: Path, minutes: int) -> dict[str, float]:
    """The seconds of each whole process, on one core, for a 44.1 kHz WAV: the best of three."""
    recording = work / "timed.wav"
    example = soxr.resample(read(harken.EXAMPLE), RATE, _TIMED_RATE)
    soundfile.write(recording, np.resize(example, minutes * 60 * _TIMED_RATE), _TIMED_RATE)
    commands = {
        "yamnet": [sys.executable, "-P", yamnet.__file__, str(model)],
        "everyday": [*HARKEN, "detect"],
        "everyday-small": [*HARKEN, "detect", "--model=everyday-small"],
    }
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    return {
        name: min(measure(*command, recording).seconds for _ in range(_TIMED_RUNS))
        for name, command in commands.items()
    }
