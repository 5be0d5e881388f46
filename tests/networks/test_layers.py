import numpy as np
import pytest
import torch

from harken.networks.layers.attention import RelativeAttention, attend
from harken.networks.layers.context import build_context
from harken.networks.layers.features import local_features
from harken.networks.layers.front_ends import Stft
from harken.networks.layers.heads import linear_softmax
from harken.networks.settings import ContextSettings, Fusion

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("frames", [9, 260])
def test_position_logits_of_a_constant_input_depend_on_distance_alone(frames):
    attention = RelativeAttention(width=16, heads=2, frames=frames)
    constant = torch.randn(3, 1, 16).expand(-1, frames, -1)
    logits = torch.cat(list(attention.position_logits(constant)), dim=2)
    torch.testing.assert_close(logits[..., 1:, 1:], logits[..., :-1, :-1])
    by_distance = torch.cat([logits[0, 0, 1:, 0], logits[0, 0, 0]])
    assert len(by_distance.unique()) == 2 * frames - 1


@pytest.mark.parametrize("clips_of_bias", [1, 3])
def test_attention_by_heads_equals_the_fused_kernel(clips_of_bias):
    query, key, value = torch.randn(3, 3, 700, 8)
    bias = torch.randn(clips_of_bias, 2, 700, 700)
    by_heads = attend(query, key, value, 2, bias.clone().requires_grad_())
    torch.testing.assert_close(by_heads, attend(query, key, value, 2, bias))
    in_bfloat16 = attend(query.bfloat16(), key.bfloat16(), value.bfloat16(), 2)
    torch.testing.assert_close(in_bfloat16.float(), attend(query, key, value, 2), atol=0.03, rtol=0)


def test_a_committee_learns_one_member_at_a_time_and_detects_with_all():
    committee = build_context(ContextSettings(kind="gru", width=4, heads=1, members=3), 6, 50)
    features = torch.randn(2, 50, 6)
    each = torch.stack([member(features) for member in committee], dim=2)

    learning = committee(features).unflatten(2, (3, 4))
    chosen = learning.any(dim=3)  # (batch, frames, members)
    assert (chosen.sum(dim=2) == 1).all()
    assert chosen.any(dim=1).all()
    torch.testing.assert_close(learning[chosen], each[chosen])

    with torch.no_grad():
        torch.testing.assert_close(committee(features), each.flatten(2) / 3)
    torch.testing.assert_close(committee.eval()(features), each.flatten(2) / 3)


def test_channel_dropout_hides_a_channel_for_the_whole_window():
    context = build_context(ContextSettings(width=200, heads=1, channel_dropout=0.25), 200, 9)
    context.network = torch.nn.Identity()
    features = torch.ones(4, 9, 200)
    seen = context(features)
    assert (seen == seen[:, :1]).all()
    assert (seen == 0).float().mean() == pytest.approx(0.25, abs=0.06)
    assert seen.mean() == pytest.approx(1, abs=0.06)
    assert (context.eval()(features) == 1).all()


@pytest.mark.parametrize(
    ("window", "step"), [(5.12, 0.31), (5.12, 0.49), (3.0, 3.0), (4.0, 3.5), (20.0, 1.0)]
)
def test_local_windows_put_each_frame_back_where_it_came_from(window, step):
    mel = torch.arange(2000.0).reshape(2, 1, 1000)
    features = local_features(mel, lambda part: part.mT, Fusion(window=window, step=step), 1)
    torch.testing.assert_close(features, mel.mT)


def test_linear_softmax_favours_confident_frames():
    scores = torch.tensor([[[0.8, 0.0], [0.2, 0.0]]])
    torch.testing.assert_close(linear_softmax(scores), torch.tensor([[0.68, 1e-7]]))


@pytest.mark.parametrize(
    ("rate", "size", "fft_size", "hop"),
    [
        (16_000, 2048, 2048, 256),
        (32_000, 800, 1024, 320),
        (16_000, 400, 400, 160),
        (16_000, 402, 402, 100),
    ],
)
def test_the_split_transform_is_the_fourier_transform(rate, size, fft_size, hop):
    waveform = torch.randn(2, 5003)
    window = torch.hann_window(size)
    stft = Stft(rate, window, fft_size, hop, highest_hertz=8000)
    wanted = stft.hertz <= 8000
    bins = (stft.hertz[wanted] * fft_size / rate).round().long()
    assert sorted(bins.tolist()) == list(range(8000 * fft_size // rate + 1))
    expected = torch.stft(waveform, fft_size, hop, size, window, return_complex=True).abs()
    np.testing.assert_allclose(stft(waveform)[:, wanted].sqrt(), expected[:, bins], atol=1e-3)
