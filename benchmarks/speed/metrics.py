"""harken's metrics beside sed_scores_eval, which gets an environment of its own.

    python benchmarks/metrics.py DESED_DIR WORK_DIR

DESED_DIR holds `validation.tsv`, `validation_durations.tsv` and `student_scores.npz`, a system's scores in
156 frames. They are stretched to MAT-SED's 1,000 frames and jittered, so that no two are equal.
"""

import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from measuring import HARKEN, measure

ORACLE_PACKAGES = ["sed-scores-eval==0.0.4", "numpy>=2,<2.4", "pandas<3", "setuptools<81"]
SCENARIOS = {"psds1": (0.7, 0.7, None, 0.0), "psds2": (0.1, 0.1, 0.3, 0.5)}
TIMES = np.arange(1001) / 100


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def desed(folder, copies=1):
    """Events, durations, classes, and a stream of each clip's scores."""
    stored, rng = np.load(folder / "student_scores.npz"), np.random.default_rng(0)
    frames, ids = stored["scores"][:, np.arange(1000) * 156 // 1000], stored["ids"].tolist()
    events = {clip: [] for clip in ids}
    for row in rows(folder / "validation.tsv"):
        if row["event_label"]:
            events[row["filename"][:-4]].append(
                (float(row["onset"]), float(row["offset"]), row["event_label"])
            )
    seconds = {
        row["filename"][:-4]: float(row["duration"])
        for row in rows(folder / "validation_durations.tsv")
    }
    names = [
        (f"{clip}{'+' * copy}", clip, own)
        for copy in range(copies)
        for clip, own in zip(ids, frames, strict=True)
    ]
    scores = ((name, own / 200 + rng.uniform(-0.004, 0.004, own.shape)) for name, _, own in names)
    return (
        {name: events[clip] for name, clip, _ in names},
        {name: seconds[clip] for name, clip, _ in names},
        stored["classes"].tolist(),
        scores,
    )


def many_classes(clips=2000, count=447):
    """AudioSet's shape: 250 frames of noise in every class, raised where a clip's eight events are."""
    rng, classes = np.random.default_rng(0), [f"class {index}" for index in range(count)]
    events, scores = {}, {}
    for clip in map(str, range(clips)):
        scores[clip], events[clip] = rng.uniform(0, 0.3, (count, 250)).T, []
        for column in rng.choice(count, 8, replace=False):
            first, length = rng.integers(200), rng.integers(5, 50)
            scores[clip][first : first + length, column] += rng.uniform(0.1, 0.7)
            events[clip].append((first / 25, (first + length) / 25, classes[column]))
    return events, dict.fromkeys(events, 10.0), classes, scores.items()


def ours(folder, metric, size):
    import harken

    events, durations, classes, stream = (
        many_classes() if size == "wide" else desed(folder, int(size))
    )
    reference = {
        clip: [harken.Event(label, *span) for *span, label in found]
        for clip, found in events.items()
    }
    scores = {
        clip: harken.Scores(values, np.linspace(0, 10, len(values) + 1), tuple(classes))
        for clip, values in stream
    }
    # Once on one clip first, so that loading the compiled code is not timed.
    first = next(clip for clip in reference if reference[clip])
    harken.evaluate(
        {first: reference[first]},
        scores={first: scores[first]},
        durations=durations,
        metrics=[metric],
    )
    began = time.perf_counter()
    result = harken.evaluate(
        reference, scores=scores, durations=durations, metrics=[metric], intervals=False, threads=1
    )
    return result.figures[metric], time.perf_counter() - began


def theirs(folder, metric, size):
    from sed_scores_eval import intersection_based
    from sed_scores_eval.base_modules.scores import create_score_dataframe

    events, durations, classes, stream = desed(folder)
    scores = {clip: create_score_dataframe(values, TIMES, classes) for clip, values in stream}
    options = dict(
        zip(
            ("dtc_threshold", "gtc_threshold", "cttc_threshold", "alpha_ct"),
            SCENARIOS[metric],
            strict=True,
        )
    )
    began = time.perf_counter()
    value = intersection_based.psds(
        scores, events, durations, alpha_st=1.0, max_efpr=100.0, **options
    )[0]
    return value, time.perf_counter() - began


def main(folder, work):
    oracle = work / "oracle/bin/python"
    if not oracle.exists():
        subprocess.run([sys.executable, "-m", "venv", work / "oracle"], check=True)
        subprocess.run([oracle, "-m", "pip", "install", "--quiet", *ORACLE_PACKAGES], check=True)
    if not (work / "scores").exists():
        (work / "scores").mkdir()
        _, _, classes, stream = desed(folder)
        for clip, values in stream:
            table, header = (
                np.column_stack([TIMES[:-1], TIMES[1:], values]),
                "\t".join(["onset", "offset", *classes]),
            )
            np.savetxt(
                work / f"scores/{clip}.tsv",
                table,
                ["%g"] * 2 + ["%.17g"] * 10,
                "\t",
                header=header,
                comments="",
            )
    tables = [
        "--reference",
        folder / "validation.tsv",
        "--durations",
        folder / "validation_durations.tsv",
    ]
    command = [*HARKEN, "evaluate", *tables, "--scores", work / "scores", "--json"]
    measure(*command)  # Numba compiles on first use.

    print("| Work | Value | Seconds | Peak MB |\n|---|---|---|---|")
    cases = [(oracle, "theirs", metric, "1") for metric in SCENARIOS]
    cases += [
        (sys.executable, "ours", metric, size) for size in ("1", "10") for metric in SCENARIOS
    ]
    for python, *case in [*cases, (sys.executable, "ours", "psds2", "wide")]:
        run = measure(python, __file__, folder, *case)
        value, seconds = json.loads(run.output)
        print(
            f"| {' '.join(case)} | {value:.12f} | {seconds:.2f} | {run.megabytes:.0f} |", flush=True
        )
    run = measure(*command)
    print(
        f"| harken evaluate | {json.loads(run.output)['psds1']:.12f} | {run.seconds:.2f} | {run.megabytes:.0f} |"
    )


if __name__ == "__main__":
    if len(sys.argv) == 5:
        print(
            json.dumps(
                {"ours": ours, "theirs": theirs}[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
            )
        )
    elif len(sys.argv) == 3:
        main(Path(sys.argv[1]), Path(sys.argv[2]))
    else:
        sys.exit(__doc__)
