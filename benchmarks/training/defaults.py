"""Training each set with a built-in recipe as a user would, and measuring the model."""

import json
import os
import resource
from pathlib import Path

import numpy as np
import soundfile

import harken
from benchmarks.measuring import HARKEN, measure, print_headings, print_row
from benchmarks.training.sets import Set, cross_validated, find_set
from harken.audio import stream
from harken.audio.lengths import read_header
from harken.files import write_text
from harken.labels.sets import read_set
from harken.model.folder import GRAPH_FILE, member_folders, read_description

_HOUR = 3600
_TIMINGS = 2


def run(names: list[str], recipe: str, data: Path, work: Path, threads: int) -> None:
    """`recipe` may be `student`, which distils the `accurate` model of the same folder."""
    results = {name: _result(name, recipe, data, work, threads) for name in names}
    print_headings(
        "Set",
        "Model",
        "Collar",
        "Event F1",
        "PSDS1",
        "Training, processor minutes",
        "Graphs",
        "Times real time",
    )
    for name, result in results.items():
        print_row(
            name,
            result["systems"],
            f"{result['collar']:g} s",
            f"{result['event_f1']:.3f}",
            f"{result['psds1']:.3f}",
            f"{result['training_seconds'] / 60:.1f}",
            f"{result['bytes'] / 1e6:.1f} MB",
            f"{_HOUR / result['detection_seconds']:,.0f}",
        )


def _result(name: str, recipe: str, data: Path, work: Path, threads: int) -> dict:
    """Each step's outcome is kept, so a stopped run goes on where it was."""
    chosen = find_set(name, data, work)
    model = work / f"{name}-{recipe}"
    path = model.with_suffix(".json")
    result = json.loads(path.read_text()) if path.exists() else {"collar": chosen.collar}

    def keep(figures: dict) -> None:
        result.update(figures)
        write_text(path, json.dumps(result) + "\n")

    if "training_seconds" not in result:
        how = ["--recipe", recipe]
        if recipe == "student":
            how = ["--teacher", work / f"{name}-accurate"]
        began = _processor_seconds()
        measure(*HARKEN, "train", *chosen.flags, *how, "-o", model, "--threads", str(threads))
        keep({"training_seconds": _processor_seconds() - began, **_describe(model)})
    if "event_f1" not in result:
        keep(_score(model, chosen, threads))
    if "detection_seconds" not in result:
        keep({"detection_seconds": time_detection(model, an_hour(name, chosen, work), threads)})
    return result


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _describe(model: Path) -> dict:
    folders = member_folders(model, read_description(model)) or [model]
    systems = [read_description(each).read_architecture(each).network.system for each in folders]
    size = sum((each / GRAPH_FILE).stat().st_size for each in folders)
    return {"systems": " + ".join(systems), "bytes": size}


def _score(model: Path, chosen: Set, threads: int) -> dict:
    detector = harken.load(model, threads=threads).unfiltered()
    recordings = read_set(chosen.validation)
    reference = {recording.name: list(recording.events) for recording in recordings}
    scores = {recording.name: detector.score(recording.path) for recording in recordings}
    return cross_validated(reference, scores, chosen.collar)


def an_hour(name: str, chosen: Set, work: Path) -> Path:
    """The validation audio over and over, as a WAV file at its own rate."""
    path = work / f"{name}-hour.wav"
    if not path.exists():
        paths = [recording.path for recording in read_set(chosen.validation)]
        rate = read_header(paths[0]).rate
        samples = np.concatenate([block for each in paths for block in stream(each, rate)])
        soundfile.write(path, np.resize(samples, _HOUR * rate).clip(-1, 1), rate, "PCM_16")
    return path


def time_detection(model: Path, audio: Path, threads: int) -> float:
    """The seconds of the whole process, at best."""
    command = [*HARKEN, "detect", os.fspath(audio), "--model", model, "--threads", str(threads)]
    return min(measure(*command).seconds for _ in range(_TIMINGS))
