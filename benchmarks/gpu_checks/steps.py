"""A training step's time and memory, beside the published computation and on smaller cards."""

import contextlib
import copy
import functools
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple
from unittest import mock

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarks.gpu_checks.bench import NOT_MEASURED, Bench
from benchmarks.gpu_checks.passt import Passt
from benchmarks.measuring import print_headings
from benchmarks.speed import baseline
from benchmarks.speed.baseline_network import MatSed
from harken.training.recipe.files import read_recipe
from harken.training.recipe.stages import Stage
from harken.training.step import accumulation

WARM_UP_STEPS = 2
TIMED_STEPS = 4
# In gigabytes. About one of a card's goes to the driver, and not to torch.
SMALLER_CARDS = (16, 8)
DRIVER_GIGABYTES = 1


class Step(NamedTuple):
    seconds: float
    peak: str

    def __str__(self) -> str:
        return f"{1000 * self.seconds:.0f} ms, {self.peak}"


class _TimedEnough(Exception):
    pass


def measure(bench: Bench) -> None:
    # `mat-sed-paper` differs from `mat-sed` in little but its teacher's windows.
    recipes = [recipe for recipe in bench.recipes if recipe != "mat-sed-paper"]
    print_headings("A step", "Baseline", "float32", "bfloat16", "Times as fast")
    for recipe in recipes:
        for stage in read_recipe(recipe).stages:
            bench.row(f"`{recipe}`, `{stage.name}`", _compare, bench, recipe, stage)

    print_headings("A float32 step in limited memory", "Examples at once", "Time and memory")
    for recipe in ("mat-sed", "beats-crnn"):
        for gigabytes in SMALLER_CARDS if recipe in recipes else ():
            bench.row(f"`{recipe}`, {gigabytes} GB", _limited, bench, recipe, gigabytes)


def _compare(bench: Bench, recipe: str, stage: Stage) -> list[object]:
    ours = [_harken(bench, recipe, stage, precision) for precision in ("float32", "bfloat16")]
    if recipe != "mat-sed" or bench.small:  # The baseline has only its full size.
        return [NOT_MEASURED, *ours, NOT_MEASURED]

    def train() -> None:
        network = copy.deepcopy(_baseline_network()).to(bench.device)
        baseline.train(network, stage.name, sum(stage.batch.values()), stage.steps)

    try:
        theirs = _time_steps(bench, train)
    except torch.OutOfMemoryError:
        return ["out of memory", *ours, NOT_MEASURED]
    return [theirs, *ours, " and ".join(f"{theirs.seconds / step.seconds:.1f}" for step in ours)]


def _limited(bench: Bench, recipe: str, gigabytes: int) -> list[object]:
    stage = read_recipe(recipe).stages[-1]
    watching = mock.patch.object(accumulation, "deal", wraps=accumulation.deal)
    with _memory_limit(bench, gigabytes - DRIVER_GIGABYTES), watching as deal:
        step = _harken(bench, recipe, stage, "float32")
    examples, micro_batch, *_ = deal.call_args.args
    return [f"{micro_batch} of {examples}", step]


@contextlib.contextmanager
def _memory_limit(bench: Bench, gigabytes: int) -> Iterator[None]:
    """Have torch refuse this process more of the GPU."""
    if bench.device.type != "cuda":
        yield
        return
    total = torch.cuda.get_device_properties(bench.device).total_memory
    torch.cuda.set_per_process_memory_fraction(min(1.0, gigabytes * 1e9 / total))
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@functools.cache
def _baseline_network() -> MatSed:
    return MatSed(Passt())


def _harken(bench: Bench, recipe: str, stage: Stage, precision: str) -> Step:
    """The first steps of a stage in a real run, with its loading and augmentation."""
    stages = read_recipe(recipe).stages
    settings = {f"stages.{earlier.name}.steps": 0 for earlier in stages[: stages.index(stage)]}
    with bench.new_folder() as output:
        settings["precision"] = precision
        return _time_steps(bench, functools.partial(bench.train, recipe, output, settings))


def _time_steps(bench: Bench, train: Callable[[], None]) -> Step:
    """Time a few steps of any training loop, and then stop it."""
    times = []

    def after_step(*_: object) -> None:
        step = len(times) + 1
        if step in (WARM_UP_STEPS, WARM_UP_STEPS + TIMED_STEPS):
            bench.wait()
        times.append(time.perf_counter())
        if step == WARM_UP_STEPS + TIMED_STEPS:
            raise _TimedEnough

    bench.reset_peak()
    with register_optimizer_step_post_hook(after_step), contextlib.suppress(_TimedEnough):
        train()
    return Step((times[-1] - times[WARM_UP_STEPS - 1]) / TIMED_STEPS, bench.peak())
