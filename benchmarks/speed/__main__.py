"""Time every feature through the command line and through Python, and the published computation beside it.

    python benchmarks/speed.py WORK [SECTION ...]

It prints the tables of docs/performance.md. WORK keeps the inputs, about 5 GB. The sections are published, steps,
detection, evaluation and training, and with none named they all run. `prepare` only makes the inputs.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import speed_inputs as inputs
from measuring import HARKEN, Measured, measure

import harken

DISCARD = ("--output", "/dev/null")
FULL_SIZE = {
    "beats-crnn": "BEATs-CRNN",
    "audioset": "`audioset`",
    "audioset-small": "`audioset-small`",
}


def call(function: str, *arguments) -> Measured:
    """The seconds are the call's own, and the memory is its process's."""
    run = measure(
        sys.executable, Path(__file__).with_name("speed_calls.py"), function, *map(str, arguments)
    )
    return run._replace(seconds=float(run.output.split()[-1]))


def shown(run: Measured | None) -> str:
    return f"{run.seconds:.3g} s, {run.megabytes:,.0f} MB" if run else ""


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*headings: str) -> None:
    print()
    row(*headings)
    print("|---" * len(headings) + "|")


def beside(name: str, baseline: Measured, ours: Measured) -> None:
    row(name, shown(baseline), shown(ours), f"{baseline.seconds / ours.seconds:.1f}")


def prepare(work: Path) -> None:
    if not (work / "baseline/hear21passt").exists():
        install = [
            "pip",
            "install",
            "--quiet",
            "--no-deps",
            "--target",
            work / "baseline",
            "hear21passt==0.0.26",
        ]
        subprocess.run([sys.executable, "-m", *install], check=True)
    for name in ("mat-sed", *FULL_SIZE):
        inputs.model(work, name, "int8")


def published(work: Path) -> None:
    table("For each 10 s of audio", "Baseline", "harken", "Times as fast")
    baseline = call("baseline.detection", "mat-sed")
    for precision, repeats in (("int8", 3), ("float32", 1)):
        beside(
            f"MAT-SED, 17 local windows, {precision}",
            baseline,
            call("clip", inputs.model(work, "mat-sed", precision), repeats),
        )
    model = inputs.model(work, "mat-sed", "int8")
    fast = measure(
        *HARKEN, "detect", inputs.recording(work, 600), "--model", model, "--fast", *DISCARD
    )
    beside(
        "MAT-SED, int8, `--fast`: the whole process on ten minutes",
        baseline,
        fast._replace(seconds=fast.seconds / 60),
    )
    for name, title in FULL_SIZE.items():
        precision = "float32" if name == "audioset-small" else "int8"
        beside(
            f"{title}, {precision}",
            call("baseline.detection", name),
            call("clip", inputs.model(work, name, precision), 6),
        )


def steps(work: Path) -> None:
    table("For each clip of a full-size MAT-SED's training", "Baseline", "harken", "Times as fast")
    for stage in ("reconstruction", "heads"):
        ours = call("speed_training.stage", "mat-sed", stage, 2, "auto", "cached")
        beside(f"`{stage}`, cached", call("baseline.training", stage, 2), ours)
    ours = call("speed_training.stage", "mat-sed", "end-to-end", 2, "auto")
    beside("`end-to-end`", call("baseline.training", "end-to-end", 2), ours)


def detection(work: Path) -> None:
    def both(
        name: str, audio_seconds: float, command: Measured, python: Measured | None = None
    ) -> None:
        row(
            name,
            shown(command),
            f"{audio_seconds / command.seconds:.0f}" if audio_seconds else "",
            shown(python),
        )

    def median_start(*arguments: str) -> Measured:
        return statistics.median_low(measure(*HARKEN, *arguments) for _ in range(5))

    table("Work", "Command line", "Times real time", "Python")
    both("`harken --help`", 0, median_start("--help"))
    both("The example", 0, median_start("detect", "--example"), call("detect", harken.EXAMPLE))
    for name, seconds in (("Six minutes", 360), ("One hour", 3600), ("10,000 s", 10_000)):
        audio = inputs.recording(work, seconds)
        python = call("detect", audio) if seconds <= 3600 else None
        both(name, seconds, measure(*HARKEN, "detect", audio, *DISCARD), python)
    for files in (100, 1000):
        folder = inputs.labelled_folder(work, files)
        both(
            f"{files:,} files of 10 s",
            10 * files,
            measure(*HARKEN, "detect", folder, *DISCARD),
            call("folder", folder),
        )
    for seconds in (60, 600):
        audio = inputs.recording(work, seconds)
        piped = measure("sh", "-c", 'cat "$0" | "$@"', audio, *HARKEN, "detect", "-")
        both(f"A stream of {seconds} s", seconds, piped, call("live", audio))
    for seconds in (360, 3600):
        audio = inputs.recording(work, seconds)
        page = measure(*HARKEN, "view", audio, "--output", work / "page.html", "--overwrite")
        both(f"The timeline of {seconds:,} s", seconds, page, call("view", audio))
    for name, precision, shorter in (("audioset", "int8", 30), ("audioset-small", "float32", 360)):
        model = inputs.model(work, name, precision)
        for seconds in (shorter, 10 * shorter):
            audio = inputs.recording(work, seconds)
            both(
                f"`{name}`, {seconds:,} s",
                seconds,
                measure(*HARKEN, "detect", audio, "--model", model, *DISCARD),
            )


def evaluation(work: Path) -> None:
    table("Work", "Command line", "Python")
    measure(*HARKEN, "evaluate", *inputs.score_files(work, 400, 10))  # Numba compiles on first use.
    for size in ((400, 10), (4000, 10), (400, 100)):
        command = measure(*HARKEN, "evaluate", *inputs.score_files(work, *size))
        row(
            "Every metric, {:,} clips, {} classes".format(*size),
            shown(command),
            shown(call("evaluate", *size)),
        )
    for rows in (20_000, 200_000):
        labels = inputs.label_table(work, rows)
        command = measure(*HARKEN, "evaluate", "--reference", labels, "--events", labels)
        row(
            f"Reading {rows:,} labels; on the command line twice, and scoring them",
            shown(command),
            shown(call("labels", labels)),
        )
    for files in (20, 200):
        reference = inputs.labelled_folder(work, files).with_suffix(".tsv")
        with tempfile.TemporaryDirectory() as output:
            command = measure(
                *HARKEN, "tune", "--model", "everyday", "--reference", reference, "--output", output
            )
        row(
            f"Tuning `everyday` on {files:,} files",
            shown(command),
            shown(call("tune", reference) if files == 20 else None),
        )


def training(work: Path) -> None:
    table("For each clip of a step", "Without caching")
    stages = [("mat-sed-small", stage, 8) for stage in ("reconstruction", "heads", "end-to-end")]
    for recipe, stage, clips in [
        *stages,
        ("crnn-small", "detection", 8),
        ("beats-crnn", "detection", 2),
    ]:
        row(
            f"`{recipe}`, `{stage}`",
            shown(call("speed_training.stage", recipe, stage, clips, "auto")),
        )


if __name__ == "__main__":
    sections = {each.__name__: each for each in (published, steps, detection, evaluation, training)}
    if len(sys.argv) < 2 or set(sys.argv[2:]) - {*sections, "prepare"}:
        sys.exit(__doc__)
    folder = Path(sys.argv[1]).absolute()
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [os.environ.get("PYTHONPATH"), str(folder / "baseline")])
    )
    prepare(folder)
    for section in sys.argv[2:] or sections:
        if section != "prepare":
            sections[section](folder)
