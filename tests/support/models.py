"""A model whose scores are known, and that needs no torch."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from harken.model.description import Description
from harken.model.timing import Timing
from harken.postprocess.settings import Postprocessing, Rule


def write_energy_model(folder, classes=("loud",), timing=None):
    """A model whose score for every class is the frame's root mean square: 20 ms frames in 10 s windows."""
    timing = timing or Timing(sample_rate=16_000, window=160_000, frame=320, overlap=16_000)
    constants = {
        "shape": [1, timing.frames, timing.frame],
        "last": [2],
        "time": [1],
        "tiles": [1, 1, len(classes)],
    }
    constants |= {"zero": [0], "end": [timing.frames * timing.frame]}
    nodes = [
        helper.make_node("Slice", ["waveform", "zero", "end", "time"], ["whole_frames"]),
        helper.make_node("Reshape", ["whole_frames", "shape"], ["framed"]),
        helper.make_node("Mul", ["framed", "framed"], ["squared"]),
        helper.make_node("ReduceMean", ["squared", "last"], ["power"]),
        helper.make_node("Sqrt", ["power"], ["level"]),
        helper.make_node("Tile", ["level", "tiles"], ["frame_scores"]),
        helper.make_node("ReduceMax", ["frame_scores", "time"], ["clip_scores"], keepdims=0),
    ]
    graph = helper.make_graph(
        nodes,
        "energy",
        [helper.make_tensor_value_info("waveform", TensorProto.FLOAT, [1, timing.window])],
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            for name in ("frame_scores", "clip_scores")
        ],
        [
            numpy_helper.from_array(np.array(value, np.int64), name)
            for name, value in constants.items()
        ],
    )
    folder.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    onnx.save(model, folder / "model.onnx")
    postprocessing = Postprocessing(default=Rule(method="none", length=0.1, threshold=0.05))
    Description(classes=classes, timing=timing, postprocessing=postprocessing).write(
        folder / "model.json"
    )
    return folder
