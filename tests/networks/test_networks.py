import numpy as np
import pytest
import torch
from support.networks import tiny_network

from harken.convert.export import export_graph
from harken.detection.engines.onnx import OnnxEngine
from harken.networks.layers import front_ends as frontends
from harken.networks.layers.attention import RelativeAttention, attend
from harken.networks.layers.context import build_context
from harken.networks.layers.features import local_features
from harken.networks.layers.heads import linear_softmax
from harken.networks.settings import ContextSettings, Fusion, MatSedSettings
from harken.networks.trainable import ForwardOptions


@pytest.mark.parametrize("frames", [9, 260])
def test_position_logits_of_a_constant_input_depend_on_distance_alone(frames):
    torch.manual_seed(0)
    attention = RelativeAttention(width=16, heads=2, frames=frames)
    logits = torch.cat(
        list(attention.position_logits(torch.randn(3, 1, 16).expand(-1, frames, -1))), dim=2
    )
    torch.testing.assert_close(logits[..., 1:, 1:], logits[..., :-1, :-1])
    by_distance = torch.cat([logits[0, 0, 1:, 0], logits[0, 0, 0]])
    assert len(by_distance.unique()) == 2 * frames - 1


@pytest.mark.parametrize(
    ("kind", "context", "frame"),
    [
        ("whisper", "relative", 0.01),
        ("whisper", "gru", 0.04),
        ("passt", "conformer", 0.02),
        ("passt", "absolute", 0.2),
        ("beats", "relative", 0.04),
    ],
)
def test_every_context_network_trains_and_exports(kind, context, frame, tmp_path):
    network = tiny_network(kind, context, frame=frame, fusion=Fusion(window=1.0, step=0.4))
    waveform = 0.1 * torch.randn(2, 200 * network.encoder.front_end.hop)
    prediction = network.predict(network.prepare(waveform), ForwardOptions(network.settings.fusion))
    assert prediction.frames.shape == (2, round(2 / frame), 3)
    (prediction.frames.sum() + prediction.tags.sum()).backward()
    assert [name for name, parameter in network.named_parameters() if parameter.grad is None] == []

    export_graph(network, waveform.shape[1], tmp_path / "model.onnx")
    frames, clip = OnnxEngine(tmp_path / "model.onnx")(waveform[1].numpy())
    with torch.no_grad():
        expected_frames, expected_clip = network(waveform)
    np.testing.assert_allclose(frames, expected_frames[1], atol=1e-4)
    np.testing.assert_allclose(clip, expected_clip[1], atol=1e-4)
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


def test_a_committee_learns_one_member_at_a_time_and_detects_with_all():
    committee, features = (
        build_context(ContextSettings(kind="gru", width=4, heads=1, members=3), 6, 50),
        torch.randn(2, 50, 6),
    )
    each = torch.stack([member(features) for member in committee], dim=2)
    learning = committee(features).unflatten(2, (3, 4))
    answering = learning.any(dim=3)
    assert (answering.sum(dim=2) == 1).all() and answering.any(dim=1).all()
    torch.testing.assert_close(learning[answering], each[answering])
    with torch.no_grad():
        torch.testing.assert_close(committee(features), each.flatten(2) / 3)
    torch.testing.assert_close(committee.eval()(features), each.flatten(2) / 3)


def test_channel_dropout_hides_a_channel_for_the_whole_window():
    torch.manual_seed(0)
    context = build_context(ContextSettings(width=200, heads=1, channel_dropout=0.25), 200, 9)
    context.network, features = torch.nn.Identity(), torch.ones(4, 9, 200)
    seen = context(features)
    assert (seen == seen[:, :1]).all()
    assert ((seen == 0).float().mean(), seen.mean()) == pytest.approx((0.25, 1), abs=0.06)
    assert (context.eval()(features) == 1).all()


def test_detecting_runs_no_layer_past_the_last_tap():
    network, ran = tiny_network(), []
    for index, block in enumerate(network.encoder.blocks):
        block.register_forward_hook(lambda *_, index=index: ran.append(index))
    network(torch.randn(1, 32_000))
    assert ran == [0, 1]


def test_every_parameter_is_in_one_part():
    network = tiny_network("passt", tagging="attention")
    grouped = [id(parameter) for part in network.parts().values() for parameter in part]
    assert sorted(grouped) == sorted(map(id, network.parameters()))


@pytest.mark.parametrize(
    ("window", "step"), [(5.12, 0.31), (5.12, 0.49), (3.0, 3.0), (4.0, 3.5), (20.0, 1.0)]
)
def test_local_windows_put_each_frame_back_where_it_came_from(window, step):
    mel = torch.arange(2000.0).reshape(2, 1, 1000)
    torch.testing.assert_close(
        local_features(mel, lambda part: part.mT, Fusion(window=window, step=step), 1), mel.mT
    )


@pytest.mark.parametrize(("cover", "uncovered"), [(True, 0), (False, 14)])
def test_only_imported_models_leave_the_last_frames_uncovered(cover, uncovered):
    network = tiny_network("passt", window=10.0, frame=0.01).eval()
    local = network.local_features(
        torch.randn(1, 128, 1000), ForwardOptions(Fusion(cover_every_frame=cover))
    )
    assert int((local[0] == 0).all(dim=1).sum()) == uncovered


def test_linear_softmax_favours_confident_frames():
    scores = torch.tensor([[[0.8, 0.0], [0.2, 0.0]]])
    torch.testing.assert_close(linear_softmax(scores), torch.tensor([[0.68, 1e-7]]))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"frame": 0.015}, "multiple"),
        ({"frame": 0.03}, "whole number"),
        ({"overlap": 10}, "overlap"),
        ({"window": 20}, "at most"),
    ],
)
def test_impossible_timing_is_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        MatSedSettings(**settings).check_encoder("passt")


def test_the_level_does_not_matter_until_the_gain_runs_out():
    network, waveform = tiny_network(most_gain=40).eval(), torch.rand(1, 32_000) - 0.5
    loud, soft, faint = (network.prepare(gain * waveform) for gain in (1, 0.03, 0.002))
    torch.testing.assert_close(soft, loud, atol=1e-3, rtol=0)
    assert (loud - faint).mean() == pytest.approx(
        20 * network.encoder.front_end.units_per_decibel, abs=0.01
    )


@pytest.mark.parametrize(
    ("rate", "size", "hop"), [(16_000, 2048, 256), (32_000, 1024, 512), (16_000, 402, 100)]
)
def test_the_split_transform_is_the_fourier_transform(rate, size, hop):
    waveform, front_end = torch.randn(2, 5003), frontends.CrnnFrontEnd(rate, size, hop, bands=20)
    spectra = torch.stft(waveform, size, hop, window=front_end.window, return_complex=True).abs()
    corners = 700 * torch.linspace(0, np.log1p(8000 / 700), 22).expm1()
    filters = frontends._triangles(torch.arange(size // 2 + 1) * (rate / size), corners)
    torch.testing.assert_close(
        front_end(waveform), 20 * (filters @ spectra).log10(), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("clips_of_bias", [1, 3])
def test_attention_by_heads_equals_the_fused_kernel(clips_of_bias):
    query, key, value, bias = *torch.randn(3, 3, 700, 8), torch.randn(clips_of_bias, 2, 700, 700)
    fused = attend(query, key, value, 2, bias)
    torch.testing.assert_close(attend(query, key, value, 2, bias.clone().requires_grad_()), fused)
    halved = attend(query.bfloat16(), key.bfloat16(), value.bfloat16(), 2)
    torch.testing.assert_close(halved.float(), attend(query, key, value, 2), atol=0.03, rtol=0)
