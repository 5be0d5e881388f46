"""Small batches for the objectives."""

import numpy as np
from support.training import TIMING

from harken.events import Event
from harken.training.data.batches import collate
from harken.training.data.crops import Example
from harken.training.data.targets import TargetEncoder
from harken.training.recipe.data import TargetSettings

CLASSES = ("a", "b", "c")


def mixed_batch(annotated=None, checked=None, with_edges=False):
    """Two strong clips, two weak and two unlabelled. `checked` is for the strong ones."""
    noise = np.random.default_rng(0).normal(0, 0.1, (6, TIMING.window)).astype(np.float32)
    labels = [
        {"events": [Event("a", 0.2, 0.8)], "checked": checked},
        {"events": [Event("b", 1, 2)], "checked": checked},
        {"tags": {"a"}},
        {"tags": {"b", "c"}},
        {},
        {},
    ]
    pairs = zip(noise, labels, strict=True)
    examples = [Example(clip, annotated=annotated, **known) for clip, known in pairs]
    streams = ["strong"] * 2 + ["weak"] * 2 + ["unlabelled"] * 2
    encode = TargetEncoder(CLASSES, TIMING, TargetSettings(), with_edges=with_edges)
    return collate(examples, streams, encode)


def losses_of(objective, batch, step=1):
    return objective(objective.prepare(batch), step)
