"""The papers' methods, with and without each, on the sets that have real unlabelled audio."""

import contextlib
import json
import logging
import time
from pathlib import Path
from typing import NamedTuple

import filelock
import numpy as np

from benchmarks.measuring import print_headings, print_row
from benchmarks.training.sets import cross_validated, find_set
from harken.api.training import TrainOptions, resolve_recipe
from harken.files import write_text
from harken.model.folder import DESCRIPTION_FILE, WEIGHTS_FILE
from harken.model.weights import write_weights
from harken.training.launch import launch
from harken.training.recipe.settings import Recipe
from harken.training.record import RunRecord
from harken.training.run import fit

RECIPES = Path(__file__).parent / "recipes"
SETS = ("birds", "lungs")
SEEDS = 3

# The CNN fits itself to a set. For the other networks, these frames and windows suit each set's
# sounds, and two frames make a masked block.
_FRAMES = {"birds": 0.02, "lungs": 0.04}
_FRAMES_PER_WINDOW = 100
_FRAMES_OF_OVERLAP = 20
_FRAMES_PER_BLOCK = 2

_OBJECTIVE = "stages.detection.objective"


class Method(NamedTuple):
    recipe: str | Path
    changes: dict
    # The method whose trained network it starts from.
    after: str | None = None


METHODS = {
    "quick": Method("quick", {"encoder.weights": "none"}),
    "supervised": Method(
        RECIPES / "taught.toml",
        {f"{_OBJECTIVE}.kind": "supervised", "stages.detection.batch.unlabelled": 0},
        after="quick",
    ),
    "mean-teacher": Method(RECIPES / "taught.toml", {}, after="quick"),
    "confident-teacher": Method(
        RECIPES / "taught.toml",
        {
            f"{_OBJECTIVE}.kind": "confident-mean-teacher",
            f"{_OBJECTIVE}.clip_threshold": 0.3,
            f"{_OBJECTIVE}.frame_threshold": 0.4,
        },
        after="quick",
    ),
    "no-reconstruction": Method(RECIPES / "mat-sed.toml", {"stages.reconstruction.steps": 0}),
    "reconstruction": Method(RECIPES / "mat-sed.toml", {}),
    "concatenation": Method(RECIPES / "crnn.toml", {"network.exchanges": 0}),
    "exchanges": Method(RECIPES / "crnn.toml", {}),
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
                with contextlib.suppress(filelock.Timeout):
                    _finish(name, method, seed, data, work, threads)
    _print_table(sets, methods, work)


def _finish(name: str, method: str, seed: int, data: Path, work: Path, threads: int) -> Path:
    """The folder of a finished run. It times out at once if another process has it in hand."""
    folder = work / f"{name}-{method}-{seed}"
    path = folder.with_suffix(".json")
    with filelock.FileLock(path.with_suffix(".lock"), blocking=False):
        if path.exists():
            return folder
        changes = METHODS[method].changes | _timing(name, method) | {"data.cache": work / "cache"}
        if after := METHODS[method].after:
            changes["start_from"] = _finish(name, after, seed, data, work, threads)
        chosen = find_set(name, data, work)
        options = TrainOptions(
            recipe=METHODS[method].recipe,
            labelled=chosen.labelled,
            unlabelled=chosen.unlabelled,
            validation=chosen.validation,
            marked="all",
            seed=seed,
        )
        result = _train(resolve_recipe(options, changes), folder, chosen.collar, threads)
        write_text(path, json.dumps(result) + "\n")
    return folder


def _timing(name: str, method: str) -> dict:
    if "quick" in (method, METHODS[method].after):
        return {}
    frame = _FRAMES[name]
    changes = {
        "network.frame": frame,
        "network.window": _FRAMES_PER_WINDOW * frame,
        "network.overlap": _FRAMES_OF_OVERLAP * frame,
    }
    if method == "reconstruction":
        changes["stages.reconstruction.objective.block"] = _FRAMES_PER_BLOCK * frame
    return changes


def _train(recipe: Recipe, folder: Path, collar: float, threads: int) -> dict:
    """Leave the weights in the folder, and return the figures."""
    began = time.process_time()
    fitted = fit(launch(threads=threads), recipe, RunRecord(folder))
    (validation,) = fitted.sets.validation
    scores = validation.unfiltered_scores(fitted.detector())
    result = cross_validated(validation.reference, scores, collar)
    write_weights(folder / WEIGHTS_FILE, fitted.network.cpu().state_dict())
    fitted.trainer.description.write(folder / DESCRIPTION_FILE)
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
