import numpy as np
import onnx
from onnx import helper
from support.models import write_graph_model

from harken.convert.graphs import write_folded
from harken.detection.engines.base import FRAME_SCORES
from harken.detection.engines.onnx import OnnxEngine
from harken.model.description import Description
from harken.model.timing import Timing

WINDOW = 100_000


def test_equal_constants_are_stored_once(tmp_path):
    timing = Timing(sample_rate=8000, window=WINDOW, frame=1, overlap=0)
    window, bias, other = np.random.default_rng(0).random((3, WINDOW), np.float32)
    constants = {"first": bias, "second": other, "third": bias, "last": np.int64([2])}
    nodes = [
        helper.make_node("Add", ["waveform", "first"], ["shifted"]),
        helper.make_node("Mul", ["shifted", "second"], ["scaled"]),
        helper.make_node("Sub", ["scaled", "third"], ["levels"]),
        helper.make_node("Unsqueeze", ["levels", "last"], ["frame_scores"]),
    ]
    description = Description(classes=("a",), timing=timing)
    graph = write_graph_model(tmp_path, description, nodes, constants) / "model.onnx"
    write_folded(onnx.load(graph), graph)
    assert graph.stat().st_size < 2.1 * bias.nbytes
    scores = OnnxEngine(graph).run(window, [FRAME_SCORES])[FRAME_SCORES]
    np.testing.assert_allclose(scores[:, 0], (window + bias) * other - bias, atol=1e-6)
