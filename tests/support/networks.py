"""Small networks, and seeded checkpoints as tensors."""

import torch
from support.checkpoints import seeded_arrays

from harken.model.description import Description
from harken.networks.mat_sed import MatSed
from harken.networks.settings import ContextSettings, EncoderSettings, MatSedSettings

# A stem and three blocks. The last two have the same channels and stride, so both can be tapped.
_MOBILENET_CHANNELS = ((4,), (4, 0, 4), (8, 0, 16), (8, 4, 16))


def tiny_encoder(kind="whisper", **settings):
    """The settings of a small encoder."""
    if kind == "mobilenet":
        sizes = {"layers": 4, "taps": (3, 4), "channels": _MOBILENET_CHANNELS}
    else:
        sizes = {"layers": 3, "taps": (1, 2)}
    return EncoderSettings(kind=kind, width=16, heads=2, **sizes | settings)


def tiny_network(kind="whisper", context="relative", classes=3, pooling=1, **settings):
    torch.manual_seed(0)
    sizes = ContextSettings(kind=context, width=12, heads=2, layers=2)
    defaults = {"window": 2.0, "frame": 0.02, "overlap": 0.4, "context": sizes}
    encoder = tiny_encoder(kind, pooling=pooling)
    return MatSed(encoder, MatSedSettings(**defaults | settings), classes)


def description_of(network, classes=("a", "b", "c")):
    encoder = network.encoder.settings if getattr(network, "encoder", None) else None
    return Description.of(encoder, network.settings, classes)


def noise_for(network, clips=2):
    """A batch of windows."""
    samples = description_of(network).timing.window
    return 0.1 * torch.randn(clips, samples, generator=torch.Generator().manual_seed(0))


def published(layout):
    return _as_tensors(seeded_arrays(layout))


def published_small(layout):
    return _as_tensors(seeded_arrays(layout, small=True))


def _as_tensors(arrays):
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
