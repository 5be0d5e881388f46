"""Work on ONNX graphs that needs no torch."""

import hashlib
import math
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnx import numpy_helper

from harken.model.weights import Weights

_LEAST_VALUES_TO_MERGE = 100_000


def write_folded(model: onnx.ModelProto, path: Path, defaults: Weights | None = None) -> None:
    """Write a graph with all that no input affects computed in advance, in standard operators.

    The quantiser skips a weight that reaches its product through a Transpose, so it needs this.
    The inputs that `defaults` names become optional.
    """
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    options.log_severity_level = 4  # Only what is fatal.
    onnxruntime.InferenceSession(
        model.SerializeToString(),
        options,
        providers=["CPUExecutionProvider"],
        # Folding a product and its bias into a Gemm would hide it from the quantiser too.
        disabled_optimizers=["MatMulAddFusion"],
    )
    folded = onnx.load(path)
    _merge_equal_constants(folded.graph)
    for name, default in (defaults or {}).items():
        folded.graph.initializer.append(numpy_helper.from_array(default, name))
    tidy(folded)
    onnx.save(folded, path)


def _merge_equal_constants(graph: onnx.GraphProto) -> None:
    """Keep one copy of a large constant, such as the position bias that each exchange asks for."""
    kept_names: dict[tuple[Any, ...], str] = {}
    renamed = {}
    for index, tensor in reversed(list(enumerate(graph.initializer))):
        if math.prod(tensor.dims) < _LEAST_VALUES_TO_MERGE:
            continue
        checksum = hashlib.sha256(numpy_helper.to_array(tensor).tobytes()).digest()
        name = kept_names.setdefault((checksum, tensor.data_type, *tensor.dims), tensor.name)
        if name != tensor.name:
            renamed[tensor.name] = name
            del graph.initializer[index]
    for each in with_loop_bodies(graph):
        for node in each.node:
            node.input[:] = [renamed.get(name, name) for name in node.input]


def with_loop_bodies(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    """A graph, and then the body of each of its loops."""
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    return [graph, *(attribute.g for attribute in attributes if attribute.HasField("g"))]


def tidy(model: onnx.ModelProto) -> None:
    """Remove the exporter's notes, and the operator sets that no node uses."""
    graphs = with_loop_bodies(model.graph)
    items: list[Any] = [model]
    for graph in graphs:
        items += [graph, *graph.node, *graph.initializer]
        items += [*graph.input, *graph.output, *graph.value_info]
    for item in items:
        # These hold stack traces, with paths from the computer that the exporter ran on.
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    used = {node.domain for graph in graphs for node in graph.node}
    opsets = [opset for opset in model.opset_import if opset.domain in used]
    model.ClearField("opset_import")
    model.opset_import.extend(opsets)
