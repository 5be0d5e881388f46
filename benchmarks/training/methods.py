"""The papers' methods, with and without each, on the sets that have real unlabelled audio."""

import contextlib
import json
import logging
import shutil
import time
from pathlib import Path
from typing import NamedTuple

import filelock
import numpy as np

from benchmarks.measuring import print_headings, print_row
from benchmarks.training.sets import cross_validated, find_set
from harken.api.training import TrainOptions, resolve_recipe
from harken.files import write_text
from harken.training.launch import launch
from harken.training.record import RunRecord
from harken.training.run import fit

RECIPES = Path(__file__).parent / "recipes"
SETS = ("birds", "lungs")
SEEDS = 3

_OBJECTIVE = "stages.detection.objective"


class Method(NamedTuple):
    recipe: str
    changes: dict


METHODS = {
    "supervised": Method(
        "teacher.toml", {f"{_OBJECTIVE}.kind": "supervised", "stages.detection.batch.unlabelled": 0}
    ),
    "mean-teacher": Method("teacher.toml", {}),
    "confident-teacher": Method(
        "teacher.toml",
        {f"{_OBJECTIVE}.kind": "confident-mean-teacher", f"{_OBJECTIVE}.consistency": 0.5},
    ),
    "no-reconstruction": Method("mat-sed.toml", {"stages.reconstruction.steps": 0}),
    "reconstruction": Method("mat-sed.toml", {}),
    "concatenation": Method("crnn.toml", {"network.exchanges": 0}),
    "exchanges": Method("crnn.toml", {}),
}


def run(
    sets: list[str] | None, methods: list[str] | None, data: Path, work: Path, threads: int
) -> None:
    logging.disable(logging.WARNING)
    sets = sets or list(SETS)
    methods = methods or list(METHODS)
    # Seed by seed, so that an unfinished set of runs already compares everything.
    for seed in range(SEEDS):
        for method in methods:
            for name in sets:
                path = work / f"{name}-{method}-{seed}.json"
                lock = filelock.FileLock(path.with_suffix(".lock"), blocking=False)
                with contextlib.suppress(filelock.Timeout), lock:
                    if not path.exists():
                        result = _run_one(name, method, seed, data, work, threads)
                        write_text(path, json.dumps(result) + "\n")
    _print_table(sets, methods, work)


def _run_one(name: str, method: str, seed: int, data: Path, work: Path, threads: int) -> dict:
    began = time.process_time()
    chosen = find_set(name, data, work)
    options = TrainOptions(
        recipe=RECIPES / METHODS[method].recipe,
        labelled=chosen.labelled,
        unlabelled=chosen.unlabelled,
        validation=chosen.validation,
        marked="all",
        seed=seed,
    )
    recipe = resolve_recipe(options, METHODS[method].changes | {"data.cache": work / "cache"})
    record = work / f"{name}-{method}-{seed}"
    fitted = fit(launch(threads=threads), recipe, RunRecord(record))
    (validation,) = fitted.sets.validation
    scores = validation.unfiltered_scores(fitted.detector())
    result = cross_validated(validation.reference, scores, chosen.collar)
    shutil.rmtree(record)
    return result | {"processor_seconds": round(time.process_time() - began)}


def _print_table(sets: list[str], methods: list[str], work: Path) -> None:
    figures = {"event_f1": "event F1", "psds1": "PSDS1"}
    print_headings("Method", *(f"{name}, {title}" for name in sets for title in figures.values()))
    for method in methods:
        cells = []
        for name in sets:
            runs = [json.loads(path.read_text()) for path in work.glob(f"{name}-{method}-?.json")]
            cells += [_spread([run[figure] for run in runs]) for figure in figures]
        print_row(f"`{method}`", *cells)


def _spread(values: list[float]) -> str:
    if len(values) < SEEDS:
        return ", ".join(f"{value:.3f}" for value in values)
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"
