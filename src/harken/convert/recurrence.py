"""Exporting a GRU or an LSTM as ONNX's own operator, without tracing its steps."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class _Kind(NamedTuple):
    operator: str
    # For each of ONNX's gates, its place among torch's.
    gates: tuple[int, ...]
    attributes: dict[str, int]


_GRU = _Kind("GRU", (1, 0, 2), {"linear_before_reset": 1})
_LSTM = _Kind("LSTM", (0, 3, 1, 2), {})


class RecurrenceAsOperator(TorchFunctionMode):
    """While this is active, a GRU or an LSTM is traced as one operator for each layer.

    torch's exporter ends with the same graph, but first unrolls every frame, three times over, to
    learn the output's shape. That takes most of a small network's export.
    """

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if function is torch.gru:
            features, state, *others = args
            return _recur(_GRU, features, [state], *others)
        if function is torch.lstm:
            return _recur(_LSTM, *args)
        return function(*args, **(kwargs or {}))


def _recur(
    kind: _Kind,
    features: Tensor,
    initial_states: Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """`torch.lstm` in eval mode. `weights` has those of each direction of each layer in turn."""
    directions = 2 if bidirectional else 1
    per_layer = len(weights) // layers
    steps = features.transpose(0, 1) if batch_first else features
    final_states = []
    for layer in range(layers):
        own = weights[layer * per_layer : (layer + 1) * per_layer]
        states = [each.split(directions)[layer] for each in initial_states]
        steps, *final = _layer(kind, steps, states, own)
        final_states.append(final)
    outputs = steps.transpose(0, 1) if batch_first else steps
    return outputs, *map(torch.cat, zip(*final_states, strict=True))


def _layer(
    kind: _Kind, steps: Tensor, states: Sequence[Tensor], weights: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """Map (frames, batch, channels) to (frames, batch, directions * width), and the last states."""
    directions, batch, width = states[0].shape
    # A direction has the input's and the state's matrices, and then their biases if there are any.
    count = len(weights) // directions
    input_matrix, state_matrix, *biases = (
        _in_onnx_order(kind, torch.stack(list(weights[index::count]))) for index in range(count)
    )
    bias = torch.cat(biases, dim=1) if biases else None
    direction = "bidirectional" if directions == 2 else "forward"
    outputs, *final_states = torch.onnx.ops.symbolic_multi_out(
        kind.operator,
        [steps, input_matrix, state_matrix, bias, None, *states],
        {"hidden_size": width, "direction": direction, **kind.attributes},
        dtypes=[steps.dtype] * (1 + len(states)),
        shapes=[[len(steps), directions, batch, width], *(state.shape for state in states)],
    )
    return outputs.transpose(1, 2).flatten(2), *final_states


def _in_onnx_order(kind: _Kind, stacked: Tensor) -> Tensor:
    gates = stacked.chunk(len(kind.gates), dim=1)
    return torch.cat([gates[place] for place in kind.gates], dim=1)
