import time

import numpy as np
import pytest
import torch
from support.batches import CLASSES
from support.training import TIMING

from harken.training.data.batches import Batches
from harken.training.data.crops import Example
from harken.training.data.targets import TargetEncoder
from harken.training.recipe.data import TargetSettings
from harken.training.step.loading import load_batches

pytestmark = pytest.mark.slow


class Uneven:
    """Examples that take different times, so that the workers finish out of turn."""

    def example(self, index, rng):
        time.sleep(0.004 * rng.random())
        return Example(rng.random(8, np.float32))


def test_a_step_s_batch_depends_on_neither_the_workers_nor_the_first_step():
    encode = TargetEncoder(CLASSES, TIMING, TargetSettings())
    batches = Batches({"unlabelled": Uneven()}, {"unlabelled": 2}, encode, seed=(0,))

    def inputs(first, workers):
        loaded = load_batches(batches, range(first, 21), torch.device("cpu"), workers)
        return torch.stack([batch.inputs for batch in loaded])

    alone = inputs(1, workers=1)
    assert len(alone.unique(dim=0)) == 20
    assert torch.equal(inputs(6, workers=4), alone[5:])
