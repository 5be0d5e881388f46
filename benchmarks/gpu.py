"""Check and time the published systems on a GPU, with no download and no data.

    python -m benchmarks.gpu [SECTION ...] [--recipe NAME]

It prints the tables of docs/gpu.md, and fails if a check does. It needs the `dev` extra, and 10 GB
in the temporary folder. `--small` tries it without a GPU: on the CPU, with narrow networks.
"""

import argparse
import logging
import sys
import tempfile
import time
from pathlib import Path

import torch

if not __package__:  # Run as a file.
    sys.path[0] = str(Path(__file__).parents[1])

from benchmarks.gpu_checks import batches, detection, fixtures, runs, steps
from benchmarks.gpu_checks.bench import RECIPES, Bench

SECTIONS = {
    "fixtures": fixtures.check,
    "runs": runs.check,
    "detection": detection.measure,
    "steps": steps.measure,
    "batches": batches.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all if none")
    parser.add_argument("--recipe", action="append", choices=RECIPES, help="train only these")
    parser.add_argument("--small", action="store_true", help="on the CPU, with narrow networks")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"there is no section {min(unknown)!r}")
    if not arguments.small and not torch.cuda.is_available():
        sys.exit("torch finds no GPU. To try the benchmark on the CPU, pass --small.")

    logging.getLogger("harken").setLevel(logging.ERROR)  # The made-up data draws warnings.
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(Path(work), arguments.small, arguments.recipe or RECIPES)
        print(bench.machine)
        for section in arguments.sections or SECTIONS:
            SECTIONS[section](bench)
    print(f"\n{bench.failures} checks failed, in {time.perf_counter() - began:.0f} s.")
    sys.exit(bool(bench.failures))


if __name__ == "__main__":
    main()
