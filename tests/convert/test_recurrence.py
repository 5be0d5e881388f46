import numpy as np
import pytest
import torch
from torch import nn

from harken.convert.export import export_module
from harken.detection.engines.onnx import open_session

pytestmark = pytest.mark.slow


class Grus(nn.Module):
    def __init__(self):
        super().__init__()
        self.both_ways = nn.GRU(3, 4, num_layers=2, batch_first=True, bidirectional=True)
        self.one_way = nn.GRU(8, 5, bias=False)

    def forward(self, features):
        features, states = self.both_ways(features)
        return self.one_way(features)[0], states


def test_a_gru_of_any_kind_exports_with_the_same_outputs(tmp_path):
    torch.manual_seed(0)
    network = Grus()
    features = torch.randn(2, 7, 3)
    export_module(network, {"features": features}, ["outputs", "states"], tmp_path / "gru.onnx")
    outputs = open_session(tmp_path / "gru.onnx").run(None, {"features": features.numpy()})
    for output, expected in zip(outputs, network(features), strict=True):
        np.testing.assert_allclose(output, expected.detach(), atol=1e-5)
