import numpy as np
import pytest
import torch

from harken.convert.export import export_graph
from harken.detection.engines.onnx import OnnxEngine
from harken.detection.engines.torch import TorchEngine
from harken.networks.cnn import Cnn
from harken.networks.settings import CnnSettings

pytestmark = pytest.mark.slow

WINDOW = 8080


@pytest.fixture(scope="module")
def engine():
    """With an odd number of frames, which fill no whole number of steps."""
    torch.manual_seed(0)
    sizes = {"bands": 16, "channels": (4, 4, 4, 8, 8), "width": 8}
    timing = {"sample_rate": 8000, "frame": 0.01, "window": 1.01, "overlap": 0.1}
    return TorchEngine(Cnn(CnnSettings(band=(200, 3000), **sizes, **timing), 3))


def noise(samples=WINDOW):
    return np.random.default_rng(0).normal(0, 0.1, samples).astype(np.float32)


def test_the_graph_gives_what_the_network_does(engine, tmp_path):
    export_graph(engine._network, WINDOW, tmp_path / "model.onnx")
    window = np.pad(noise(6000), (0, WINDOW - 6000))
    expected = engine.run(window, engine.outputs)
    given = OnnxEngine(tmp_path / "model.onnx").run(window, engine.outputs)
    assert expected["edge_scores"].shape == (101, 2, 3)
    for name, values in expected.items():
        np.testing.assert_allclose(given[name], values, atol=1e-3)


def test_a_recording_s_level_and_offset_change_nothing(engine):
    loud = engine.run(noise(), ["frame_scores"])["frame_scores"]
    quiet = engine.run(noise() / 1000 + np.float32(1e-3), ["frame_scores"])["frame_scores"]
    np.testing.assert_allclose(quiet, loud, atol=1e-3)
