import numpy as np
import pytest
import torch
from support.audio import write_audio
from support.networks import tiny_network

import harken
from harken.convert import export
from harken.convert.quantise import Verdict, quantise_whole
from harken.convert.writing import write_model
from harken.detection.engines.onnx import OnnxEngine
from harken.model.description import Description
from harken.model.timing import Timing
from harken.networks.settings import Fusion, MatSedSettings
from harken.networks.trainable import ForwardOptions

RATE = 32_000
AUDIO = np.random.default_rng(0).normal(0, 0.1, 4 * RATE).astype(np.float32)


def written(folder, precision):
    network = tiny_network("passt", fusion=Fusion(window=0.8, step=0.2))
    encoder = network.encoder.settings
    description = Description(
        classes=("a", "b", "c"),
        timing=Timing.of(encoder, network.settings),
        encoder=encoder,
        network=network.settings,
    )
    write_model(
        folder,
        network,
        description,
        precision,
        lambda _: lambda _: Verdict(True, ""),
        harken.EXAMPLE,
    )
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return written(tmp_path_factory.mktemp("model"), "float32")


def test_the_published_17_windows_thin_to_two():
    assert len(Fusion().windows(1000, 0.01).starts) == 16
    assert MatSedSettings(fusion=Fusion()).fewest_starts("passt") == (0,)
    assert MatSedSettings(fusion=Fusion(window=5, step=5)).fewest_starts("whisper") is None


@pytest.mark.parametrize("kind", ["passt", "whisper", "beats"])
@pytest.mark.parametrize("window", [0.4, 0.62, 1.0, 1.16])
def test_thinned_windows_leave_no_gap(kind, window):
    network = tiny_network(kind, fusion=Fusion(window=window, step=0.1)).eval()
    how = ForwardOptions(
        network.settings.fusion, local_starts=torch.tensor(network.settings.fewest_starts(kind))
    )
    mel = network.prepare(torch.randn(1, 200 * network.encoder.front_end.hop))
    assert network.local_features(mel, how).any(dim=2).all()


def test_both_engines_thin_alike_and_drop_the_overlap(model, cli, tmp_path):
    exact, onnx = (
        harken.load(model, engine=engine).using(postprocess="none") for engine in ("torch", "onnx")
    )
    fast = exact.using(fast=True).using(threshold=0.2)
    assert (fast.local_starts, fast.description.timing.overlap) == ((0, 30), 0)
    assert exact.using(fast=True, overlap=0.2).description.timing.overlap == RATE / 5
    thin, full = (each.score(AUDIO, RATE).values for each in (fast, exact.using(overlap=0)))

    audio = write_audio(tmp_path / "a.wav", AUDIO, RATE)
    outcome = cli(
        "detect",
        audio,
        "--model",
        model,
        "--fast",
        "--postprocess",
        "none",
        "--scores",
        tmp_path / "scores",
    )
    assert (outcome.status, outcome.err) == (0, "")
    assert np.abs(thin - full).max() > 2e-3
    np.testing.assert_allclose(
        np.loadtxt(tmp_path / "scores/a.tsv", skiprows=1)[:, 2:], thin, atol=1e-4
    )
    np.testing.assert_allclose(onnx.using(overlap=0).score(AUDIO, RATE).values, full, atol=1e-4)


def test_int8_keeps_the_choice_of_windows(model, tmp_path):
    quantise_whole(model / "model.onnx", tmp_path / "int8.onnx")
    engine = OnnxEngine(tmp_path / "int8.onnx")
    usual, every, fewest = (
        engine(AUDIO[: 2 * RATE], starts)[0] for starts in (None, range(0, 60, 10), (0, 30))
    )
    assert engine.takes_starts and (usual == every).all() and (usual != fewest).any()


def test_a_rerun_with_fast_is_not_skipped(model, tmp_path):
    audio = write_audio(tmp_path / "a.wav", AUDIO, RATE)
    runs = [
        harken.detect(audio, tmp_path / "out", model=model, overlap=0, fast=fast)
        for fast in (False, True, True)
    ]
    assert [run.skipped for run in runs] == [0, 0, 1]


def test_a_graph_with_fixed_windows_says_so_and_still_runs(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "MatSed", type(None))  # As version 0.1 exported it.
    audio, model = (
        write_audio(tmp_path / "a.wav", AUDIO, RATE),
        written(tmp_path / "model", "float32"),
    )
    outcome = cli("detect", audio, "--model", model, "--fast")
    assert (outcome.status, outcome.out) == (
        0,
        cli("detect", audio, "--model", model, "--overlap", 0).out,
    )
    assert "fixed local windows" in outcome.err
