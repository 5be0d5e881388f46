"""A network as an ONNX graph, from a window of samples to its named outputs."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from harken.convert.graphs import tidy, write_folded
from harken.convert.loops import close_loops
from harken.convert.recurrence import RecurrenceAsOperator
from harken.detection.engines.base import LOCAL_STARTS, OUTPUTS, WAVEFORM
from harken.detection.engines.torch import output_names
from harken.networks.mat_sed import MatSed

# The first with an Attention operator.
_OPSET = 23


def export_graph(network: nn.Module, window: int, path: Path) -> None:
    """Write a detector's float32 graph.

    Where fewer local windows would do, their starts are an optional input.
    """
    optional = {}
    if isinstance(network, MatSed):
        settings = network.settings
        if settings.fusion and settings.fast_starts(network.encoder.settings):
            starts = settings.fusion.windows(settings.frames, settings.frame).starts
            optional[LOCAL_STARTS] = torch.tensor(starts)
    outputs = output_names(network)
    export_module(network, {WAVEFORM: torch.zeros(1, window)}, outputs, path, optional)


def export_module(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    path: Path,
    optional: Mapping[str, Tensor] | None = None,
) -> None:
    """Write a graph. `optional` has the default of each further input, which has any length."""
    optional = optional or {}
    model = _trace(module, {**inputs, **optional}, outputs, any_length=list(optional))
    write_folded(model, path, {name: default.numpy() for name, default in optional.items()})


def export_weightless(network: nn.Module, window: int) -> onnx.ModelProto:
    """A detector's graph with each weight as an input, for `weightless` to fill."""
    inputs = {WAVEFORM: torch.zeros(1, window), **network.state_dict()}
    model = _trace(_Weightless(network.eval()), inputs, OUTPUTS)
    model.graph.ClearField("value_info")
    tidy(model)
    return model


class _Weightless(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.names = list(network.state_dict())

    def forward(self, waveform: Tensor, *weights: Tensor) -> dict[str, Tensor]:
        named = dict(zip(self.names, weights, strict=True))
        return torch.func.functional_call(self.network, named, (waveform,))


class _Traced(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.network = module

    def forward(self, *inputs: Tensor) -> Any:
        # In here, so that it sees each call before the exporter does.
        with RecurrenceAsOperator():
            return self.network(*inputs)


def _trace(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    any_length: Sequence[str] = (),
) -> onnx.ModelProto:
    shapes = [{0: torch.export.Dim.DYNAMIC} if name in any_length else None for name in inputs]
    with _quietly(), torch.no_grad():
        program = torch.onnx.export(
            _Traced(module).eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=(tuple(shapes),) if any_length else None,
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    close_loops(model.graph)
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the exporter, whose notes concern its own developers."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
