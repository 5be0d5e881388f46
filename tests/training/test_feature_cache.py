import numpy as np
import pytest
import torch
from support.networks import noise_for, tiny_network

from harken.networks.settings import Fusion
from harken.networks.trainable import ForwardOptions
from harken.training import feature_cache
from harken.training.feature_cache import FeatureCache
from harken.training.frozen import CachedHead
from harken.training.recipe.augmentation import Augmentation

pytestmark = pytest.mark.slow

FUSION = Fusion(window=1.0, step=0.4)


def cache_of(network, folder, fusion=None, use_bfloat16=False, use_int8=False):
    return FeatureCache(network.backbone, fusion, folder, use_bfloat16, use_int8)


@pytest.mark.parametrize(
    ("kind", "frame", "pooling"),
    [
        ("whisper", 0.01, 1),
        ("whisper", 0.04, 1),
        ("whisper", 0.08, 4),
        ("passt", 0.01, 1),
        ("beats", 0.04, 1),
        ("mobilenet", 0.02, 1),
    ],
)
@pytest.mark.parametrize("fusion", [None, FUSION])
def test_cached_features_give_the_network_s_own_prediction(kind, frame, pooling, fusion, tmp_path):
    network = tiny_network(kind, frame=frame, pooling=pooling).eval()
    for parameter in (*network.pool.parameters(), *network.encoder.norm.parameters()):
        parameter.data += 0.3 * torch.randn_like(parameter)
    head = CachedHead(network, cache_of(network, tmp_path, fusion))
    waveform = noise_for(network)
    for options in (ForwardOptions(), ForwardOptions(fusion)):
        expected = network.predict(network.prepare(waveform), options)
        actual = head.predict(head.prepare_audio(waveform), options)
        torch.testing.assert_close(actual, expected, atol=2e-3, rtol=0)


def test_only_what_changes_the_features_changes_their_file(tmp_path):
    samples = noise_for(tiny_network())[0].numpy()

    def files(network=None, fusion=FUSION, augmentation=None, use_bfloat16=False):
        cache = cache_of(network or tiny_network(), tmp_path, fusion, use_bfloat16)
        return cache.files(samples, augmentation)

    usual = files()
    assert files(tiny_network(context="gru")) == usual
    assert files(fusion=FUSION.model_copy(update={"weight": 1.0})) == usual
    assert files(augmentation=Augmentation(time_shift=1)) == usual
    assert files(fusion=None) == usual[:1]
    assert files(fusion=Fusion(window=1.0, step=0.5))[1] != usual[1]

    retrained = tiny_network()
    retrained.encoder.blocks[0].attention.output.bias.data += 0.1
    variants = [
        usual,
        files(retrained),
        files(tiny_network(most_gain=20)),
        files(tiny_network(remove_offset=True)),
        files(tiny_network(pooling=2)),
        files(tiny_network(frame=0.04)),
        files(use_bfloat16=True),
        files(augmentation=Augmentation(frequency_warp=0.1)),
    ]
    assert len({path for paths in variants for path in paths}) == 2 * len(variants)


def test_int8_features_are_close_or_are_not_used(tmp_path, monkeypatch):
    network = tiny_network()
    samples = noise_for(network)[0].numpy()

    def features(folder, use_int8):
        cache = cache_of(network, tmp_path / folder, use_int8=use_int8)
        return cache.read(cache.files(samples)).astype(np.float32)

    exact = features("exact", use_int8=False)
    error = np.linalg.norm(features("int8", use_int8=True) - exact) / np.linalg.norm(exact)
    assert 0 < error < 0.1
    monkeypatch.setattr(feature_cache, "_MOST_INT8_ERROR", 1e-6)
    np.testing.assert_array_equal(features("refused", use_int8=True), exact)
