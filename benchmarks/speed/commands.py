"""Each command and its Python function, on small and large inputs."""

import os
import statistics
import tempfile
from pathlib import Path

import harken
from benchmarks.measuring import HARKEN, Measured, measure, print_headings, print_row
from benchmarks.speed import inputs
from benchmarks.speed.calls import measure_call

DISCARD = ("--output", os.devnull)


def detection(work: Path) -> None:
    print_headings("Work", "Command line", "Times real time", "Python")
    print_row("`harken --help`", _median_of_five("--help"), "", "")
    example = measure_call("calls.detect", harken.EXAMPLE)
    print_row("The example", _median_of_five("detect", "--example"), "", example)

    for name, seconds in (("Six minutes", 360), ("One hour", 3600)):
        audio = inputs.recording(work, seconds)
        command = measure(*HARKEN, "detect", audio, *DISCARD)
        _print_speed(name, seconds, command, measure_call("calls.detect", audio))
    hour = inputs.recording(work, 3600)
    small = measure(*HARKEN, "detect", hour, "--model", "everyday-small", *DISCARD)
    python = measure_call("calls.detect", hour, "everyday-small")
    _print_speed("One hour, `everyday-small`", 3600, small, python)

    for files in (100, 1000):
        folder = inputs.labelled_folder(work, files)
        command = measure(*HARKEN, "detect", folder, *DISCARD)
        python = measure_call("calls.folder", folder)
        _print_speed(f"{files:,} files of 10 s", 10 * files, command, python)
    for seconds in (360, 3600):
        audio = inputs.recording(work, seconds)
        page = measure(*HARKEN, "view", audio, "--output", work / "page.html", "--overwrite")
        python = measure_call("calls.view", audio)
        _print_speed(f"The timeline of {seconds:,} s", seconds, page, python)
    for seconds in (360, 3600):
        audio = inputs.recording(work, seconds)
        with tempfile.TemporaryDirectory() as output:
            clips = measure(*HARKEN, "clips", audio, "--output", output)
        python = measure_call("calls.clips", audio)
        _print_speed(f"The clips of {seconds:,} s", seconds, clips, python)


def evaluation(work: Path) -> None:
    print_headings("Work", "Command line", "Python")
    measure(*HARKEN, "evaluate", *inputs.score_files(work, 400, 10))  # Numba compiles on first use.
    for clips, classes in ((400, 10), (4000, 10), (400, 100)):
        command = measure(*HARKEN, "evaluate", *inputs.score_files(work, clips, classes))
        python = measure_call("calls.evaluate", clips, classes)
        print_row(f"Every metric, {clips:,} clips, {classes} classes", command, python)
    for rows in (20_000, 200_000):
        labels = inputs.label_table(work, rows)
        command = measure(*HARKEN, "evaluate", "--reference", labels, "--events", labels)
        name = f"Reading {rows:,} labels; on the command line twice, and scoring them"
        print_row(name, command, measure_call("calls.labels", labels))
    for files in (20, 200):
        reference = inputs.labelled_folder(work, files).with_suffix(".tsv")
        with tempfile.TemporaryDirectory() as output:
            options = ["--model", "everyday", "--reference", reference, "--output", output]
            command = measure(*HARKEN, "tune", *options)
        python = measure_call("calls.tune", reference)
        print_row(f"Tuning `everyday` on {files:,} files", command, python)


def training_steps(work: Path) -> None:
    print_headings("For each clip of a step", "Without caching")
    for recipe, stage, clips in (
        ("mat-sed-small", "reconstruction", 8),
        ("mat-sed-small", "heads", 8),
        ("mat-sed-small", "end-to-end", 8),
        ("crnn-small", "detection", 8),
        ("beats-crnn", "detection", 2),
    ):
        print_row(f"`{recipe}`, `{stage}`", measure_call("training.stage", recipe, stage, clips))


def _median_of_five(*arguments: str) -> Measured:
    return statistics.median_low(measure(*HARKEN, *arguments) for _ in range(5))


def _print_speed(name: str, audio_seconds: float, command: Measured, python: Measured) -> None:
    print_row(name, command, f"{audio_seconds / command.seconds:,.0f}", python)
