"""Models whose scores are known, and that need no torch."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from harken.model.description import Description
from harken.model.timing import Timing
from harken.postprocess.settings import Postprocessing, Rule

# Frames of 20 ms in windows of 10 s.
_TIMING = Timing(sample_rate=16_000, window=160_000, frame=320, overlap=16_000)


def write_energy_model(folder, classes=("loud",), timing=None):
    """A model whose score for every class is the frame's root mean square."""
    timing = timing or _TIMING
    constants = {
        "zero": np.int64([0]),
        "end": np.int64([timing.frames * timing.frame]),
        "time": np.int64([1]),
        "shape": np.int64([1, timing.frames, timing.frame]),
        "last": np.int64([2]),
        "tiles": np.int64([1, 1, len(classes)]),
    }
    nodes = [
        helper.make_node("Slice", ["waveform", "zero", "end", "time"], ["whole_frames"]),
        helper.make_node("Reshape", ["whole_frames", "shape"], ["framed"]),
        helper.make_node("Mul", ["framed", "framed"], ["squared"]),
        helper.make_node("ReduceMean", ["squared", "last"], ["power"]),
        helper.make_node("Sqrt", ["power"], ["level"]),
        helper.make_node("Tile", ["level", "tiles"], ["frame_scores"]),
    ]
    postprocessing = Postprocessing(default=Rule(method="none", length=0.1, threshold=0.05))
    description = Description(classes=classes, timing=timing, postprocessing=postprocessing)
    return write_graph_model(folder, description, nodes, constants)


def write_graph_model(folder, description, nodes, constants):
    """The nodes lead from `waveform` to `frame_scores`. A clip scores as its best frame."""
    timing = description.timing
    num_classes = len(description.classes)
    constants = constants | {"frame_axis": np.int64([1])}
    best = helper.make_node(
        "ReduceMax", ["frame_scores", "frame_axis"], ["clip_scores"], keepdims=0
    )
    graph = helper.make_graph(
        [*nodes, best],
        "model",
        [_floats("waveform", 1, timing.window)],
        [
            _floats("frame_scores", 1, timing.frames, num_classes),
            _floats("clip_scores", 1, num_classes),
        ],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    description.write(folder / "model.json")
    return folder


def _floats(name, *shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
