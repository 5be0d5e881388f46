"""Both papers' ablations on ESC Scenes, each as a change of recipe.

    python benchmarks/ablations.py run SCENES WORK [NAME ...]
    python benchmarks/ablations.py report SCENES WORK

`run` resumes, and passes over runs that have a result. Several may run side by side. Each result goes to
benchmarks/results/ablations/, and its validation scores to WORK. `report` prints the tables and draws the plot.
"""

import fcntl
import json
import logging
import shutil
import sys
import time
from pathlib import Path

import numpy as np

from harken.files import write_text
from harken.training.recipe.files import read_recipe

HERE = Path(__file__).parent
RESULTS = HERE / "results" / "ablations"
MAT_SED, CRNN = (HERE / "recipes" / f"reduced-{name}.toml" for name in ("mat-sed", "crnn"))
_OBJECTIVE = "stages.detection.objective"
# For what caching costs: a short run with the augmentation that caching freezes.
_AUGMENTED = {
    "network.context.kind": "gru",
    "network.context.layers": 1,
    "augmentation": {
        "speed": 0.1,
        "time_shift": 2.0,
        "frequency_warp": 0.03,
        "filter_decibels": [-6, 6],
    },
    "stages.reconstruction.steps": 0,
    "stages.heads.steps": 0,
    "stages.detection.steps": 400,
    "stages.detection.batch": {"strong": 5, "weak": 2, "unlabelled": 1},
    "stages.detection.learning_rates": {"pool": 1e-3, "context": 4e-3, "heads": 8e-3},
    f"{_OBJECTIVE}.fusion": None,
}

# Name: recipe, seeds, changes.
ABLATIONS = {
    "mat-sed": (MAT_SED, 3, {}),
    "no-pre-training": (MAT_SED, 3, {"stages.reconstruction.steps": 0}),
    "no-fusion": (MAT_SED, 3, {f"{_OBJECTIVE}.fusion.weight": 0}),
    "gru": (MAT_SED, 3, {"network.context.kind": "gru"}),
    "supervised": (MAT_SED, 3, {f"{_OBJECTIVE}.consistency": 0}),
    "confident-teacher": (MAT_SED, 3, {f"{_OBJECTIVE}.kind": "confident-mean-teacher"}),
    "light-confident-teacher": (
        MAT_SED,
        1,
        {f"{_OBJECTIVE}.kind": "confident-mean-teacher", f"{_OBJECTIVE}.consistency": 0.2},
    ),
    "absolute": (MAT_SED, 1, {"network.context.kind": "absolute"}),
    "conformer": (MAT_SED, 1, {"network.context.kind": "conformer"}),
    "local-only": (MAT_SED, 1, {f"{_OBJECTIVE}.fusion.weight": 1}),
    "masking-0.25": (MAT_SED, 1, {"stages.reconstruction.objective.masked": 0.25}),
    "masking-0.9": (MAT_SED, 1, {"stages.reconstruction.objective.masked": 0.9}),
    "exchanges": (CRNN, 3, {}),
    "slow-exchanges": (CRNN, 1, {"stages.detection.learning_rates.exchanges": 5e-5}),
    "concatenation": (CRNN, 3, {"network.exchanges": 0}),
    "cached": (MAT_SED, 1, _AUGMENTED | {"cached_examples": 800}),
    "uncached": (MAT_SED, 1, _AUGMENTED | {"cached_examples": 0}),
}
PLOTTED = {"mat-sed": "With masked reconstruction", "no-pre-training": "Without"}


def data_settings(scenes: Path, work: Path, strong_only: bool = False, curve: bool = False) -> dict:
    """Without a curve to draw, the validation scenes are a test set, which training spends no time on."""
    settings = {"data.root": scenes, "data.cache": work / "cache", "data.held_out": 0}
    settings["data.validation" if curve else "data.test"] = [{"labels": "validation.tsv"}]
    settings["data.labelled"] = [{"labels": "strong.tsv"}]
    if not strong_only:
        settings["data.labelled"].append({"labels": "weak.tsv"})
        settings["data.unlabelled"] = [{"audio": "unlabelled"}]
    return settings


def run_one(name: str, seed: int, scenes: Path, work: Path) -> None:
    from harken.training.run import fit

    # isort: split
    from harken.detection.detector import Detector
    from harken.detection.engines.torch import TorchEngine

    recipe, _, changes = ABLATIONS[name]
    began, record = time.process_time(), work / f"{name}-{seed}"
    settings = (
        data_settings(scenes, work, recipe == CRNN, name in PLOTTED) | changes | {"seed": seed}
    )
    network, trainer, sets = fit(read_recipe(recipe, settings), record, "cpu", restart=False)
    last = trainer.recipe.stages[-1]
    if last.fusion:
        network.settings = network.settings.model_copy(update={"fusion": last.fusion})
    detector = Detector.of(TorchEngine(trainer.as_trained_in(last, network)), trainer.description)
    (validation,) = (*sets.validation, *sets.test)
    scores = validation.unfiltered_scores(detector)
    first = scores["0"]
    names = [each.recording.name for each in validation.recordings]
    values = np.stack([each.values for each in scores.values()])
    np.savez(
        work / f"{name}-{seed}.npz",
        values=values,
        times=first.times,
        classes=first.classes,
        names=names,
    )

    figures = validation.evaluate(detector, scores, ["psds1", "psds2"]).figures
    curve = [
        [entry["stage"], entry["step"], round(entry["validation"]["teacher psds1"], 4)]
        for entry in trainer.state.history
        if "teacher psds1" in entry["validation"]
    ]
    result = {metric: round(figures[metric], 4) for metric in ("psds1", "psds2")}
    result |= {"curve": curve, "processor_seconds": round(time.process_time() - began)}
    write_text(RESULTS / f"{name}-{seed}.json", json.dumps(result) + "\n")
    shutil.rmtree(record)
    print(name, seed, result, flush=True)


def run(scenes: Path, work: Path, *names: str) -> None:
    logging.disable(logging.WARNING)  # Or most runs would warn that they have no validation set.
    work.mkdir(parents=True, exist_ok=True)
    # Seed by seed, so that an unfinished set of runs already compares everything.
    for seed, name in (
        (seed, name)
        for seed in range(3)
        for name in names or ABLATIONS
        if seed < ABLATIONS[name][1]
    ):
        with (work / f"{name}-{seed}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            if not (RESULTS / f"{name}-{seed}.json").exists():
                run_one(name, seed, scenes, work)


if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[1] not in ("run", "report"):
        sys.exit(__doc__)
    folders = [Path(argument).absolute() for argument in sys.argv[2:4]]
    if sys.argv[1] == "run":
        run(*folders, *sys.argv[4:])
    else:
        from ablation_report import report

        report(*folders)
