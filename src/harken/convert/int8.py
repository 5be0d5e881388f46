"""Rewriting a graph's linear layers in int8.

Weights get a scale for each output channel, and inputs get one as they arrive. ONNX Runtime's own
quantiser writes the same operators, but its only guard against overflow costs a whole bit.
"""

from collections.abc import Collection

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from harken.convert.graphs import with_loop_bodies
from harken.events import Floats

_LARGEST_WEIGHT = 127


def linear_layers(model: onnx.ModelProto) -> list[str]:
    """The names of the weight matrices that features are multiplied by."""
    matrices = {tensor.name for tensor in model.graph.initializer if len(tensor.dims) == 2}
    nodes = [node for graph in with_loop_bodies(model.graph) for node in graph.node]
    return list(dict.fromkeys(node.input[1] for node in nodes if is_product(node, matrices)))


def is_product(node: onnx.NodeProto, weights: Collection[str]) -> bool:
    return node.op_type == "MatMul" and node.input[1] in weights


def convert_layers(model: onnx.ModelProto, layers: Collection[str]) -> None:
    """Turn these of its `linear_layers` to int8."""
    used: set[str] = set()
    # Bodies first, as rewriting the graph around them copies them.
    for graph in reversed(with_loop_bodies(model.graph)):
        _rewrite_products(graph, layers)
        used.update(name for node in graph.node for name in node.input)

    tensors = model.graph.initializer
    for index in reversed(range(len(tensors))):
        name = tensors[index].name
        if name not in layers:
            continue
        integers, scales = round_weights(numpy_helper.to_array(tensors[index]))
        tensors.append(numpy_helper.from_array(integers, f"{name}.int8"))
        tensors.append(numpy_helper.from_array(scales, f"{name}.scales"))
        if name not in used:
            del tensors[index]


def round_weights(weights: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Map (inputs, outputs) to integers, and the scale of each output.

    Without VNNI, an x86 processor adds the products of inputs 0 and 1, 2 and 3, and so on in 16
    bits. Inputs reach 255, so each such pair of weights may sum to 128 at most, after rounding.
    """
    pairs = weights[:-1:2] + weights[1::2]
    peaks = np.maximum(np.abs(weights).max(axis=0), np.abs(pairs).max(axis=0, initial=0))
    scales = np.maximum(peaks / _LARGEST_WEIGHT, np.finfo(np.float32).tiny)
    return np.rint(weights / scales).astype(np.int8), scales


def _rewrite_products(graph: onnx.GraphProto, layers: Collection[str]) -> None:
    nodes = []
    quantised = set()
    for node in graph.node:
        if not is_product(node, layers):
            nodes.append(node)
            continue
        features, weight = node.input
        # Names must differ between a graph and its loops.
        parts = [f"{graph.name}.{features}.{part}" for part in ("uint8", "scale", "zero")]
        if features not in quantised:
            quantised.add(features)
            nodes.append(helper.make_node("DynamicQuantizeLinear", [features], parts))
        nodes += _integer_product(parts, weight, node.output[0])
    graph.ClearField("node")
    graph.node.extend(nodes)


def _integer_product(quantised: list[str], weight: str, output: str) -> list[onnx.NodeProto]:
    """In the one arrangement that ONNX Runtime fuses into a single kernel."""
    features, scale, zero = quantised
    sums, floats, scales = (f"{output}.{part}" for part in ("sums", "floats", "scales"))
    return [
        helper.make_node("MatMulInteger", [features, f"{weight}.int8", zero], [sums]),
        helper.make_node("Cast", [sums], [floats], to=onnx.TensorProto.FLOAT),
        helper.make_node("Mul", [scale, f"{weight}.scales"], [scales]),
        helper.make_node("Mul", [floats, scales], [output]),
    ]
