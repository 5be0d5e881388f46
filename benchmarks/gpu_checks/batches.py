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
WARM_UP_BATCHES = 20
TIMED_BATCHES = 200


class _Found(Exception):
    pass


def measure(bench: Bench) -> None:
    print_headings("Clips a second, by the number of workers", *map(str, WORKERS))
    for recipe in ("mat-sed", "beats-crnn"):
        if recipe in bench.recipes:
            bench.row(f"`{recipe}`", _rates, bench, recipe)


def _rates(bench: Bench, recipe: str) -> list[str]:
    batches = _last_stage_s_batches(bench, recipe)
    return [f"{_clips_a_second(bench, batches, workers):,.0f}" for workers in WORKERS]


def _clips_a_second(bench: Bench, batches: Batches, workers: int) -> float:
    steps = range(1, WARM_UP_BATCHES + TIMED_BATCHES + 1)
    times = [time.perf_counter() for _ in load_batches(batches, steps, bench.device, workers)]
    clips = TIMED_BATCHES * sum(batches.shares.values())
    return clips / (times[-1] - times[WARM_UP_BATCHES - 1])


def _last_stage_s_batches(bench: Bench, recipe: str) -> Batches:
    """Start a real run, and stop it when it asks for them."""
    settings = {f"stages.{stage.name}.steps": 0 for stage in read_recipe(recipe).stages[:-1]}
    settings["data.cache"] = bench.work / "cache"  # The decoded audio must outlast the run.
    stopping = mock.patch.object(trainer, "load_batches", side_effect=_Found)
    with bench.new_folder() as output, stopping as load, contextlib.suppress(_Found):
        bench.train(recipe, output, settings)
    return load.call_args.args[0]
