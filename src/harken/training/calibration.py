"""Starting a new network from the data's statistics. A short run would otherwise spend itself on finding them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harken.networks.crnn import Crnn
from harken.networks.layers.features import standardise
from harken.networks.mat_sed import MatSed
from harken.networks.trainable import Trainable
from harken.training.data.batches import Batch

_USUAL_SHARE, _RAREST_SHARE = 0.05, 0.01


@torch.no_grad()
def calibrate(network: Trainable, batches: Sequence[Batch]) -> None:
    """Give each encoder channel zero mean and unit variance, and start the scores at how common events are."""
    assert isinstance(network, MatSed | Crnn)
    network.eval()
    if isinstance(network, MatSed):
        features = torch.cat(
            [network.frozen_features(network.prepare(batch.inputs)) for batch in batches]
        )
        for norm, layer in zip(network.pool.norms, features.unbind(dim=2), strict=False):
            _equalise(norm, layer)
    elif (encoder := network.encoder) and isinstance(encoder.norm, nn.LayerNorm):
        outputs = (list(encoder(encoder.front_end(batch.inputs)))[-1] for batch in batches)
        _equalise(
            encoder.norm, torch.cat([standardise(encoder.grid(tokens)) for tokens in outputs])
        )

    shares = torch.cat(
        [batch.targets.frames.mean(dim=1)[batch.targets.frames_known] for batch in batches]
    )
    share = shares.mean() if len(shares) else torch.tensor(_USUAL_SHARE)
    network.detection_head.bias.fill_(share.clamp(_RAREST_SHARE, 0.5).logit().item())


def _equalise(norm: nn.Module, standardised: Tensor) -> None:
    # A few of Whisper's channels are far larger than the rest, and a layer norm alone leaves them so.
    assert isinstance(norm, nn.LayerNorm)
    deviation, mean = torch.std_mean(standardised.flatten(0, 1).float(), dim=0)
    norm.weight.copy_(1 / deviation.clamp(min=0.1 * float(deviation.median()) + 1e-6))
    norm.bias.copy_(-mean * norm.weight)
