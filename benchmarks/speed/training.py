"""One stage of a recipe in the real training loop, on noise, with nothing validated or saved."""

import tempfile
import time
from pathlib import Path

import harken.training  # noqa: F401 (sets up torch's allocator, so it comes first)

# isort: split
import numpy as np

from benchmarks.speed.seeded_models import seeded_network
from harken import Event
from harken.convert.pretrained import find_pretrained
from harken.model.description import Description
from harken.networks.building import build_trainable
from harken.training.checkpoint import Checkpoint
from harken.training.data.crops import Example
from harken.training.launch import launch
from harken.training.recipe.files import read_recipe
from harken.training.trainer import Trainer

# In the published MAT-SED recipe, the two frozen stages draw 213,000 clips from about 25,000.
DRAWS_OF_EACH_CACHED = 8


class Noise:
    """A source of examples."""

    def __init__(self, description: Description) -> None:
        self.samples = description.timing.window
        self.events = [Event(description.classes[0], 1, 2)]

    def example(self, index: int, rng: np.random.Generator) -> Example:
        return Example(0.1 * rng.standard_normal(self.samples, np.float32), self.events)


class Stopwatch:
    """A monitor that notes when each step ends."""

    def __init__(self) -> None:
        self.times = [time.perf_counter()]

    def note(self, *_: object) -> None:
        self.times.append(time.perf_counter())


def stage(recipe_name: str, stage_name: str, batch: str, cached: str = "") -> float:
    """Seconds for each clip: of the last step, or with caching of all steps and the encoding."""
    clips = int(batch)
    steps = DRAWS_OF_EACH_CACHED if cached else 2
    changes = {
        f"stages.{stage_name}.steps": steps,
        f"stages.{stage_name}.batch": {"strong": clips},
        "precision": "auto",
        "cached_examples": clips if cached else 0,
    }
    recipe = read_recipe(recipe_name, changes)
    chosen = next(each for each in recipe.stages if each.name == stage_name)
    recipe = recipe.model_copy(update={"stages": (chosen,)})
    network, description = _network(recipe_name, recipe)

    with tempfile.TemporaryDirectory() as work:
        trainer = Trainer(
            fabric=launch("cpu"),
            recipe=recipe,
            description=description,
            streams={"strong": Noise(description)},
            validation=(),
            checkpoint=Checkpoint(None),
            features=Path(work),
        )
        stopwatch = Stopwatch()
        trainer.run_stage(trainer.as_trained_in(chosen, network), chosen, stopwatch)
    step_seconds = np.diff(stopwatch.times)
    return float(step_seconds.mean() if cached else step_seconds[-1]) / clips


def _network(recipe_name: str, recipe):
    if recipe_name in ("mat-sed", "beats-crnn"):
        return seeded_network(recipe_name)
    pretrained = find_pretrained(recipe.encoder.weights)
    encoder = pretrained.cut(recipe.encoder.layers, recipe.encoder.taps)
    classes = [f"c{index}" for index in range(10)]
    network = build_trainable(encoder, recipe.network, len(classes))
    pretrained.load_into(network)
    return network, Description.of(encoder, recipe.network, classes)
