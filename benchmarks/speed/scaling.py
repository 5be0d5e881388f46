"""What ten times the audio, files, classes or labels cost, for every command.

The model is a stand-in that takes next to no time, and `train` takes only a few steps. A real
network's time grows in step with the audio, and would hide whatever grows faster.
"""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import soundfile
import torch

from benchmarks.measuring import HARKEN, print_headings, print_row
from benchmarks.speed import inputs
from harken.files import write_text
from harken.model.description import Description
from harken.model.folder import DESCRIPTION_FILE, GRAPH_FILE
from harken.model.timing import Timing
from harken.postprocess.settings import Postprocessing, Rule

TIMING = Timing(sample_rate=16_000, window=160_000, frame=640, overlap=0)
# Each class answers to frames of one loudness.
GRAPH = """
    <ir_version: 10, opset_import: ["": 17]>
    loudness (float[1, 160000] waveform) => (float[1, 250, C] frame_scores, float[1, C] clip_scores)
    <int64[3] shape = {1, 250, 640}, float sharpness = {-200.0}>
    {
        frames = Reshape(waveform, shape)
        norms = ReduceL2<axes = [2]>(frames)
        loudness = Log(norms)
        distances = Sub(loudness, centres)
        squares = Mul(distances, distances)
        exponents = Mul(squares, sharpness)
        frame_scores = Exp(exponents)
        clip_scores = ReduceMax<axes = [1], keepdims = 0>(frame_scores)
    }
"""
# `find` is given at most this many marks of a class, unless it is the labels that grow.
MARKS_EACH = 5


class Size(NamedTuple):
    seconds: int  # Of each file.
    files: int
    classes: int
    labels: int  # In each file.


# What grows, and the two sizes. More audio and more files also hold more labels.
GROWTH = {
    "audio": (Size(360, 1, 5, 120), Size(3600, 1, 5, 1200)),
    "files": (Size(10, 50, 5, 5), Size(10, 500, 5, 5)),
    "classes": (Size(120, 1, 10, 30), Size(120, 1, 100, 300)),
    "labels": (Size(600, 1, 5, 200), Size(600, 1, 5, 2000)),
}
COMMANDS = {
    "detect": "detect {audio} --model {model} --output {output}/",
    "detect -": "detect - --model {model}",
    "view": "view {first} --model {model} --reference {labels} --output {output}.html",
    "report": "report {audio} --events {labels} --output {output}.html",
    "clips": "clips {audio} --events {labels} --output {output}",
    "find": "find {audio} --like {marks} --audio {audio}",
    "review": "review {audio} --events {labels} --output {output} --no-browser",
    "review --like": "review {audio} --like {marks} --audio {audio} --output {output} --no-browser",
    "evaluate": "evaluate --reference {labels} --model {model}",
    "evaluate --events": "evaluate --reference {labels} --events {labels}",
    "tune": "tune --reference {labels} --model {model} --output {output}",
    "ensemble": "ensemble {model} {model} --reference {labels} --output {output}",
    "train": (
        "train --labelled {varied} --marked all --output {output} --encoder none "
        "--set stages.detection.steps=40"
    ),
    "import": "import frame-mn {checkpoint} --output {output} --classes",
    "info": "info {model}",
}
# These commands take no more than one of that, or none.
CANNOT_GROW = {
    "detect": ["labels"],
    "detect -": ["files", "labels"],
    "view": ["files"],
    "import": ["audio", "files", "labels"],
    "info": ["audio", "files", "labels"],
}


def every_command(work: Path) -> None:
    print_headings("Command", *(f"Ten times the {grown}" for grown in GROWTH))
    for name in COMMANDS:
        print_row(f"`{name}`", *(compare(work, name, grown) for grown in GROWTH))


def compare(work: Path, name: str, grown: str) -> str:
    if grown in CANNOT_GROW.get(name, ()):
        return ""
    small, large = (_write_set(work, size, grown == "labels") for size in GROWTH[grown])
    before = _processor_seconds(COMMANDS[name], small)
    after = _processor_seconds(COMMANDS[name], large)
    return f"{after / before:.1f} ({after:.1f} s)"


