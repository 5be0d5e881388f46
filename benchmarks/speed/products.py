"""How fast this processor multiplies matrices, which limits every Transformer on it."""

import timeit
from collections.abc import Callable

import numpy as np
import torch
from onnx import helper, numpy_helper

from harken.detection.engines.onnx import open_session

# A feed-forward layer of PaSST, on one local window.
TOKENS = 602
INPUTS = 768
OUTPUTS = 3072
OPERATIONS = 2 * TOKENS * INPUTS * OUTPUTS


def seconds(library: str, precision: str) -> float:
    """The quickest of many such products, on all cores."""
    product = _in_torch() if library == "torch" else _in_onnx_runtime(precision)
    return min(timeit.repeat(product, number=1, repeat=30))


def _in_torch() -> Callable[[], object]:
    features = torch.randn(TOKENS, INPUTS)
    weights = torch.randn(OUTPUTS, INPUTS)
    return lambda: torch.nn.functional.linear(features, weights)


def _in_onnx_runtime(precision: str) -> Callable[[], object]:
    in_int8 = precision == "int8"
    rng = np.random.default_rng(0)
    features = rng.integers(0, 256, (TOKENS, INPUTS)).astype("uint8" if in_int8 else precision)
    weights = rng.integers(-64, 64, (INPUTS, OUTPUTS)).astype(precision)
    node = helper.make_node("MatMulInteger" if in_int8 else "MatMul", ["x", "w"], ["y"])
    kind = helper.np_dtype_to_tensor_dtype(features.dtype)
    graph = helper.make_graph(
        [node],
        "product",
        [helper.make_tensor_value_info("x", kind, features.shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(weights, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    session = open_session(model.SerializeToString())
    return lambda: session.run(None, {"x": features})
