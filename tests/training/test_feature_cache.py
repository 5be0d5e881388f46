import numpy as np
import pytest
import torch
from support.networks import tiny_network

from harken.networks.settings import Fusion
from harken.networks.trainable import ForwardOptions
from harken.training import feature_cache
from harken.training.feature_cache import FeatureCache
from harken.training.frozen import CachedMatSed
from harken.training.recipe.settings import Augmentation

FUSION = Fusion(window=1.0, step=0.4)


def noise(network, clips=2):
    return 0.1 * torch.randn(
        clips, 200 * network.encoder.front_end.hop, generator=torch.Generator().manual_seed(0)
    )


@pytest.mark.parametrize(
    ("kind", "frame"), [("whisper", 0.01), ("whisper", 0.04), ("passt", 0.01), ("beats", 0.04)]
)
@pytest.mark.parametrize("fusion", [None, FUSION])
def test_cached_features_give_the_network_s_own_prediction(kind, frame, fusion, tmp_path):
    network = tiny_network(kind, frame=frame).eval()
    for parameter in (*network.pool.parameters(), *network.encoder.norm.parameters()):
        parameter.data += 0.3 * torch.randn_like(parameter)
    cached, waveform = (
        CachedMatSed(network, FeatureCache(network, fusion, tmp_path, False, False)),
        noise(network),
    )
    for options in (ForwardOptions(), ForwardOptions(fusion)):
        expected = network.predict(network.prepare(waveform), options)
        torch.testing.assert_close(
            cached.predict(cached.prepare(waveform), options), expected, atol=2e-3, rtol=0
        )


def test_only_what_changes_the_features_changes_their_file(tmp_path):
    def files(network=None, fusion=FUSION, augmentation=None, half=False):
        return FeatureCache(network or tiny_network(), fusion, tmp_path, half, False).files(
            samples, augmentation
        )

    samples, retrained, other_context = (
        noise(tiny_network())[0].numpy(),
        tiny_network(),
        tiny_network(context="gru"),
    )
    retrained.encoder.blocks[0].attention.output.bias.data += 0.1
    usual = files()
    assert (
        files(other_context, FUSION.model_copy(update={"weight": 1.0}), Augmentation(time_shift=1))
        == usual
    )
    assert files(fusion=None) == usual[:1]
    assert files(fusion=Fusion(window=1.0, step=0.5))[1] != usual[1]
    changed = [
        files(retrained),
        files(tiny_network(most_gain=20)),
        files(tiny_network(frame=0.04)),
        files(half=True),
    ]
    changed.append(files(augmentation=Augmentation(frequency_warp=0.1)))
    assert len({path for paths in (usual, *changed) for path in paths}) == 12


def test_int8_features_are_close_or_are_not_used(tmp_path, monkeypatch):
    def features(folder, int8):
        return np.load(
            FeatureCache(network, None, tmp_path / folder, False, int8).files(samples)[0]
        ).astype(np.float32)

    network = tiny_network()
    samples = noise(network)[0].numpy()
    exact = features("exact", False)
    assert 0 < np.linalg.norm(features("int8", True) - exact) < 0.1 * np.linalg.norm(exact)
    monkeypatch.setattr(feature_cache, "_MOST_INT8_ERROR", 1e-6)
    np.testing.assert_array_equal(features("refused", True), exact)
