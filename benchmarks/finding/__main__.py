"""Measure `harken find`: python -m benchmarks.finding DATA [accuracy|review|speed] [--sets ...]

DATA holds birdsong/, field/, esc50/ and places/, as docs/finding.md describes.
"""

import argparse
import itertools
import logging
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.finding.correlation import correlate
from benchmarks.finding.person import Review
from benchmarks.finding.scores import score, score_finding
from benchmarks.finding.sets import LAYOUTS, Split, read_split, write_first_marks, write_wav
from benchmarks.measuring import HARKEN, measure, print_headings, print_row
from harken.audio import read_header, stream
from harken.search.examples import read_examples

DECISIONS = 50


def accuracy(split: Split, like: Path, scratch: Path, arguments: argparse.Namespace) -> list[str]:
    ours = score_finding(like, split.validation)
    paths = [recording.path for recording in split.validation]
    baseline = score(correlate(read_examples(like), paths), split.validation)
    figures = [ours.own_f1, baseline.best_f1, ours.average_precision, baseline.average_precision]
    return [f"{figure:.3f}" for figure in figures]


def review(split: Split, like: Path, scratch: Path, arguments: argparse.Namespace) -> list[str]:
    person = Review(like, split.labelled)
    orders = [person.in_own_order(DECISIONS)]
    orders += [person.at_random(DECISIONS, seed) for seed in range(arguments.draws)]
    ours, *random = (
        score_finding(person.save(marks, scratch / f"checked-{number}"), split.validation)
        for number, marks in enumerate(orders)
    )
    cells = []
    for name in ("own_f1", "average_precision"):
        drawn = [getattr(result, name) for result in random]
        cells.append(f"{getattr(ours, name):.3f}")
        cells.append(f"{np.mean(drawn):.3f} ({min(drawn):.3f} to {max(drawn):.3f})")
    return cells


def speed(split: Split, like: Path, scratch: Path, arguments: argparse.Namespace) -> list[str]:
    """The whole command, on one WAV file that repeats the validation audio."""
    rate = read_header(split.validation[0].path).rate
    blocks = [block for recording in split.validation for block in stream(recording.path, rate)]
    repeats = max(1, round(arguments.hours * 3600 * rate / sum(map(len, blocks))))
    long = write_wav(scratch / "long.wav", itertools.chain(*[blocks] * repeats), rate)
    command = [*HARKEN, "find", "--like", like, "--threads", "2", "--overwrite"]
    command += ["--output", scratch / "found.tsv"]
    measure(*command, split.validation[0].path)  # Numba compiles once.
    measured = measure(*command, long)
    seconds = read_header(long).seconds
    return [
        f"{seconds / 3600:.1f}",
        f"{seconds / measured.seconds:.0f}",
        f"{measured.megabytes:.0f}",
    ]


TABLES = {
    "accuracy": (accuracy, ["F1", "Correlation's best F1", "AP", "Correlation's AP"]),
    "review": (review, ["F1: review's order", "At random", "AP: review's order", "At random"]),
    "speed": (speed, ["Hours", "Times real time", "MB"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("table", nargs="?", choices=TABLES, default="accuracy")
    parser.add_argument(
        "--sets", nargs="+", choices=[*LAYOUTS, "everyday"], default=["birdsong", "cattle", "birds"]
    )
    parser.add_argument("--marks", type=int, default=5, help="for each class")
    parser.add_argument("--draws", type=int, default=3, help="of random decisions")
    parser.add_argument("--hours", type=float, default=10, help="of audio to time")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.WARNING)

    fill_row, headings = TABLES[arguments.table]
    print_headings("Set", *headings)
    for name in arguments.sets:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            split = read_split(name, arguments.data, scratch)
            like = write_first_marks(split.labelled, arguments.marks, scratch / "marks.tsv")
            print_row(name, *fill_row(split, like, scratch, arguments))


if __name__ == "__main__":
    main()
