"""Replacing the one operator that ONNX Runtime computes wrongly on several threads.

Its ScatterND loses terms when two threads add to the same row. The graphs of format 1 average
their local windows with it, and keep it when they are tuned or copied into an ensemble.
"""

import mmap
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto

_DOMAIN = "harken"
# ScatterND with one index for each row of updates, as a matrix product.
_ADD_ROWS = """
<domain: "{domain}", opset_import: ["" : {opset}]>
AddRows (data, indices, updates) => (result) {{
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    shape = Shape (data)
    count = Gather (shape, zero)
    rows = Range (zero, count, one)
    belongs = Equal (indices, rows)
    weights = CastLike (belongs, updates)
    sums = Einsum <equation = "ur,u...->r..."> (weights, updates)
    result = Add (data, sums)
}}
"""


def without_adding_scatters(graph: Path) -> bytes | None:
    """The graph with a matrix product for each such operator, or None if it has none."""
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        if contents.find(b"ScatterND") < 0:
            return None
    import onnx  # It is slow to load, and few graphs get this far.

    model = onnx.load(graph)
    scatters = _scatters_that_add_rows(model.graph)
    if not scatters:
        return None
    for node in scatters:
        node.domain = _DOMAIN
        node.op_type = "AddRows"
        node.ClearField("attribute")
    opset = next(each.version for each in model.opset_import if not each.domain)
    model.functions.append(
        onnx.parser.parse_function(_ADD_ROWS.format(domain=_DOMAIN, opset=opset))
    )
    model.opset_import.append(onnx.helper.make_opsetid(_DOMAIN, 1))
    return model.SerializeToString()


def _scatters_that_add_rows(graph: "GraphProto") -> list["NodeProto"]:
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for value in graph.value_info:
        shapes[value.name] = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
    return [
        node
        for node in graph.node
        if node.op_type == "ScatterND"
        and any(attribute.s == b"add" for attribute in node.attribute)
        and shapes.get(node.input[1], [])[1:] == [1]
    ]
