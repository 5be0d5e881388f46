"""Timing a command in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

HARKEN = [sys.executable, "-m", "harken"]


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    output: str


# Linux counts a parent's memory towards its child's peak, so the command is started by a process that has none.
_LAUNCHER = (
    "import resource, subprocess, sys; status = subprocess.call(sys.argv[2:]);"
    "open(sys.argv[1], 'w').write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)); sys.exit(status)"
)


def measure(*command: str | os.PathLike[str]) -> Measured:
    with tempfile.NamedTemporaryFile("r") as peak:
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, peak.name, *command],
            check=True,
            stdout=subprocess.PIPE,
            text=True,
        )
        return Measured(time.perf_counter() - began, int(peak.read()) / 1024, done.stdout)
