"""One stage of a recipe in the real training loop, on noise, with nothing validated or saved."""

import tempfile
import time
import types
from pathlib import Path

import harken.training  # noqa: F401 (sets up torch's allocator, so it comes first)

# isort: split
import numpy as np
import speed_inputs
from lightning_fabric import Fabric

from harken import Event
from harken.convert.pretrained import find_pretrained
from harken.model.description import Description
from harken.model.timing import Timing
from harken.networks.building import build_trainable
from harken.training.data.crops import Example
from harken.training.recipe.files import read_recipe
from harken.training.run import uses_bfloat16
from harken.training.trainer import Trainer

# In the published MAT-SED recipe, the two frozen stages draw 213,000 clips from about 25,000.
DRAWS_OF_EACH_CACHED = 8


class _Unsaved(Trainer):
    def _save(self, *_):
        return 0.0

    def _validate(self, *_):
        return {}


def stage(name: str, stage_name: str, clips: str, precision: str, cached: str = "") -> float:
    """Seconds for each clip: of the last step, or with caching of the whole stage, encoding included."""
    count, steps = int(clips), DRAWS_OF_EACH_CACHED if cached else 2
    changes = {
        f"stages.{stage_name}.{key}": value
        for key, value in (("steps", steps), ("batch", {"strong": count}))
    }
    recipe = read_recipe(
        name, changes | {"precision": precision, "cached_examples": count if cached else 0}
    )
    chosen = next(each for each in recipe.stages if each.name == stage_name)
    recipe = recipe.model_copy(update={"stages": (chosen,)})
    if name in ("mat-sed", "beats-crnn"):
        network = speed_inputs.network(name)
    else:
        pretrained = find_pretrained(recipe.encoder.weights)
        network = build_trainable(
            pretrained.cut(recipe.encoder.layers, recipe.encoder.taps), recipe.network, 10
        )
        pretrained.load_into(network)
    classes = tuple(f"c{index}" for index in range(network.detection_head.out_features))
    description = Description(
        classes=classes, timing=Timing.of(network.encoder.settings, network.settings)
    )

    def example(index, rng):
        return Example(
            0.1 * rng.standard_normal(description.timing.window, np.float32), [Event("c0", 1, 2)]
        )

    streams, times = {"strong": types.SimpleNamespace(example=example)}, [time.perf_counter()]
    monitor = types.SimpleNamespace(note=lambda *_: times.append(time.perf_counter()))
    with tempfile.TemporaryDirectory() as work:
        half = uses_bfloat16(recipe, "cpu")
        trainer = _Unsaved(
            Fabric(accelerator="cpu"),
            recipe,
            description,
            streams,
            (),
            half,
            Path(work, "none"),
            Path(work),
        )
        trainer._run_stage(trainer.as_trained_in(chosen, network), chosen, None, monitor)
    return float((times[-1] - times[0]) / steps if cached else np.diff(times)[-1]) / count
