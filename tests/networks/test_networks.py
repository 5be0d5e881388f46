import numpy as np
import onnx
import pytest
import torch
from support.networks import noise_for, tiny_encoder, tiny_network
from torch.utils.flop_counter import FlopCounterMode

from harken.convert.export import export_graph
from harken.detection.engines.base import OUTPUTS
from harken.detection.engines.onnx import OnnxEngine
from harken.networks.crnn import Crnn
from harken.networks.encoders import FAMILIES, build_encoder
from harken.networks.settings import CrnnSettings, Fusion
from harken.networks.trainable import ForwardOptions

pytestmark = pytest.mark.slow

FUSION = Fusion(window=1.0, step=0.4)


def tiny_crnn(kind):
    torch.manual_seed(0)
    settings = CrnnSettings(
        window=2.0,
        overlap=0.2,
        spectrum=0.032,
        bands=16,
        channels=(4,) * 7,
        gru_width=4,
        exchanges=2,
        exchange_width=8,
    )
    return Crnn(tiny_encoder(kind) if kind else None, settings, 3)


def without_gradient(network):
    learning = {name: each for name, each in network.named_parameters() if each.requires_grad}
    return [name for name, parameter in learning.items() if parameter.grad is None]


def check_export(network, path):
    waveform = noise_for(network)
    export_graph(network, waveform.shape[1], path)
    outputs = OnnxEngine(path).run(waveform[1].numpy(), OUTPUTS)
    with torch.no_grad():
        expected = network(waveform)
    for name in OUTPUTS:
        np.testing.assert_allclose(outputs[name], expected[name][1], atol=2e-4, err_msg=name)
    assert len(outputs["embeddings"]) == len(outputs["frame_scores"])
    nodes = onnx.load(path).graph.node
    assert {node.domain for node in nodes} == {""}
    # ONNX Runtime's threads lose terms in a ScatterND that adds.
    scatters = [node for node in nodes if node.op_type == "ScatterND"]
    assert all(attribute.s != b"add" for node in scatters for attribute in node.attribute)
    assert b"site-packages" not in path.read_bytes()


@pytest.mark.parametrize(
    ("kind", "context", "settings"),
    [
        ("whisper", "gru", {"frame": 0.04, "pooling": 4, "remove_offset": True, "most_gain": 20}),
        ("passt", "conformer", {"frame": 0.02}),
        ("beats", "relative", {"frame": 0.04, "mixing": "concatenate"}),
        ("mobilenet", "absolute", {"frame": 0.2}),
    ],
)
def test_mat_sed_trains_and_exports(kind, context, settings, tmp_path):
    network = tiny_network(kind, context, fusion=FUSION, **settings)
    prediction = network.predict(network.prepare(noise_for(network)), ForwardOptions(FUSION))
    assert prediction.frames.shape == (2, round(2 / settings["frame"]), 3)
    (prediction.frames.sum() + prediction.tags.sum()).backward()
    assert without_gradient(network) == []
    check_export(network, tmp_path / "model.onnx")


@pytest.mark.parametrize("kind", [None, *FAMILIES])
def test_the_crnn_learns_beside_any_encoder_or_none(kind):
    network = tiny_crnn(kind).train()
    prediction = network.predict(network.encode_frozen(noise_for(network)))
    assert prediction.frames.shape == (2, 31, 3)
    prediction.clip.sum().backward()
    assert without_gradient(network) == []


@pytest.mark.parametrize("kind", [None, "mobilenet"])
def test_the_crnn_exports(kind, tmp_path):
    check_export(tiny_crnn(kind), tmp_path / "model.onnx")


