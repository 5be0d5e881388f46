"""Audio, models and checkpoints that the tests make for themselves."""

import json
import re
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import onnx
import pytest
import seeded
import torch
from onnx import TensorProto, helper, numpy_helper

from harken.detection.model import Description, Timing
from harken.networks.mat_sed import MatSed
from harken.networks.settings import ContextSettings, EncoderSettings, MatSedSettings
from harken.postprocess.settings import Postprocessing, Rule

ROOT = Path(__file__).parent.parent
CONFORMANCE = ROOT / "tests" / "conformance"
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="other people's data, which is not in the repository"
)


def write_audio(path, samples, rate, codec="pcm_f32le"):
    """Encode (samples,) or (samples, channels), or an iterator of such blocks."""
    blocks = iter([samples] if isinstance(samples, np.ndarray) else samples)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        track, written = None, 0
        for block in blocks:
            channels = 1 if block.ndim == 1 else block.shape[1]
            layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[channels]
            track = track or container.add_stream(codec, rate=rate, layout=layout)
            frame = av.AudioFrame.from_ndarray(
                block.astype(np.float32).reshape(1, -1), format="flt", layout=layout
            )
            frame.sample_rate, frame.pts = rate, written
            written += len(block)
            container.mux(track.encode(frame))
        container.mux(track.encode(None))
    return path


def tone(seconds, rate, frequency=440.0):
    return (0.5 * np.sin(2 * np.pi * frequency * np.arange(round(seconds * rate)) / rate)).astype(
        np.float32
    )


def burst(seconds, onset, offset, rate=16_000):
    samples = tone(seconds, rate)
    samples[: round(onset * rate)] = samples[round(offset * rate) :] = 0
    return samples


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


def tiny_network(kind="whisper", context="relative", classes=3, **settings):
    torch.manual_seed(0)
    encoder = EncoderSettings(kind=kind, width=16, heads=2, layers=3, taps=(1, 2))
    sizes = ContextSettings(kind=context, width=12, heads=2, layers=2)
    defaults = {"window": 2.0, "frame": 0.02, "overlap": 0.4, "context": sizes}
    return MatSed(encoder, MatSedSettings(**defaults | settings), classes)


def published(layout):
    return {
        name: torch.from_numpy(value)
        for name, value in seeded.tensors(CONFORMANCE / f"{layout}.layout.json").items()
    }


def check_fixture(fixture, tolerance, **arrays):
    expected = np.load(CONFORMANCE / f"{fixture}.expected.npz")
    for name, array in arrays.items():
        np.testing.assert_allclose(
            np.asarray(array), expected[name], rtol=0, atol=tolerance, err_msg=name
        )


def published_small(layout):
    """The same names at a twelfth of the width, with two encoder blocks."""
    narrower = {768: 64, 2304: 192, 3072: 256} if "mn" not in layout else {}
    narrower |= {896: 192}
    generator, tensors = torch.Generator().manual_seed(0), {}
    for name, entry in json.loads((CONFORMANCE / f"{layout}.layout.json").read_text())[
        "tensors"
    ].items():
        if (
            not re.search(r"(^|\.)(blocks|layers)\.([2-9]|1[01])\.", name)
            and "same_as" not in entry
        ):
            shape = [narrower.get(size, size) for size in entry["shape"]]
            if re.search("pos_bias|grep_a|attention_bias|pos_conv", name):
                shape = [{12: 1, 48: 4}.get(size, size) for size in shape]
            tensors[name] = entry["mean"] + entry["std"] * torch.randn(shape, generator=generator)
    return tensors


def run_python(code, *arguments, **options):
    """Standard output of a fresh interpreter."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout
