"""The Python calls that `speed.py` times, each in a process of its own. Each gives the seconds that it took."""

import importlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import speed_inputs

import harken
from harken.audio import stream
from harken.labels.reading import read_labels


def _timed(call, *arguments, **options) -> float:
    began = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - began


def clip(model: str, repeats: str) -> float:
    """One 10 s clip in memory, after one to warm up."""
    detector = harken.load(model).using(postprocess="none")
    rate = detector.description.timing.sample_rate
    waveform = speed_inputs.seeded.waveform(rate)
    return float(
        np.mean([_timed(detector.score, waveform, rate) for _ in range(1 + int(repeats))][1:])
    )


def detect(audio: str, model: str = "everyday") -> float:
    return _timed(harken.load(model).detect, audio)


def folder(path: str) -> float:
    return _timed(harken.detect, path, "/dev/null")


def live(audio: str) -> float:
    """In blocks of a tenth of a second."""
    samples = np.concatenate(list(stream(audio, 16_000)))
    return _timed(
        list, harken.load().stream(np.split(samples, range(1600, len(samples), 1600)), 16_000)
    )


def evaluate(clips: str, classes: str) -> float:
    for size in ((20, 4), (int(clips), int(classes))):  # The first loads the compiled code.
        reference, scores = speed_inputs.scored_clips(*size)
        seconds = _timed(
            harken.evaluate, reference, scores=scores, durations=dict.fromkeys(scores, 10.0)
        )
    return seconds


def tune(reference: str) -> float:
    with tempfile.TemporaryDirectory() as output:
        return _timed(harken.tune, "everyday", reference, output=output)


def labels(table: str) -> float:
    return _timed(read_labels, Path(table))


def view(audio: str) -> float:
    with tempfile.TemporaryDirectory() as output:
        return _timed(harken.view, audio, Path(output, "page.html"))


if __name__ == "__main__":
    module, _, function = sys.argv[1].rpartition(".")
    print(getattr(importlib.import_module(module or "__main__"), function)(*sys.argv[2:]))
