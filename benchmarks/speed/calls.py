"""The Python calls that are timed, each in a process of its own. Each gives its seconds."""

import importlib
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import harken
from benchmarks.measuring import Measured, measure
from benchmarks.speed import inputs
from harken.labels.reading import read_labels


def measure_call(function: str, *arguments: object) -> Measured:
    """Run `module.function` of this package. The seconds are its own, the memory its process's."""
    run = measure(sys.executable, "-m", "benchmarks.speed.calls", function, *map(str, arguments))
    return run._replace(seconds=float(run.output.split()[-1]))


def _timed(call, *arguments, **options) -> float:
    began = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - began


def clip(model: str, repeats: str) -> float:
    """One 10 s clip in memory, after one to warm up."""
    detector = harken.load(model).using(postprocess="none")
    rate = detector.description.timing.sample_rate
    waveform = inputs.seeded.waveform(rate)
    detector.score(waveform, rate)
    return float(np.mean([_timed(detector.score, waveform, rate) for _ in range(int(repeats))]))


def detect(audio: str, model: str = "everyday") -> float:
    return _timed(harken.load(model).detect, audio)


def folder(path: str) -> float:
    return _timed(harken.detect, path, os.devnull)


def evaluate(clips: str, classes: str) -> float:
    def seconds(clips: int, classes: int) -> float:
        reference, scores = inputs.scored_clips(clips, classes)
        durations = dict.fromkeys(scores, 10.0)
        return _timed(harken.evaluate, reference, scores=scores, durations=durations)

    seconds(20, 4)  # Loads the compiled code.
    return seconds(int(clips), int(classes))


def tune(reference: str) -> float:
    with tempfile.TemporaryDirectory() as output:
        return _timed(harken.tune, "everyday", reference, output=output)


def labels(table: str) -> float:
    return _timed(read_labels, Path(table))


def view(audio: str) -> float:
    with tempfile.TemporaryDirectory() as output:
        return _timed(harken.view, audio, Path(output, "page.html"))


def clips(audio: str) -> float:
    with tempfile.TemporaryDirectory() as output:
        return _timed(harken.clips, audio, output)


if __name__ == "__main__":
    module_name, function_name = sys.argv[1].split(".")
    module = importlib.import_module(f"benchmarks.speed.{module_name}")
    print(getattr(module, function_name)(*sys.argv[2:]))
