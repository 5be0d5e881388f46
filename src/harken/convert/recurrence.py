"""Exporting a GRU as ONNX's own operator, without tracing its steps."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class GruAsOperator(TorchFunctionMode):
    """While this is active, a GRU is traced as one operator for each layer.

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
            function = _gru
        return function(*args, **(kwargs or {}))


def _gru(
    features: Tensor,
    initial_states: Tensor,
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, Tensor]:
    """`torch.gru` in eval mode. `weights` has those of each direction of each layer in turn."""
    directions = 2 if bidirectional else 1
    per_layer = len(weights) // layers
    steps = features.transpose(0, 1) if batch_first else features
    final_states = []
    for layer, state in enumerate(initial_states.split(directions)):
        own = weights[layer * per_layer : (layer + 1) * per_layer]
        steps, final_state = _layer(steps, state, own)
        final_states.append(final_state)
    return steps.transpose(0, 1) if batch_first else steps, torch.cat(final_states)


def _layer(steps: Tensor, state: Tensor, weights: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Map (frames, batch, channels) to (frames, batch, directions * width), and the last state."""
    directions, batch, width = state.shape
    # A direction has the input's and the state's matrices, and then their biases if there are any.
    kinds = len(weights) // directions
    input_matrix, state_matrix, *biases = (
        _in_onnx_order(torch.stack(list(weights[kind::kinds]))) for kind in range(kinds)
    )
    bias = torch.cat(biases, dim=1) if biases else None
    outputs, final_state = torch.onnx.ops.symbolic_multi_out(
        "GRU",
        [steps, input_matrix, state_matrix, bias, None, state],
        {
            "hidden_size": width,
            "direction": "bidirectional" if directions == 2 else "forward",
            "linear_before_reset": 1,
        },
        dtypes=[steps.dtype, steps.dtype],
        shapes=[[len(steps), directions, batch, width], state.shape],
    )
    return outputs.transpose(1, 2).flatten(2), final_state


def _in_onnx_order(gates: Tensor) -> Tensor:
    reset, update, candidate = gates.chunk(3, dim=1)
    return torch.cat([update, reset, candidate], dim=1)
