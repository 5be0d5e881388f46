"""Timing a command in a process of its own, and printing the figures."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

HARKEN = [sys.executable, "-m", "harken"]

# Linux counts a parent's memory towards its child's peak, so an empty process starts it.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
kilobytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
open(sys.argv[1], "w").write(str(kilobytes))
sys.exit(status)
"""


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.megabytes:,.0f} MB"


def measure(*command: str | os.PathLike[str]) -> Measured:
    with tempfile.NamedTemporaryFile("r") as peak:
        launch = [sys.executable, "-S", "-c", _LAUNCHER, peak.name, *command]
        began = time.perf_counter()
        done = subprocess.run(launch, check=True, stdout=subprocess.PIPE, text=True)
        seconds = time.perf_counter() - began
        return Measured(seconds, int(peak.read()) / 1024, done.stdout)


@contextmanager
def on_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_headings(*headings: str) -> None:
    """Begin a table in Markdown."""
    print()
    print_row(*headings)
    print("|---" * len(headings) + "|")
