"""The AudioSet models' graphs, which come with harken without their weights.

Filling one takes the place of an export, so these models need no torch.
`tests/conformance/make_weightless_graphs.py` writes them.
"""

import lzma
from pathlib import Path

import onnx
from onnx import numpy_helper

from harken.convert.graphs import write_folded
from harken.detection.engines.base import WAVEFORM
from harken.model.registry import PACKAGE_DATA
from harken.model.weights import Weights


def graph_file(system: str) -> Path:
    return PACKAGE_DATA / "audioset" / f"{system}.onnx.xz"


def find_graph(system: str, weights: Weights) -> onnx.ModelProto | None:
    """The graph that takes weights of just these names and shapes, if there is one."""
    if not graph_file(system).is_file():
        return None
    model = onnx.load_from_string(lzma.decompress(graph_file(system).read_bytes()))
    shapes = {name: array.shape for name, array in weights.items()}
    return model if weight_shapes(model) == shapes else None


def weight_shapes(model: onnx.ModelProto) -> dict[str, tuple[int, ...]]:
    return {
        each.name: tuple(axis.dim_value for axis in each.type.tensor_type.shape.dim)
        for each in model.graph.input
        if each.name != WAVEFORM
    }


def write_filled(model: onnx.ModelProto, weights: Weights, path: Path) -> None:
    """Turn the graph's inputs for weights into constants, and write it."""
    graph = model.graph
    del graph.input[1:]  # The waveform is the first.
    for name, array in weights.items():
        graph.initializer.append(numpy_helper.from_array(array, name))
    write_folded(model, path)
