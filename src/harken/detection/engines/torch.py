"""The torch engine: float32 on a CPU, which is the reference for every faster path, or on CUDA."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn

from harken.audio import Samples
from harken.errors import ModelError
from harken.events import Floats
from harken.model.description import Description
from harken.model.weights import load_network


class TorchEngine:
    takes_starts = True

    def __init__(self, network: nn.Module) -> None:
        self._network = network.eval()
        self._device = next(network.parameters()).device

    @torch.no_grad()
    def __call__(
        self, window: Samples, local_starts: Sequence[int] | None = None
    ) -> tuple[Floats, Floats]:
        starts = () if local_starts is None else (torch.tensor(local_starts, device=self._device),)
        frames, clip = self._network(torch.from_numpy(window[None]).to(self._device), *starts)
        return frames[0].cpu().numpy(), clip[0].cpu().numpy()

    def side_by_side(self) -> tuple["TorchEngine", int]:
        return self, 1


def open_engine(
    folder: Path, description: Description, device: str, threads: int | None
) -> TorchEngine:
    if device == "cuda" and not torch.cuda.is_available():
        raise ModelError(f"{folder}: cannot run on CUDA, as torch finds no GPU")
    if threads:
        torch.set_num_threads(threads)
    return TorchEngine(load_network(folder, description).to(device))
