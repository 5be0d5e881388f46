"""How many examples fit into a device's memory at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from harken.errors import TrainingError

# A processor gains no speed from more. Being fixed, it divides a batch alike on every machine.
_CPU_BYTES = 6 * 2**30
# The rest of a GPU is for what the teacher's pass and the backward pass need for a moment.
_GPU_SHARE = 0.7
# Of each weight that learns: its gradient, the optimiser's two moments and the teacher's average.
_COPIES_OF_WEIGHTS = 4


def examples_that_fit(
    objective: nn.Module, forward: Callable[[int], object], device: torch.device
) -> int:
    """From what `forward` keeps for the backward pass, when it is given one example and two."""
    buffers = [buffer.clone() for buffer in objective.buffers()]
    for_one = kept_bytes(lambda: forward(1))
    for_two = kept_bytes(lambda: forward(2))
    for buffer, before in zip(objective.buffers(), buffers, strict=True):
        buffer.copy_(before)  # These passes must leave no trace in the batch statistics.

    for_each = max(1, for_two - for_one)
    return max(1, 1 + (_allowed_bytes(objective, device) - for_one) // for_each)


def kept_bytes(forward: Callable[[], object]) -> int:
    """The memory of all that a forward pass keeps for its backward pass, with the weights."""
    storages: set[torch.UntypedStorage] = set()

    def note(tensor: Tensor) -> None:
        storages.add(tensor.untyped_storage())

    with torch.autograd.graph.saved_tensors_hooks(note, lambda _: torch.empty(0)):
        forward()
    total = sum(storage.nbytes() for storage in storages)
    storages.clear()
    return total


def _allowed_bytes(objective: nn.Module, device: torch.device) -> int:
    if device.type != "cuda":
        return _CPU_BYTES
    # Of all its memory and not of what is free, so that a resumed run divides its batch as before.
    total = torch.cuda.get_device_properties(device).total_memory
    usable = total * torch.cuda.get_per_process_memory_fraction(device)
    learning = sum(weight.nbytes for weight in objective.parameters() if weight.requires_grad)
    return int(_GPU_SHARE * (usable - _COPIES_OF_WEIGHTS * learning))


@contextmanager
def explaining_memory(device: torch.device, advice: Callable[[], str]) -> Iterator[None]:
    """Turn running out of memory into an error that says what to do."""
    try:
        yield
    except (MemoryError, RuntimeError) as cause:
        # torch gives the CPU's error no class of its own.
        on_host = isinstance(cause, MemoryError) or "DefaultCPUAllocator" in str(cause)
        if not (on_host or isinstance(cause, torch.OutOfMemoryError)):
            raise
        place = "this machine" if on_host else f"the GPU {device}"
        raise TrainingError(f"{place} ran out of memory; {advice()}") from cause
