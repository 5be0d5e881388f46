"""`fast`, which thins a MAT-SED's local windows."""

import shutil

import numpy as np
import onnx
import pytest
import torch
from support.audio import write_audio
from support.networks import description_of, noise_for, tiny_network

import harken
from harken.convert.int8 import linear_layers
from harken.convert.quantise import CheckResult, quantise_checked, quantise_whole, steadiness_check
from harken.convert.writing import write_model
from harken.detection.engines.base import FRAME_SCORES
from harken.detection.engines.onnx import OnnxEngine
from harken.networks.settings import Fusion
from harken.networks.trainable import ForwardOptions

pytestmark = pytest.mark.slow

RATE = 32_000
AUDIO = np.random.default_rng(0).normal(0, 0.1, 4 * RATE).astype(np.float32)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    network = tiny_network("passt", fusion=Fusion(window=0.8, step=0.2))
    check = steadiness_check([harken.EXAMPLE])
    write_model(folder, network, description_of(network), "float32", check, harken.EXAMPLE)
    return folder


def scores(model, engine, **options):
    detector = harken.load(model, engine=engine).using(postprocess="none", **options)
    return detector.score(AUDIO, RATE).values


@pytest.mark.parametrize("kind", ["passt", "whisper", "beats", "beats-strong", "mobilenet"])
@pytest.mark.parametrize("window", [0.4, 0.62, 1.0, 1.16])
def test_thinned_windows_leave_no_gap(kind, window):
    network = tiny_network(kind, fusion=Fusion(window=window, step=0.1)).eval()
    starts = torch.tensor(description_of(network).fast_starts)
    options = ForwardOptions(network.settings.fusion, local_starts=starts)
    mel = network.prepare(noise_for(network, clips=1))
    assert network.local_features(mel, options).any(dim=2).all()


def test_both_engines_thin_alike(model):
    thinned = scores(model, "torch", fast=True)
    full = scores(model, "torch", overlap=0)
    assert np.abs(thinned - full).max() > 2e-3
    np.testing.assert_allclose(scores(model, "onnx", fast=True), thinned, atol=1e-4)
    np.testing.assert_allclose(scores(model, "onnx", overlap=0), full, atol=1e-4)


def test_fast_drops_the_overlap_unless_one_is_given(model):
    detector = harken.load(model)
    assert detector.description.fast_starts == (0, 30)
    assert detector.using(fast=True).description.timing.overlap == 0
    assert detector.using(fast=True, overlap=0.2).description.timing.overlap == RATE / 5


def test_int8_keeps_the_choice_of_windows(model, tmp_path):
    def run(engine):
        return engine.run(AUDIO[: 2 * RATE], [FRAME_SCORES])[FRAME_SCORES]

    quantise_whole(model / "model.onnx", tmp_path / "int8.onnx")
    engine = OnnxEngine(tmp_path / "int8.onnx")
    assert (run(engine.with_local_starts(range(0, 60, 10))) == run(engine)).all()
    assert (run(engine.with_local_starts((0, 30))) != run(engine)).any()


def test_local_windows_share_the_layers_that_are_in_int8_and_those_that_are_not(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "mixed")
    graph = folder / "model.onnx"
    layers = len(linear_layers(onnx.load(graph)))
    results = [False, False, True]

    def check(reference):
        return lambda candidate: CheckResult(results.pop(0), "as scripted")

    quantise_checked(graph, harken.load(folder).description, "auto", check, AUDIO)
    assert len(linear_layers(onnx.load(graph))) == layers // 4
    (loop,) = [node for node in onnx.load(graph).graph.node if node.op_type == "Scan"]
    body = onnx.helper.get_node_attr_value(loop, "body")
    assert "MatMulInteger" in [node.op_type for node in body.node]
    onnx.checker.check_model(graph, full_check=True)
    np.testing.assert_allclose(scores(folder, "onnx"), scores(model, "onnx"), atol=0.05)


def test_a_rerun_with_fast_is_not_skipped(model, tmp_path):
    audio = write_audio(tmp_path / "a.wav", AUDIO, RATE)
    runs = [
        harken.detect(audio, tmp_path / "out", model=model, overlap=0, fast=fast)
        for fast in (False, True, True)
    ]
    assert [run.skipped for run in runs] == [0, 0, 1]
