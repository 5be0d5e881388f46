"""harken's metrics beside sed_scores_eval, which gets an environment of its own.

    python -m benchmarks.speed.metrics DESED_DIR WORK_DIR

DESED_DIR holds `validation.tsv`, `validation_durations.tsv` and `student_scores.npz`, a system's
scores in 156 frames. They are stretched to MAT-SED's 1,000 frames and jittered, so that no two are
equal. Each figure comes from a process of its own. The first table is of whole processes that read
the same score files, and the second of scores in memory.
"""

import argparse
import csv
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.measuring import HARKEN, measure, on_one_core, print_headings, print_row

PEER_PACKAGES = ["sed-scores-eval==0.0.4", "numpy>=2,<2.4", "pandas<3", "setuptools<81"]
PEER_SCENARIOS = {
    "psds1": {"dtc_threshold": 0.7, "gtc_threshold": 0.7, "cttc_threshold": None, "alpha_ct": 0},
    "psds2": {"dtc_threshold": 0.1, "gtc_threshold": 0.1, "cttc_threshold": 0.3, "alpha_ct": 0.5},
}
CLIP_SECONDS = 10
FRAMES = 1000
TIMES = np.arange(FRAMES + 1) * CLIP_SECONDS / FRAMES
# The stored scores are whole numbers from 0 to this. Jitter stays within less than one step.
STORED_SCALE = 200
JITTER = 0.004

# Each clip's onsets, offsets and classes.
Events = dict[str, list[tuple[float, float, str]]]


class Corpus(NamedTuple):
    events: Events
    durations: dict[str, float]
    classes: list[str]
    # Each clip's name and its (frames, classes) scores.
    scores: Iterator[tuple[str, Any]]


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_reference(folder: Path) -> tuple[Events, dict[str, float]]:
    durations = {
        Path(row["filename"]).stem: float(row["duration"])
        for row in read_rows(folder / "validation_durations.tsv")
    }
    events: Events = {clip: [] for clip in durations}
    for row in read_rows(folder / "validation.tsv"):
        if row["event_label"]:
            event = (float(row["onset"]), float(row["offset"]), row["event_label"])
            events[Path(row["filename"]).stem].append(event)
    return events, durations


