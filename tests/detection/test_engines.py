import numpy as np
import pytest
from onnx import helper
from support.models import write_graph_model
from support.places import ROOT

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


def test_a_stored_graph_that_scatters_loses_no_term_on_several_threads(tmp_path, monkeypatch):
    monkeypatch.setattr("harken.detection.engines.onnx._LARGEST_TINY_GRAPH", 0)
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


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_a_tiny_float32_network_gives_the_same_bits_on_any_threads(threads):
    alone = OnnxEngine(ROOT / "tests/stored/format-2/mat-sed/model.onnx", threads=1)
    window = np.random.default_rng(0).normal(0, 0.1, 32_000).astype(np.float32)
    expected = alone.run(window, [FRAME_SCORES])[FRAME_SCORES]
    shared = alone.with_threads(threads)
    np.testing.assert_array_equal(shared.run(window, [FRAME_SCORES])[FRAME_SCORES], expected)
    assert shared.side_by_side()[1] == threads
