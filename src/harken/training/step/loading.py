"""Preparing batches ahead of the steps that take them."""

from collections.abc import Generator

import numpy as np
import torch
from torch import Tensor

from harken.parallel import in_order, usable_cores
from harken.training.data.batches import Batch, Batches

_MOST_WORKERS = 8
# A processor that also trains has few cores to spare, and its steps are slow.
_TRAINING_THREADS_PER_WORKER = 4


def load_batches(
    batches: Batches, steps: range, device: torch.device, workers: int | None = None
) -> Generator[Batch]:
    """Each step's batch, on the host. It depends on its step alone, and not on the workers.

    The workers are threads, as NumPy lets go of the interpreter while it reads, filters and
    copies. Processes would each need a copy of the data's index and of any teacher, and would
    import the user's script again.
    """
    workers = workers or usual_workers(device)

    def load(step: int) -> Batch:
        batch = batches[step - 1]
        if device.type == "cuda":
            return batch._replace(inputs=_pinned(batch.inputs, device))
        return batch

    return in_order(load, steps, threads=workers, ahead=workers)


def usual_workers(device: torch.device) -> int:
    if device.type == "cuda":
        return min(_MOST_WORKERS, usable_cores())
    return max(1, torch.get_num_threads() // _TRAINING_THREADS_PER_WORKER)


def _pinned(inputs: Tensor, device: torch.device) -> Tensor:
    """A copy that a GPU can fetch without holding up the loop."""
    with torch.cuda.device(device):
        pinned = torch.empty_like(inputs, pin_memory=True)
    np.copyto(pinned.numpy(), inputs.numpy())  # torch would start more threads for each worker.
    return pinned