@pytest.mark.parametrize(("kind", "pooling"), [*((kind, 1) for kind in FAMILIES), ("whisper", 4)])
def test_each_layer_has_the_width_and_stride_that_it_states(kind, pooling):
    encoder = build_encoder(tiny_encoder(kind, pooling=pooling)).eval()
    mel = encoder.front_end(torch.randn(1, 2 * encoder.settings.family.sample_rate))
    for layer, tokens in enumerate(encoder(mel), start=1):
        width, stride = encoder.shape(layer)
        _, rows, columns, channels = encoder.grid(tokens).shape
        assert channels == width
        assert 0 <= 200 - columns * stride <= encoder.settings.family.remainder
        times = encoder.times(tokens, layer)
        assert len(times) == rows * columns
        assert times.unique().diff().numpy() == pytest.approx(stride / 100, abs=1e-5)


@pytest.mark.parametrize("kind", FAMILIES)
def test_no_spectrogram_is_a_convolution_which_a_gpu_may_round_to_tf32(kind):
    network = tiny_crnn(kind)
    with FlopCounterMode(display=False) as counter:
        network.front_end(noise_for(network))
        network.encoder.front_end(noise_for(network))
    assert set(counter.get_flop_counts()["Global"]) <= {torch.ops.aten.mm, torch.ops.aten.bmm}


def test_a_frozen_encoder_stays_in_eval_mode():
    network = tiny_network()
    assert network.train().encoder.training
    network.encoder.requires_grad_(False)
    assert not network.train().encoder.training


def test_fine_tuning_keeps_a_cnn_s_batch_statistics():
    network = tiny_network("mobilenet").train()
    before = [buffer.clone() for buffer in network.buffers()]
    network.predict(network.prepare(noise_for(network)))
    torch.testing.assert_close(list(network.buffers()), before, atol=0, rtol=0)


def test_detecting_runs_no_layer_past_the_last_tap():
    network = tiny_network()
    ran = []
    for block in network.encoder.blocks:
        block.register_forward_hook(lambda module, *_: ran.append(module))
    network(noise_for(network))
    assert ran == list(network.encoder.blocks[:2])


def test_a_network_detects_with_other_local_windows_and_keeps_its_own():
    network = tiny_network().eval()
    waveform = noise_for(network)
    fused = network.as_detector(FUSION)(waveform)
    torch.testing.assert_close(fused, tiny_network(fusion=FUSION).eval()(waveform))
    assert not torch.allclose(fused["frame_scores"], network(waveform)["frame_scores"])


@pytest.mark.parametrize("kind", ["passt", "mobilenet"])
def test_every_parameter_is_in_one_part(kind):
    network = tiny_network(kind, tagging="attention")
    grouped = [id(parameter) for part in network.parts().values() for parameter in part]
    assert sorted(grouped) == sorted(map(id, network.parameters()))


@pytest.mark.parametrize(("cover", "uncovered"), [(True, 0), (False, 14)])
def test_only_imported_models_leave_the_last_frames_uncovered(cover, uncovered):
    network = tiny_network("passt", window=10.0, frame=0.01).eval()
    options = ForwardOptions(Fusion(cover_every_frame=cover))
    local = network.local_features(torch.randn(1, 128, 1000), options)
    assert int((local[0] == 0).all(dim=1).sum()) == uncovered


def test_the_level_does_not_matter_until_the_gain_runs_out():
    network = tiny_network(most_gain=40).eval()
    waveform = torch.rand(1, 32_000) - 0.5
    loud, soft, faint = (network.prepare(gain * waveform) for gain in (1, 0.03, 0.002))
    torch.testing.assert_close(soft, loud, atol=1e-3, rtol=0)
    twenty_decibels = 20 * network.encoder.front_end.units_per_decibel
    assert (loud - faint).mean() == pytest.approx(twenty_decibels, abs=0.01)


@pytest.mark.parametrize("padding", [0, 20_000])
def test_an_offset_does_not_matter_even_in_a_short_recording(padding):
    network = tiny_network(most_gain=40, remove_offset=True).eval()
    recording = 0.1 * noise_for(network)[:, padding:]
    clean, shifted = (
        network.prepare(torch.nn.functional.pad(recording + offset, (0, padding)))
        for offset in (0, 0.2)
    )
    torch.testing.assert_close(shifted, clean, atol=1e-3, rtol=0)