def desed(folder: Path, copies: int = 1) -> Corpus:
    stored = np.load(folder / "student_scores.npz")
    clips = stored["ids"].tolist()
    values = stored["scores"]  # (clips, frames, classes)
    stretched = values[:, np.arange(FRAMES) * values.shape[1] // FRAMES]
    frames = dict(zip(clips, stretched, strict=True))
    events, durations = read_reference(folder)

    originals = {clip + "+" * copy: clip for copy in range(copies) for clip in clips}
    rng = np.random.default_rng(0)

    def jittered(clip: str) -> Any:
        return frames[clip] / STORED_SCALE + rng.uniform(-JITTER, JITTER, frames[clip].shape)

    return Corpus(
        events={name: events[clip] for name, clip in originals.items()},
        durations={name: durations[clip] for name, clip in originals.items()},
        classes=stored["classes"].tolist(),
        scores=((name, jittered(clip)) for name, clip in originals.items()),
    )


def many_classes(clips: int = 2000, count: int = 447) -> Corpus:
    """AudioSet's shape: 25 frames a second of noise, raised where a clip's eight events are."""
    rng = np.random.default_rng(0)
    classes = [f"class {index}" for index in range(count)]
    events: Events = {}
    scores = {}
    for clip in map(str, range(clips)):
        scores[clip] = rng.uniform(0, 0.3, (count, 25 * CLIP_SECONDS)).T
        events[clip] = []
        for column in rng.choice(count, 8, replace=False):
            first = rng.integers(200)
            stop = first + rng.integers(5, 50)
            scores[clip][first:stop, column] += rng.uniform(0.1, 0.7)
            events[clip].append((first / 25, stop / 25, classes[column]))
    return Corpus(events, dict.fromkeys(events, CLIP_SECONDS), classes, iter(scores.items()))


def time_harken(corpus: Corpus, metric: str) -> tuple[float | None, float]:
    """The figure, and the seconds that it took."""
    import harken  # The peer's environment does not have it.

    reference = {
        clip: [harken.Event(label, onset, offset) for onset, offset, label in events]
        for clip, events in corpus.events.items()
    }
    scores = {}
    for clip, values in corpus.scores:
        times = np.linspace(0, CLIP_SECONDS, len(values) + 1)
        scores[clip] = harken.Scores(values, times, tuple(corpus.classes))
    options = {"durations": corpus.durations, "metrics": [metric], "threads": 1}
    # One clip goes first, so that loading the compiled code is not timed.
    first = next(clip for clip in reference if reference[clip])
    harken.evaluate({first: reference[first]}, scores={first: scores[first]}, **options)

    began = time.perf_counter()
    result = harken.evaluate(reference, scores=scores, intervals=False, **options)
    return result.figures[metric], time.perf_counter() - began


def time_peer(corpus: Corpus, metric: str) -> tuple[float | None, float]:
    from sed_scores_eval import intersection_based
    from sed_scores_eval.base_modules.scores import create_score_dataframe

    scores = {
        clip: create_score_dataframe(values, TIMES, corpus.classes)
        for clip, values in corpus.scores
    }
    options = peer_options(metric)
    began = time.perf_counter()
    value = intersection_based.psds(scores, corpus.events, corpus.durations, **options)[0]
    return value, time.perf_counter() - began


def peer_from_files(folder: Path, scores: Path) -> tuple[float, float]:
    """PSDS1, and the seconds that it took after reading."""
    from sed_scores_eval import intersection_based, io

    events, durations = read_reference(folder)
    frames = {clip: io.read_sed_scores(scores / f"{clip}.tsv") for clip in durations}
    began = time.perf_counter()
    value = intersection_based.psds(frames, events, durations, **peer_options("psds1"))[0]
    return value, time.perf_counter() - began


def peer_options(metric: str) -> dict[str, Any]:
    return PEER_SCENARIOS[metric] | {"alpha_st": 1.0, "max_efpr": 100.0}


def peer_python(environment: Path) -> Path:
    python = environment / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
    return python


def write_score_files(corpus: Corpus, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    header = "\t".join(["onset", "offset", *corpus.classes])
    formats = ["%g", "%g", *["%.17g"] * len(corpus.classes)]
    for clip, values in corpus.scores:
        table = np.column_stack([TIMES[:-1], TIMES[1:], values])
        np.savetxt(folder / f"{clip}.tsv", table, formats, "\t", header=header, comments="")


def compare_from_files(folder: Path, work: Path) -> None:
    scores = work / "scores"
    if not scores.exists():
        write_score_files(desed(folder), work / "draft")
        (work / "draft").rename(scores)
    command = [*HARKEN, "evaluate", "--json", "--scores", scores]
    command += ["--reference", folder / "validation.tsv"]
    command += ["--durations", folder / "validation_durations.tsv"]
    measure(*command)  # Numba compiles on first use.
    peer = measure(*case_command(folder, work, "sed_scores_eval", "psds1", "files"))
    value, computing = json.loads(peer.output)

    print_headings("Work", "PSDS1", "Whole process", "Times as fast")
    print_row("sed_scores_eval, PSDS1 alone", f"{value:.12f}", peer, "")
    print_row("The same without starting and reading", "", f"{computing:.3g} s", "")
    runs = {"all cores": measure(*command)}
    with on_one_core():
        runs["one core"] = measure(*command)
    for cores, run in runs.items():
        value = json.loads(run.output)["psds1"]
        ratio = peer.seconds / run.seconds
        print_row(f"`harken evaluate`, every metric, {cores}", f"{value:.12f}", run, f"{ratio:.1f}")


def compare_in_memory(folder: Path, work: Path) -> None:
    cases = [("harken", metric, "desed") for metric in PEER_SCENARIOS]
    cases += [("harken", metric, "desed-10x") for metric in PEER_SCENARIOS]
    cases.append(("harken", "psds2", "447-classes"))
    cases += [("sed_scores_eval", metric, "desed") for metric in PEER_SCENARIOS]

    print_headings("Tool", "Metric", "Input", "Value", "Seconds", "Peak MB")
    for case in cases:
        run = measure(*case_command(folder, work, *case))
        value, seconds = json.loads(run.output)
        print_row(*case, f"{value:.12f}", f"{seconds:.2f}", f"{run.megabytes:.0f}")


def case_command(folder: Path, work: Path, tool: str, metric: str, name: str) -> list[Any]:
    python = sys.executable if tool == "harken" else peer_python(work / "peer")
    return [python, "-m", __spec__.name, folder, work, "--case", tool, metric, name]


def run_case(folder: Path, work: Path, tool: str, metric: str, name: str) -> tuple[Any, float]:
    if name == "files":
        return peer_from_files(folder, work / "scores")
    if name == "447-classes":
        corpus = many_classes()
    else:
        corpus = desed(folder, copies=10 if name == "desed-10x" else 1)
    return (time_harken if tool == "harken" else time_peer)(corpus, metric)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("desed", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--quick", action="store_true", help="only the first table")
    parser.add_argument("--case", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.case:
        print(json.dumps(run_case(arguments.desed, arguments.work, *arguments.case)))
        return
    compare_from_files(arguments.desed, arguments.work)
    if not arguments.quick:
        compare_in_memory(arguments.desed, arguments.work)


if __name__ == "__main__":
    main()
