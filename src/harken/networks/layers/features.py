"""From an encoder's tokens to one feature vector per frame, for a whole window or from local ones."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.settings import MEL_HOP, Fusion


class FrequencyPool(nn.Module):
    """Normalise each tapped layer, average its frequency rows, and mix the layers."""

    def __init__(self, width: int, taps: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(taps))
        self.layer_logits = nn.Parameter(torch.zeros(taps)) if taps > 1 else None

    def forward(self, grids: Sequence[Tensor]) -> Tensor:
        """Map each layer's (batch, rows, columns, width) to one (batch, columns, width)."""
        return self._mix(
            [_mean_of_rows(norm(grid)) for norm, grid in zip(self.norms, grids, strict=True)]
        )

    def finish(self, standardised: Tensor) -> Tensor:
        """The same for (batch, frames, layers, width) from `standardise`: gains and biases commute with means."""
        layers: Iterable[tuple[Any, Tensor]] = zip(
            self.norms, standardised.unbind(dim=2), strict=False
        )
        return self._mix([torch.addcmul(norm.bias, layer, norm.weight) for norm, layer in layers])

    def _mix(self, layers: Sequence[Tensor]) -> Tensor:
        if self.layer_logits is None:
            return layers[0]
        weighted = [
            weight * layer
            for weight, layer in zip(self.layer_logits.softmax(0), layers, strict=True)
        ]
        return sum(weighted[1:], start=weighted[0])


def standardise(grid: Tensor) -> Tensor:
    """The part of frequency pooling that learns nothing."""
    return _mean_of_rows(functional.layer_norm(grid, grid.shape[-1:]))


def _mean_of_rows(grid: Tensor) -> Tensor:
    # The mean of a single row would cost a copy, forwards and backwards.
    return grid.mean(dim=1) if grid.shape[1] > 1 else grid.squeeze(1)


def pool_tokens(tokens: Tensor, rows: int) -> Tensor:
    """Average (batch, tokens, width) into rows of about equal shares, which overlap where a token straddles two."""
    count, row = tokens.shape[1], torch.arange(rows, device=tokens.device)[:, None]
    index = torch.arange(count, device=tokens.device)
    members = ((index + 1) * rows > count * row) & (index * rows < count * (row + 1))
    return (members / members.sum(dim=1, keepdim=True)).to(tokens.dtype) @ tokens


def extend(features: Tensor, steps: int) -> Tensor:
    """Repeat the last step of (batch, steps, width) until there are at least `steps`."""
    missing = steps - features.shape[1]
    return (
        torch.cat([features, features[:, -1:].expand(-1, missing, -1)], dim=1)
        if missing > 0
        else features
    )


def to_frames(columns: Tensor, spectra_per_column: int, spectra_per_frame: int) -> Tensor:
    """Bring (batch, columns, width) to the frame rate: linear upsampling, or the mean of several columns."""
    if spectra_per_frame < spectra_per_column:
        factor = spectra_per_column // spectra_per_frame
        return functional.interpolate(columns.mT, size=factor * columns.shape[1], mode="linear").mT
    group = spectra_per_frame // spectra_per_column
    frames = -(-columns.shape[1] // group)
    return extend(columns, frames * group).unflatten(1, (frames, group)).mean(dim=2)


def local_features(
    mel: Tensor,
    encode: Callable[[Tensor], Tensor],
    fusion: Fusion,
    spectra_per_frame: int,
    starts: Tensor | None = None,
) -> Tensor:
    """Encode overlapping stretches of the spectrogram on their own, and average them where they meet.

    `starts` takes the place of the fusion's own first frames, for every window but the last.
    """
    batch, frames = len(mel), mel.shape[-1] // spectra_per_frame
    windows = fusion.windows(frames, spectra_per_frame * MEL_HOP)

    def span(count: int) -> Tensor:
        return torch.arange(count, device=mel.device)

    def encoded(stretches: Tensor, length: int, reach: int) -> Tensor:
        features = encode(stretches)[:, :length]
        return extend(features, reach) if fusion.cover_every_frame else features

    # The last window may be shorter. The others are equally long, so they share one pass.
    rest = frames - windows.last
    features = encoded(mel[..., windows.last * spectra_per_frame :], rest, rest)
    places = windows.last + span(features.shape[1])
    if windows.starts:
        starts = torch.tensor(windows.starts, device=mel.device) if starts is None else starts
        spectra = starts[:, None] * spectra_per_frame + span(windows.length * spectra_per_frame)
        earlier = encoded(mel.mT[:, spectra].flatten(0, 1).mT, windows.length, windows.step)
        features = torch.cat([earlier.reshape(batch, -1, earlier.shape[2]), features], dim=1)
        places = torch.cat([(starts[:, None] + span(earlier.shape[1])).flatten(), places])
    counts = torch.zeros(frames, device=mel.device).index_add(
        0, places, torch.ones_like(places, dtype=torch.float32)
    )
    totals = features.new_zeros(frames, batch, features.shape[2]).index_add(
        0, places, features.transpose(0, 1)
    )
    return totals.transpose(0, 1) / counts.clamp(min=1)[:, None]
