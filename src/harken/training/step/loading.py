"""Preparing batches ahead of the steps that take them."""

import os
from collections.abc import Generator
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from harken.parallel import in_order, usable_cores
from harken.training.data.batches import Batch, Batches
from harken.training.step.workers import Workers, can_fork

_MOST_WORKERS = 8
_CORES_PER_WORKER = 2
# A processor that also trains has few cores to spare, and its steps are slow.
_TRAINING_THREADS_PER_WORKER = 4


def load_batches(
    batches: Batches, steps: range, device: torch.device, workers: int | None = None
) -> Generator[Batch]:
    """Each step's batch, on the host. It depends on its step alone, and not on the workers.

    Its inputs may be overwritten once the next batch is asked for.
    """
    workers = workers or usual_workers(device)
    if workers > 1 and can_fork(batches):
        with closing(Workers(batches, workers, slots=workers + 1)) as forked:
            yield from _ahead(forked, steps, device, workers)
    else:
        yield from _ahead(batches, steps, device, workers)


def usual_workers(device: torch.device) -> int:
    if device.type == "cuda":
        own_cores = usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        workers = own_cores // _CORES_PER_WORKER
    else:
        workers = torch.get_num_threads() // _TRAINING_THREADS_PER_WORKER
    return min(max(1, workers), _MOST_WORKERS)


def _ahead(
    batches: Batches | Workers, steps: range, device: torch.device, threads: int
) -> Generator[Batch]:
    def load(step: int) -> Batch:
        batch = batches[step - 1]
        if device.type == "cuda":
            return batch._replace(inputs=_pinned(batch.inputs, device))
        return batch

    return in_order(load, steps, threads, ahead=threads)


def _pinned(inputs: Tensor, device: torch.device) -> Tensor:
    """A copy that a GPU can fetch without holding up the loop."""
    with torch.cuda.device(device):
        pinned = torch.empty_like(inputs, pin_memory=True)
    np.copyto(pinned.numpy(), inputs.numpy())  # torch would start more threads for each of these.
    return pinned
