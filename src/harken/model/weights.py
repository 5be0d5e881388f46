"""A model's float32 weights, as NumPy arrays under the names of torch's state dict."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from harken.errors import ModelError, some_of
from harken.model.description import Description

if TYPE_CHECKING:
    from torch import nn

Weights = dict[str, NDArray[Any]]


def read_weights(path: Path) -> Weights:
    try:
        return safetensors.numpy.load_file(path)
    except (OSError, TypeError, safetensors.SafetensorError) as cause:
        raise ModelError(f"{path}: cannot be read: {cause}") from cause


def write_weights(path: Path, weights: Mapping[str, Any]) -> None:
    """The values are arrays, or tensors on the CPU."""
    arrays = {name: np.asarray(value, order="C") for name, value in weights.items()}
    # Not `save_file`, whose file only its owner can read.
    path.write_bytes(safetensors.numpy.save(arrays))


def check_weights(
    weights: Weights, shapes: Mapping[str, tuple[int, ...]], source: Path | str
) -> None:
    """Say which tensors are missing, left over, of another shape or not finite."""
    shared = [name for name in shapes if name in weights]
    missing = [name for name in shapes if name not in weights]
    left_over = [name for name in weights if name not in shapes]
    misshapen = [name for name in shared if weights[name].shape != shapes[name]]
    not_finite = [name for name in shared if not np.isfinite(weights[name]).all()]
    problems = {
        "lacks the tensors for": missing,
        "has tensors that the network has no place for:": left_over,
        "has the wrong shape for": misshapen,
        "has NaN or infinite values in": not_finite,
    }
    for problem, names in problems.items():
        if names:
            raise ModelError(f"{source}: {problem} {some_of(names)}")


def load_strictly(module: "nn.Module", weights: Weights, source: Path | str) -> None:
    """Fill a module, which must have exactly these weights."""
    state = module.state_dict()
    check_weights(weights, {name: tuple(tensor.shape) for name, tensor in state.items()}, source)
    for name, tensor in state.items():
        tensor.copy_(tensor.new_tensor(weights[name]))


def load_network(description: Description, weights: Weights, source: Path | str) -> "nn.Module":
    """A model's network in torch, ready to detect."""
    from harken.networks.building import build_network

    architecture = description.read_architecture(source)
    network = build_network(architecture.encoder, architecture.network, len(description.classes))
    load_strictly(network, weights, source)
    return network.eval()


def under(prefix: str, weights: Weights) -> Weights:
    """The weights whose names start with a prefix, without it."""
    names = [name for name in weights if name.startswith(prefix)]
    return {name.removeprefix(prefix): weights[name] for name in names}


def without(prefixes: str | tuple[str, ...], weights: Weights) -> Weights:
    return {name: array for name, array in weights.items() if not name.startswith(prefixes)}


def prefixed(prefix: str, weights: Mapping[str, Any]) -> Weights:
    return {prefix + name: array for name, array in weights.items()}
