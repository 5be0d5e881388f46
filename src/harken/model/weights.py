"""Reading a model's float32 weights, which needs torch."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from harken.errors import ModelError, some_of
from harken.model.description import Description
from harken.model.folder import WEIGHTS_FILE
from harken.networks.building import build_network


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
