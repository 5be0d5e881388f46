"""The torch engine: float32 on a CPU, which is the reference for every faster path, or on CUDA."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from harken.audio import Samples
from harken.detection.model import WEIGHTS_FILE, Description
from harken.errors import ModelError, some_of
from harken.events import Floats
from harken.networks.building import build_network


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


def load_network(folder: Path, description: Description) -> nn.Module:
    if description.network is None:
        raise ModelError(f"{folder}: does not describe its network, so it runs on ONNX only")
    network = build_network(description.encoder, description.network, len(description.classes))
    load_strictly(network, read_weights(folder / WEIGHTS_FILE), folder / WEIGHTS_FILE)
    return network


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as cause:
        raise ModelError(f"{path}: cannot be read: {cause}") from cause


def load_strictly(module: nn.Module, weights: Mapping[str, Tensor], source: Path | str) -> None:
    """Load every tensor, or say which are missing, left over, of another shape or not finite."""
    expected = module.state_dict()
    shared = [name for name in expected if name in weights]
    problems = {
        "lacks the tensors for": [name for name in expected if name not in weights],
        "has tensors that the network has no place for:": [
            name for name in weights if name not in expected
        ],
        "has the wrong shape for": [
            name for name in shared if weights[name].shape != expected[name].shape
        ],
        "has NaN or infinite values in": [
            name for name in shared if not weights[name].isfinite().all()
        ],
    }
    for problem, names in problems.items():
        if names:
            raise ModelError(f"{source}: {problem} {some_of(names)}")
    module.load_state_dict(weights)
