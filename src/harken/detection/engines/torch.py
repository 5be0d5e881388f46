"""The torch engine: on CUDA, or in float32 on a CPU as the reference for every faster path."""

import hashlib
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch
from torch import nn

from harken.audio import Samples
from harken.detection.engines.base import EDGE_SCORES, OUTPUTS
from harken.errors import ModelError
from harken.events import Floats
from harken.model.description import Description
from harken.model.folder import WEIGHTS_FILE
from harken.model.weights import load_network, read_weights
from harken.networks.layers.heads import EdgeHead


def output_names(network: nn.Module) -> tuple[str, ...]:
    """Those of a detector's outputs, in the order that it gives them."""
    has_edges = any(isinstance(module, EdgeHead) for module in network.modules())
    return (*OUTPUTS, EDGE_SCORES) if has_edges else OUTPUTS


# cuDNN's settings belong to the whole process, so threads take turns at changing them.
_CUDNN_SETTINGS = threading.Lock()


class TorchEngine:
    def __init__(self, network: nn.Module, local_starts: Sequence[int] | None = None) -> None:
        self._network = network.eval()
        self._device = next(network.parameters()).device
        self._local_starts = local_starts

    @property
    def outputs(self) -> tuple[str, ...]:
        return output_names(self._network)

    @property
    def fingerprint(self) -> str:
        checksum = hashlib.sha256()
        for tensor in self._network.state_dict().values():
            checksum.update(tensor.cpu().numpy().tobytes())
        return f"torch {self._device.type} {checksum.hexdigest()} {self._local_starts}"

    @torch.no_grad()
    def run(self, window: Samples, outputs: Sequence[str]) -> dict[str, Floats]:
        inputs = [torch.from_numpy(window[None]).to(self._device)]
        if self._local_starts is not None:
            inputs.append(torch.tensor(self._local_starts, device=self._device))
        with _without_tf32() if self._device.type == "cuda" else nullcontext():
            batches = self._network(*inputs)
        return {name: batches[name][0].float().cpu().numpy() for name in outputs}

    def with_local_starts(self, starts: Sequence[int]) -> "TorchEngine":
        return TorchEngine(self._network, tuple(starts))

    def with_threads(self, threads: int) -> "TorchEngine":
        torch.set_num_threads(threads)  # torch has one setting for the whole process.
        return self

    def side_by_side(self) -> tuple["TorchEngine", int]:
        return self, 1


@contextmanager
def _without_tf32() -> Iterator[None]:
    """cuDNN would round a convolution's inputs to 10 bits, which moves scores by about 0.01."""
    with _CUDNN_SETTINGS, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def open_engine(
    folder: Path, description: Description, device: str, threads: int | None
) -> TorchEngine:
    if device == "cuda" and not torch.cuda.is_available():
        raise ModelError(f"{folder}: cannot run on CUDA, as torch finds no GPU")
    network = load_network(description, read_weights(folder / WEIGHTS_FILE), folder)
    engine = TorchEngine(network.to(device))
    return engine.with_threads(threads) if threads else engine
