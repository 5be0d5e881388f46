"""Starting a new network from the data's statistics, which a short run has no time to find."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harken.networks.cnn import Cnn
from harken.networks.crnn import Crnn
from harken.networks.encoders.base import Encoder
from harken.networks.layers.features import standardise
from harken.networks.mat_sed import MatSed
from harken.networks.trainable import Trainable
from harken.training.data.batches import Batch, Targets

# The share of frames in which a class is active: a guess for when no frame is labelled, and limits.
_USUAL_SHARE = 0.05
_LEAST_SHARE = 0.01
_MOST_SHARE = 0.5
# A channel that hardly varies is turned up at most this many times more than the median one.
_MOST_RELATIVE_GAIN = 10


@torch.no_grad()
def calibrate(network: Trainable, batches: Sequence[Batch]) -> None:
    """Standardise each encoder channel, and start the scores at how common events are."""
    assert isinstance(network, MatSed | Crnn | Cnn)
    network.eval()
    if isinstance(network, MatSed):
        _equalise_taps(network, batches)
    elif isinstance(network, Crnn) and network.encoder:
        _equalise_last_layer(network.encoder, batches)
    network.detection_head.bias.fill_(_sounding_share(batches).logit().item())


def _equalise_taps(network: MatSed, batches: Sequence[Batch]) -> None:
    spectrograms = (network.prepare(batch.inputs) for batch in batches)
    features = torch.cat([network.backbone.frozen_features(mel) for mel in spectrograms])
    for tap, norm in enumerate(network.pool.norms):
        _equalise(norm, features[:, :, tap])


def _equalise_last_layer(encoder: Encoder, batches: Sequence[Batch]) -> None:
    if not isinstance(encoder.norm, nn.LayerNorm):
        return
    features = []
    for batch in batches:
        *_, tokens = encoder(encoder.front_end(batch.inputs))
        features.append(standardise(encoder.grid(tokens)))
    _equalise(encoder.norm, torch.cat(features))


def _equalise(norm: nn.Module, standardised: Tensor) -> None:
    """Set a norm's gain and bias so that (batch, columns, width) gets mean 0 and variance 1."""
    # A few of Whisper's channels are far larger than the rest, and a layer norm leaves them so.
    assert isinstance(norm, nn.LayerNorm)
    deviation, mean = torch.std_mean(standardised.flatten(0, 1).float(), dim=0)
    least_deviation = 1 / _MOST_RELATIVE_GAIN * float(deviation.median()) + 1e-6
    norm.weight.copy_(1 / deviation.clamp(min=least_deviation))
    norm.bias.copy_(-mean * norm.weight)


def _sounding_share(batches: Sequence[Batch]) -> Tensor:
    fields = zip(*(batch.targets for batch in batches), strict=True)
    share = Targets(*map(torch.cat, fields)).sounding_share()
    return torch.tensor(_USUAL_SHARE if share is None else share).clamp(_LEAST_SHARE, _MOST_SHARE)
