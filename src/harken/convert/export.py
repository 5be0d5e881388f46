"""A network as an ONNX graph from a waveform window to scores."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from torch import nn


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the exporter and the quantiser, whose notes concern their own developers."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def export_graph(network: nn.Module, window: int, path: Path) -> None:
    """Write the float32 graph, with everything that does not depend on the audio computed in advance."""
    unfolded = path.with_suffix(".unfolded.onnx")
    with quietly(), torch.no_grad():
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, window),),
            unfolded,
            input_names=["waveform"],
            output_names=["frame_scores", "clip_scores"],
            opset_version=20,
            external_data=False,
            verbose=False,
        )
    # The quantiser skips a weight that reaches its product through a Transpose, so fold those away.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    options.log_severity_level = 4
    # Folding a product and its bias into a Gemm would hide it from the quantiser too.
    onnxruntime.InferenceSession(
        unfolded, options, providers=["CPUExecutionProvider"], disabled_optimizers=["MatMulAddFusion"]
    )
    unfolded.unlink()

    model = onnx.load(path)
    graph = model.graph
    # The exporter's notes hold stack traces, with paths from the computer that it ran on.
    items: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for item in items:
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    used = {node.domain for node in graph.node}
    opsets = [opset for opset in model.opset_import if opset.domain in used]
    model.ClearField("opset_import")
    model.opset_import.extend(opsets)
    onnx.save(model, path)
