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
from onnx import numpy_helper
from torch import Tensor, nn

from harken.detection.engines.onnx import LOCAL_STARTS
from harken.networks.mat_sed import MatSed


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
    """Write a detector's float32 graph. Where local windows can be thinned, their starts are an optional input."""
    starts = None
    if isinstance(network, MatSed) and network.settings.fewest_starts(
        network.encoder.settings.kind
    ):
        settings = network.settings
        assert settings.fusion
        starts = {
            LOCAL_STARTS: torch.tensor(
                settings.fusion.windows(settings.frames, settings.frame).starts
            )
        }
    export_module(
        network, {"waveform": torch.zeros(1, window)}, ["frame_scores", "clip_scores"], path, starts
    )


def export_module(
    module: nn.Module,
    inputs: dict[str, Tensor],
    outputs: list[str],
    path: Path,
    defaults: dict[str, Tensor] | None = None,
) -> None:
    """Write a graph with all that no input affects computed in advance. `defaults` are inputs of any length."""
    unfolded, defaults = path.with_suffix(".unfolded.onnx"), defaults or {}
    with quietly(), torch.no_grad():
        torch.onnx.export(
            module.eval(),
            (*inputs.values(), *defaults.values()),
            unfolded,
            input_names=[*inputs, *defaults],
            output_names=outputs,
            dynamic_shapes=[None] * len(inputs) + [{0: torch.export.Dim.DYNAMIC}] * len(defaults)
            if defaults
            else None,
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
        unfolded,
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["MatMulAddFusion"],
    )
    unfolded.unlink()

    model = onnx.load(path)
    graph = model.graph
    graph.initializer.extend(
        numpy_helper.from_array(value.numpy(), name) for name, value in defaults.items()
    )
    # The exporter's notes hold stack traces, with paths from the computer that it ran on.
    items: list[Any] = [
        model,
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ]
    for item in items:
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    used = {node.domain for node in graph.node}
    opsets = [opset for opset in model.opset_import if opset.domain in used]
    model.ClearField("opset_import")
    model.opset_import.extend(opsets)
    onnx.save(model, path)
