"""Forked processes that prepare batches, as threads would mostly wait for the interpreter.

Being forked, they share the data's index, and do not import the user's script again. torch's
`DataLoader` would pass batches through /dev/shm, of which a container often has too little.
"""

import gc
import mmap
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from harken.errors import TrainingError
from harken.training.data.batches import Batch, Batches, Targets
from harken.training.data.crops import Example, InTurn, Source
from harken.training.data.teacher import TaughtScenes

# In a worker: the batches, and the memory that it shares with the training process.
_work: tuple[Batches, NDArray[Any]]


def can_fork(batches: Batches) -> bool:
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return False
    # A teacher's threads would not survive the fork.
    return not any(map(_runs_a_teacher, batches.streams.values()))


def _runs_a_teacher(source: Source) -> bool:
    if isinstance(source, InTurn):
        return any(map(_runs_a_teacher, source.sources))
    return isinstance(source, TaughtScenes)


class Workers:
    """Any number of threads may ask for batches, of up to `slots` consecutive numbers at once."""

    def __init__(self, batches: Batches, count: int, slots: int) -> None:
        inputs = batches[0].inputs.numpy()
        shared = mmap.mmap(-1, slots * inputs.nbytes)
        self._slots = np.frombuffer(shared, inputs.dtype).reshape(slots, *inputs.shape)
        context = multiprocessing.get_context("fork")
        self._pool = ProcessPoolExecutor(count, context, _start, (batches, self._slots))
        gc.freeze()  # A worker would crash if it collected one of this process's CUDA tensors.
        try:
            with warnings.catch_warnings():
                # They need no lock that another thread may hold.
                warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
                self._pool.submit(os.getpid)  # The first task forks them all.
        finally:
            gc.unfreeze()

    def __getitem__(self, number: int) -> Batch:
        """Its inputs lie in a slot, which a later batch will overwrite."""
        slot = number % len(self._slots)
        try:
            targets = self._pool.submit(_prepare, number, slot).result()
        except BrokenProcessPool as cause:
            raise TrainingError(
                "a process that prepares batches was killed, perhaps for want of memory; "
                "set the recipe's workers to 1, and the run will go on from its last checkpoint"
            ) from cause
        inputs = torch.from_numpy(self._slots[slot])
        return Batch(inputs, Targets._make(map(torch.from_numpy, targets)))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _start(batches: Batches, slots: NDArray[Any]) -> None:
    global _work
    _work = (batches, slots)
    torch.set_num_threads(1)  # The others did not survive the fork.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C, the training process ends them.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Left behind by a killed run, a worker would hold the output's lock for good."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _prepare(number: int, slot: int) -> list[NDArray[Any]]:
    batches, slots = _work
    rows = iter(slots[slot])
    streams = {name: _IntoRows(source, rows) for name, source in batches.streams.items()}
    batch = replace(batches, streams=streams)[number]
    return [field.numpy() for field in batch.targets]


@dataclass(frozen=True)
class _IntoRows:
    """Moves each example's inputs straight to the next row, as copying is most of the work."""

    source: Source
    rows: Iterator[NDArray[Any]]

    def example(self, index: int, rng: np.random.Generator) -> Example:
        example = self.source.example(index, rng)
        next(self.rows)[:] = example.inputs
        return replace(example, inputs=np.empty(0))
