import multiprocessing
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from support.batches import CLASSES
from support.places import ROOT
from support.training import TIMING

from harken.errors import AudioError, TrainingError
from harken.training.data.batches import Batches
from harken.training.data.crops import Example, InTurn
from harken.training.data.targets import TargetEncoder
from harken.training.data.teacher import TaughtScenes
from harken.training.recipe.data import TargetSettings
from harken.training.step import loading, workers

pytestmark = pytest.mark.slow
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, workers are threads")


class Uneven:
    """Examples that take different times, so that the workers finish out of turn."""

    def __init__(self, at_the_tenth=lambda: None):
        self.at_the_tenth = at_the_tenth

    def example(self, index, rng):
        time.sleep(0.004 * rng.random())
        if index == 10:
            self.at_the_tenth()
        return Example(rng.random(8, np.float32), tags={rng.choice(CLASSES)})


def batches_of(source):
    encode = TargetEncoder(CLASSES, TIMING, TargetSettings())
    return Batches({"weak": source}, {"weak": 2}, encode, seed=(0,))


def load(source, count, first=1):
    for batch in loading.load_batches(
        batches_of(source), range(first, 21), torch.device("cpu"), count
    ):
        time.sleep(0.005)  # While a step takes its time, no worker may write over its batch.
        yield batch._replace(inputs=batch.inputs.clone())


@pytest.mark.parametrize("forks", [False, pytest.param(True, marks=needs_fork)])
def test_a_step_s_batch_depends_on_neither_the_workers_nor_the_first_step(forks, monkeypatch):
    monkeypatch.setattr(loading, "can_fork", lambda _: forks)
    alone = list(load(Uneven(), 1))
    assert len({float(batch.inputs.sum()) for batch in alone}) == 20
    torch.testing.assert_close(list(load(Uneven(), 4, first=6)), alone[5:], rtol=0, atol=0)


@needs_fork
def test_a_worker_s_error_comes_through_and_the_workers_end():
    def fail():
        raise AudioError("a.wav: is gone")

    before = set(multiprocessing.active_children())
    with pytest.raises(AudioError, match=r"^a\.wav: is gone$"):
        list(load(Uneven(fail), 2))
    assert set(multiprocessing.active_children()) <= before


@needs_fork
def test_a_killed_worker_is_explained():
    with pytest.raises(TrainingError, match="workers to 1"):
        list(load(Uneven(lambda: os.kill(os.getpid(), signal.SIGKILL)), 2))


# It has no `if __name__ == "__main__"`.
SCRIPT = """
import os, signal
from training.step.test_loading import Uneven, load

print("started", flush=True)
for batch in load(Uneven(), 3):
    os.kill(os.getpid(), signal.SIGKILL)
"""


@needs_fork
def test_workers_neither_repeat_a_script_nor_outlive_it(tmp_path):
    (tmp_path / "script.py").write_text(f"import sys; sys.path.append('{ROOT}/tests'){SCRIPT}")
    # The output ends only once all who share it have ended.
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, timeout=120
    )
    assert (done.returncode, done.stdout) == (-signal.SIGKILL, b"started\n")


def test_a_teacher_is_never_forked():
    scenes = TaughtScenes(Uneven(), teacher=None, timing=TIMING, count=1, seed=0)
    assert not workers.can_fork(batches_of(InTurn([Uneven(), scenes])))
