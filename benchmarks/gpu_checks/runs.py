"""Each published recipe at its own batch: a few steps, an interruption, a resume and an export."""

import json
import time
from pathlib import Path
from unittest import mock

import numpy as np
import seeded

import harken
from benchmarks.gpu_checks.bench import Bench
from benchmarks.measuring import print_headings
from harken.training.checkpoint import Checkpoint
from harken.training.recipe.files import read_recipe

# Some of a GPU's sums run in no fixed order, so a repeated step differs in its last digits.
LOSS_TOLERANCE = 1e-3
SCORE_TOLERANCE = 2e-3
LAST_STAGE_STEPS = 4


def check(bench: Bench) -> None:
    print_headings(
        "Recipe",
        "Resumed losses differ by a share of",
        "Exported scores differ by",
        "Peak memory",
        "Seconds",
    )
    for recipe in bench.recipes:
        bench.row(f"`{recipe}`", _run, bench, recipe)


def _run(bench: Bench, recipe: str) -> list[str]:
    *earlier, last = read_recipe(recipe).stages
    settings = {f"stages.{stage.name}.steps": 2 for stage in earlier}
    settings |= {f"stages.{stage.name}.validate_every": 2 for stage in (*earlier, last)}
    settings |= {f"stages.{last.name}.steps": LAST_STAGE_STEPS, "tuning.methods": ["median"]}

    bench.reset_peak()
    began = time.perf_counter()
    with bench.new_folder() as model:
        lost = _interrupted(bench, recipe, model, settings)
        bench.train(recipe, model, settings)
        repeated = json.loads(Path(model, "training/history.json").read_text())[-1]["losses"]
        score_difference = _export_difference(bench, model)
    loss_difference = max(abs(repeated[name] / lost[name] - 1) for name in lost)
    assert loss_difference <= LOSS_TOLERANCE, f"the losses were {lost}, and then {repeated}"
    assert score_difference <= SCORE_TOLERANCE, f"the scores differ by {score_difference:.1e}"
    seconds = time.perf_counter() - began
    return [f"{loss_difference:.0e}", f"{score_difference:.0e}", bench.peak(), f"{seconds:.0f}"]


def _interrupted(bench: Bench, recipe: str, model: str, settings: dict) -> dict[str, float]:
    """Stop a run just before its last checkpoint, and give the losses of its last step."""
    save = Checkpoint.save
    lost = {}

    def save_or_stop(checkpoint, state, *others):
        if state.step == LAST_STAGE_STEPS:
            lost.update(state.history[-1]["losses"])
            raise KeyboardInterrupt
        if state.step == LAST_STAGE_STEPS // 2:
            save(checkpoint, state, *others)

    with mock.patch.object(Checkpoint, "save", save_or_stop):
        try:
            bench.train(recipe, model, settings)
        except KeyboardInterrupt:
            if not lost:
                raise
    return lost


def _export_difference(bench: Bench, model: str) -> float:
    """Between the ONNX graph on the CPU, and the weights on the device."""
    scores = []
    for options in ({"engine": "onnx"}, {"engine": "torch", "device": bench.device.type}):
        detector = harken.load(model, **options).using(postprocess="none")
        rate = detector.description.timing.sample_rate
        scores.append(detector.score(seeded.waveform(rate), rate).values)
    return float(np.abs(scores[0] - scores[1]).max())
