import numpy as np
import onnx
import pytest
from onnx import helper
from support.models import write_graph_model

import harken
from harken.convert.int8 import round_weights
from harken.convert.quantise import CheckResult, psds_check, quantise_checked, steadiness_check
from harken.detection.detector import Detector
from harken.detection.engines.onnx import OnnxEngine
from harken.model.description import Description
from harken.model.timing import Timing

WIDTH = 8
DESCRIPTION = Description(
    classes=tuple("abcdefgh"),
    timing=Timing(sample_rate=8000, window=8000, frame=WIDTH, overlap=0),
)


@pytest.fixture
def graph(tmp_path):
    """Eight linear layers on frames of eight samples."""
    rng = np.random.default_rng(0)
    constants = {"shape": np.array([1, -1, WIDTH])}
    nodes = [helper.make_node("Reshape", ["waveform", "shape"], ["x0"])]
    for layer in range(8):
        rotation, _ = np.linalg.qr(rng.normal(size=(WIDTH, WIDTH)))
        constants[f"w{layer}"] = rotation.astype(np.float32)
        inputs = [f"x{layer}", f"w{layer}"]
        nodes.append(helper.make_node("MatMul", inputs, [f"x{layer + 1}"], name=f"layer{layer}"))
    nodes.append(helper.make_node("Sigmoid", ["x8"], ["frame_scores"]))
    return write_graph_model(tmp_path, DESCRIPTION, nodes, constants) / "model.onnx"


def layers_in_int8(graph):
    return sum(node.op_type == "MatMulInteger" for node in onnx.load(graph).graph.node)


@pytest.mark.parametrize(
    ("results", "precision", "expected", "layers"),
    [
        ([True], "auto", "int8", 8),
        ([False, False, True], "auto", "mixed", 6),
        ([False] * 4, "auto", "float32", 0),
        ([False], "int8", "int8", 8),
        ([], "float32", "float32", 0),
    ],
)
def test_int8_is_kept_only_as_far_as_it_passes(results, precision, expected, layers, graph):
    remaining = list(results)

    def check(reference):
        return lambda candidate: CheckResult(remaining.pop(0), "as scripted")

    description = quantise_checked(graph, DESCRIPTION, precision, check, harken.EXAMPLE)
    assert description.precision == expected
    assert layers_in_int8(graph) == layers
    assert remaining == []


def test_without_labels_the_scores_must_stay_close(graph):
    reference = Detector.of(OnnxEngine(graph), DESCRIPTION)
    check = steadiness_check([harken.EXAMPLE])
    description = quantise_checked(graph, DESCRIPTION, "auto", check, harken.EXAMPLE)
    assert description.provenance["int8_check"].startswith("8 of 8 layers in int8: 100.0%")
    assert not check(reference)(reference.using(classes=list("hgfedcba"))).passed


@pytest.mark.parametrize(("after", "passed"), [(0.496, True), (0.494, False)])
def test_with_labels_psds1_must_hardly_fall(after, passed):
    scores = {"float32": 0.5, "int8": after}
    assert psds_check(scores.get, otherwise=None)("float32")("int8").passed == passed


def test_a_psds1_with_no_room_to_fall_vouches_for_nothing():
    check = psds_check(lambda _: 0.0, otherwise=lambda _: lambda _: CheckResult(False, "unsteady"))
    assert check("float32")("int8") == (False, "unsteady")


@pytest.mark.parametrize(("precision", "expected"), [("auto", "float32"), ("int8", "int8")])
def test_a_cnn_is_not_tried_in_int8_unless_that_is_asked_for(precision, expected, tmp_path):
    constants = {
        "shape": np.array([1, 1, -1]),
        "kernels": np.ones((WIDTH, 1, 5 * WIDTH), np.float32),
        "head": np.eye(WIDTH, dtype=np.float32),
    }
    nodes = [
        helper.make_node("Reshape", ["waveform", "shape"], ["signal"]),
        helper.make_node("Conv", ["signal", "kernels"], ["maps"], strides=[WIDTH], pads=[16, 16]),
        helper.make_node("Transpose", ["maps"], ["features"], perm=[0, 2, 1]),
        helper.make_node("MatMul", ["features", "head"], ["frame_scores"], name="head"),
    ]
    graph = write_graph_model(tmp_path, DESCRIPTION, nodes, constants) / "model.onnx"

    def check(reference):
        return lambda candidate: CheckResult(True, "as scripted")

    description = quantise_checked(graph, DESCRIPTION, precision, check, harken.EXAMPLE)
    assert description.precision == expected


@pytest.mark.parametrize("inputs", [1, 2, 7, 500])
def test_no_pair_of_weights_can_overflow_16_bits(inputs):
    weights = np.random.default_rng(0).normal(size=(inputs, 300)).astype(np.float32)
    weights[:, 0] = 0
    weights[:, 1] = 1
    integers, scales = round_weights(weights)
    assert (np.abs(integers * scales - weights) <= 0.501 * scales).all()
    pairs = np.add.reduceat(integers.astype(int), range(0, inputs, 2))
    assert 255 * np.abs(pairs).max() < 2**15
    assert np.abs(integers).max() == 127
