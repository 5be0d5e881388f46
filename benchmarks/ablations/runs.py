"""Training and scoring each ablation."""

import contextlib
import json
import logging
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

import filelock
import numpy as np

from benchmarks.ablations.variants import ABLATIONS, MAT_SED, RESULTS, data_settings
from harken.detection.detector import Detector
from harken.files import write_text
from harken.training.launch import launch
from harken.training.recipe.files import read_recipe
from harken.training.record import RunRecord
from harken.training.run import fit

# isort: split
# After `harken.training`, which sets up torch's allocator before torch is loaded.
from harken.detection.engines.torch import TorchEngine

METRICS = ("psds1", "psds2")
MOST_SEEDS = 3


def run(scenes: Path, work: Path, names: Sequence[str]) -> None:
    logging.disable(logging.WARNING)  # Or the runs would warn that they have no validation set.
    work.mkdir(parents=True, exist_ok=True)
    # Seed by seed, so that an unfinished set of runs already compares everything.
    for seed in range(MOST_SEEDS):
        for name in names or ABLATIONS:
            if seed < ABLATIONS[name].seeds:
                _run_unless_taken(name, seed, scenes, work)


def _run_unless_taken(name: str, seed: int, scenes: Path, work: Path) -> None:
    path = RESULTS / f"{name}-{seed}.json"
    lock = filelock.FileLock(work / f"{name}-{seed}.lock", blocking=False)
    with contextlib.suppress(filelock.Timeout), lock:
        if not path.exists():
            result = run_one(name, seed, scenes, work)
            write_text(path, json.dumps(result) + "\n")
            print(name, seed, result, flush=True)


def run_one(name: str, seed: int, scenes: Path, work: Path) -> dict:
    began = time.process_time()
    changes = data_settings(scenes, work) | ABLATIONS[name].changes | {"seed": seed}
    recipe = read_recipe(MAT_SED, changes)
    record_folder = work / f"{name}-{seed}"
    network, trainer, sets = fit(launch("cpu"), recipe, RunRecord(record_folder))

    last_stage = trainer.recipe.stages[-1]
    trained = trainer.as_trained_in(last_stage, network)
    engine = TorchEngine(trained.as_detector(last_stage.fusion))
    detector = Detector.of(engine, trainer.description)
    (validation,) = sets.test
    scores = validation.unfiltered_scores(detector)
    np.savez(
        work / f"{name}-{seed}.npz",
        values=np.stack([clip.values for clip in scores.values()]),
        times=scores["0"].times,
        classes=scores["0"].classes,
        names=[decoded.recording.name for decoded in validation.recordings],
    )

    figures = validation.evaluate(detector, scores, METRICS).figures
    result = {metric: round(figures[metric], 4) for metric in METRICS}
    result["processor_seconds"] = round(time.process_time() - began)
    shutil.rmtree(record_folder)
    return result
