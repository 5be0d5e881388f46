"""Turning the loops that a network has marked into ONNX's Scan."""

import onnx
from onnx import helper

from harken.networks.layers.loops import BEGIN, END


def close_loops(graph: onnx.GraphProto) -> None:
    """Move each node that depends on a loop's item into that loop. Loops are not nested.

    The weights stay outside, where the rest of the graph shares them.
    """
    types = {value.name: value for value in graph.value_info}
    # For each tensor in a loop, that loop's nodes so far.
    loop_of: dict[str, list[onnx.NodeProto]] = {}
    outside = []
    for node in graph.node:
        loop = next((loop_of[name] for name in node.input if name in loop_of), None)
        if node.op_type == BEGIN:
            loop_of[node.output[0]] = [node]
        elif loop is None:
            outside.append(node)
        elif node.op_type == END:
            outside.append(_scan([*loop, node], types))
        else:
            loop.append(node)
            loop_of |= dict.fromkeys(node.output, loop)
    graph.ClearField("node")
    graph.node.extend(outside)
    graph.ClearField("value_info")
    graph.value_info.extend(value for name, value in types.items() if name not in loop_of)


def _scan(loop: list[onnx.NodeProto], types: dict[str, onnx.ValueInfoProto]) -> onnx.NodeProto:
    begin, *nodes, end = loop
    body = helper.make_graph(nodes, end.name, [types[begin.output[0]]], [types[end.input[0]]])
    return helper.make_node(
        "Scan", begin.input, end.output, name=end.name, body=body, num_scan_inputs=1
    )
