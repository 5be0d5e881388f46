"""The GPU benchmark stays in working order between the times that a GPU is at hand."""

import subprocess
import sys

import pytest
from support.places import ROOT

pytestmark = pytest.mark.slow


def test_it_runs_on_the_cpu_at_a_small_size():
    options = ["--small", "--recipe", "beats-crnn"]
    command = [sys.executable, "-m", "benchmarks.gpu", *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "| `beats-crnn` | 0e+00 |" in done.stdout  # On a CPU, resuming is exact.
    assert "0 checks failed" in done.stdout
