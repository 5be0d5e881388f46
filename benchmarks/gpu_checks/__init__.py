"""The sections of `benchmarks.gpu`."""

import sys
from pathlib import Path

# The tests' seeded checkpoints and made-up data serve here too.
_TESTS = Path(__file__).parents[2] / "tests"
sys.path += [str(_TESTS), str(_TESTS / "conformance")]
