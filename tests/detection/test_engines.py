import numpy as np
from onnx import helper
from support.models import write_graph_model

from harken.detection.engines.base import FRAME_SCORES
from harken.detection.engines.onnx import OnnxEngine
from harken.detection.engines.scatter import without_adding_scatters
from harken.model.description import Description
from harken.model.timing import Timing

FRAMES = 4
CLASSES = 100
TERMS = 2000


def summing_graph(folder, reduction):
    """Rows of the waveform go to each of the frames in turn, as local windows' features do."""
    window = TERMS * CLASSES
    description = Description(
        classes=tuple(map(str, range(CLASSES))),
        timing=Timing(sample_rate=8000, window=window, frame=window // FRAMES, overlap=0),
    )
    constants = {
        "rows": np.int64([TERMS, 1, CLASSES]),
        "start": np.ones((FRAMES, 1, CLASSES), np.float32),
        "places": np.arange(TERMS)[:, None] % FRAMES,
    }
    nodes = [
        helper.make_node("Reshape", ["waveform", "rows"], ["terms"]),
        helper.make_node("ScatterND", ["start", "places", "terms"], ["sums"], reduction=reduction),
        helper.make_node("Transpose", ["sums"], ["frame_scores"], perm=[1, 0, 2]),
    ]
    return write_graph_model(folder, description, nodes, constants) / "model.onnx"


def test_a_stored_graph_that_scatters_loses_no_term_on_several_threads(tmp_path):
    graph = summing_graph(tmp_path, "add")
    stored = graph.read_bytes()
    window = np.random.default_rng(0).integers(0, 9, TERMS * CLASSES).astype(np.float32)
    expected = 1 + window.reshape(-1, FRAMES, CLASSES).sum(axis=0)
    engine = OnnxEngine(graph, threads=1).with_threads(4)
    for _ in range(20):
        np.testing.assert_array_equal(engine.run(window, [FRAME_SCORES])[FRAME_SCORES], expected)
    assert b"AddRows" in without_adding_scatters(graph)
    assert graph.read_bytes() == stored


def test_other_scatters_are_left_alone(tmp_path):
    assert without_adding_scatters(summing_graph(tmp_path, "none")) is None
