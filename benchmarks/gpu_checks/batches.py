"""Preparing batches, timed alone, by the number of workers."""

import contextlib
import time
from unittest import mock

from benchmarks.gpu_checks.bench import Bench
from benchmarks.measuring import print_headings
from harken.training import trainer
from harken.training.data.batches import Batches
from harken.training.recipe.files import read_recipe
from harken.training.step.loading import load_batches

WORKERS = (1, 2, 4, 8)
WARM_UP_BATCHES = 16
TIMED_BATCHES = 100


class _Found(Exception):
    pass


def measure(bench: Bench) -> None:
    print_headings("Clips a second, by the number of workers", *map(str, WORKERS))
    for recipe in ("mat-sed", "beats-crnn"):
        if recipe in bench.recipes:
            bench.row(f"`{recipe}`", _rates, bench, recipe)


def _rates(bench: Bench, recipe: str) -> list[str]:
    batches = _last_stage_s_batches(bench, recipe)
    rates = []
    for workers in WORKERS:
        _clips_a_second(bench, batches, workers, WARM_UP_BATCHES)
        rates.append(f"{_clips_a_second(bench, batches, workers, TIMED_BATCHES):,.0f}")
    return rates


def _clips_a_second(bench: Bench, batches: Batches, workers: int, count: int) -> float:
    began = time.perf_counter()
    loaded = load_batches(batches, range(1, count + 1), bench.device, workers)
    clips = sum(len(batch.inputs) for batch in loaded)
    return clips / (time.perf_counter() - began)


def _last_stage_s_batches(bench: Bench, recipe: str) -> Batches:
    """Start a real run, and stop it when it asks for them."""
    settings = {f"stages.{stage.name}.steps": 0 for stage in read_recipe(recipe).stages[:-1]}
    settings["data.cache"] = bench.work / "cache"  # The decoded audio must outlast the run.
    stopping = mock.patch.object(trainer, "load_batches", side_effect=_Found)
    with bench.new_folder() as output, stopping as load, contextlib.suppress(_Found):
        bench.train(recipe, output, settings)
    return load.call_args.args[0]
