"""A loop over a batch, which an exported graph keeps as a loop."""

from collections.abc import Callable

import torch
from torch import Tensor

# torch has no public way to export a loop. So its body is traced once between these two operators,
# and `convert.loops` then puts ONNX's Scan in their place.
DOMAIN = "harken"
BEGIN = "BeginLoop"
END = "EndLoop"


def traced_for_each(function: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
    """While exporting: apply a function to each item of a batch in turn, as a batch of one."""
    count = batch.shape[0]
    if count == 1:
        return function(batch)
    item = _marked(BEGIN, batch[:, None], (1, *batch.shape[1:]))
    result = function(item)
    return _marked(END, result, (count, *result.shape))[:, 0]


def _marked(operator: str, tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    return torch.onnx.ops.symbolic(
        f"{DOMAIN}::{operator}", [tensor], dtype=tensor.dtype, shape=shape, version=1
    )