def _processor_seconds(command: str, places: dict) -> float:
    with tempfile.TemporaryDirectory() as folder, places["first"].open("rb") as audio:
        words = [word.format(**places, output=Path(folder, "out")) for word in command.split()]
        if words[-1] == "--classes":
            words += places["classes"]
        source = subprocess.Popen("cat", stdin=audio, stdout=subprocess.PIPE)
        pipes = {"stdin": source.stdout, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with source, subprocess.Popen([*HARKEN, *words], **pipes) as process:
            for _ in process.stdout:
                if words[0] == "review":  # It has printed its address, and is ready.
                    process.terminate()
            _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, -signal.SIGTERM):
        raise SystemExit(f"failed: harken {' '.join(words)}")
    return usage.ru_utime + usage.ru_stime


def _write_set(work: Path, size: Size, all_are_marks: bool) -> dict:
    folder = work / "scaling" / "-".join(map(str, size))
    audio = folder / "audio"
    places = {
        "audio": audio,
        "first": audio / "0.wav",
        "model": folder / "model",
        "labels": folder / "audio.tsv",
        "marks": folder / "marks.tsv",
        "varied": folder / "varied.tsv",
        "checkpoint": folder / "checkpoint.pt",
        "classes": [f"c{index}" for index in range(size.classes)],
    }
    if places["marks"].exists():
        return places
    shutil.rmtree(folder, ignore_errors=True)
    audio.mkdir(parents=True)
    for index in range(size.files):
        os.link(inputs.recording(work, size.seconds), audio / f"{index}.wav")
    _write_model(places["model"], size.classes)
    _write_checkpoint(places["checkpoint"], size.classes)
    rows = list(_label_rows(size))
    marks = rows if all_are_marks else rows[: MARKS_EACH * size.classes]
    write_text(places["labels"], inputs.HEADER + "".join(rows))
    _write_varied_audio(folder / "varied", size)
    write_text(places["varied"], inputs.HEADER + "".join(rows))
    write_text(places["marks"], inputs.HEADER + "".join(marks))
    return places


def _label_rows(size: Size) -> Iterator[str]:
    """Events of a quarter of a second, evenly spread, with the classes in turn."""
    for file in range(size.files):
        for index, onset in enumerate(np.linspace(0.5, size.seconds - 1, size.labels)):
            yield f"{file}.wav\t{onset:.3f}\t{onset + 0.25:.3f}\tc{index % size.classes}\n"


def _write_varied_audio(folder: Path, size: Size) -> None:
    """Noise of changing loudness. `train` would leave the other files out, as they are copies."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    frames = size.seconds * TIMING.sample_rate // TIMING.frame
    for index in range(size.files):
        levels = 10 ** rng.uniform(-3, -1, (frames, 1))
        samples = levels * rng.standard_normal((frames, TIMING.frame), np.float32)
        soundfile.write(folder / f"{index}.wav", samples.ravel(), TIMING.sample_rate)


def _write_checkpoint(path: Path, classes: int) -> None:
    """The smallest published network, with seeded weights and a head for so many classes."""
    tensors = inputs.seeded.tensors(inputs.CONFORMANCE / "frame-mn10.layout.json")
    cut = {name: each[:classes] if "_head." in name else each for name, each in tensors.items()}
    torch.save({name: torch.tensor(each) for name, each in cut.items()}, path)


def _write_model(folder: Path, classes: int) -> None:
    folder.mkdir()
    graph = onnx.parser.parse_model(GRAPH)
    centres = np.linspace(-2, 1, classes, dtype=np.float32)
    graph.graph.initializer.append(onnx.numpy_helper.from_array(centres, "centres"))
    onnx.save(graph, folder / GRAPH_FILE)
    description = Description(
        classes=tuple(f"c{index}" for index in range(classes)),
        timing=TIMING,
        postprocessing=Postprocessing(default=Rule(method="hysteresis", length=0.12)),
    )
    description.write(folder / DESCRIPTION_FILE)
