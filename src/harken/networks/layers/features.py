"""From an encoder's tokens to a feature vector for each frame, of a window or its local ones."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.encoders import MEL_HOP
from harken.networks.settings import Fusion


class FrequencyPool(nn.Module):
    """Normalise each tapped layer, average its frequency rows, and mix the layers."""

    def __init__(self, width: int, taps: int, concatenate: bool = False) -> None:
        super().__init__()
        self.width = taps * width if concatenate else width
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(taps))
        is_summed = taps > 1 and not concatenate
        self.layer_logits = nn.Parameter(torch.zeros(taps)) if is_summed else None

    def forward(self, grids: Sequence[Tensor]) -> Tensor:
        """Map each layer's (batch, rows, columns, width) to one (batch, columns, width)."""
        pairs = zip(self.norms, grids, strict=True)
        return self._mix([_mean_of_rows(norm(grid)) for norm, grid in pairs])

    def finish(self, standardised: Tensor) -> Tensor:
        """The same for (batch, frames, taps, width) from `standardise`.

        A norm's gain and bias can be applied after the mean as well as before it.
        """
        pairs: Iterable[tuple[Any, Tensor]] = zip(self.norms, standardised.unbind(2), strict=True)
        return self._mix([torch.addcmul(norm.bias, layer, norm.weight) for norm, layer in pairs])

    def _mix(self, layers: Sequence[Tensor]) -> Tensor:
        if self.layer_logits is None:
            return torch.cat(list(layers), dim=-1) if len(layers) > 1 else layers[0]
        weights = self.layer_logits.softmax(dim=0)
        weighted = [weight * layer for weight, layer in zip(weights, layers, strict=True)]
        return sum(weighted[1:], start=weighted[0])


def standardise(grid: Tensor) -> Tensor:
    """The part of frequency pooling that learns nothing."""
    return _mean_of_rows(functional.layer_norm(grid, grid.shape[-1:]))


def _mean_of_rows(grid: Tensor) -> Tensor:
    # The mean of a single row would cost a copy, forwards and backwards.
    return grid.mean(dim=1) if grid.shape[1] > 1 else grid.squeeze(1)


def pool_tokens(tokens: Tensor, frames: int) -> Tensor:
    """Average (batch, tokens, width) into frames. A token that straddles two counts in both."""
    count = tokens.shape[1]
    frame = torch.arange(frames, device=tokens.device)[:, None]
    token = torch.arange(count, device=tokens.device)
    ends_after_start = (token + 1) * frames > count * frame
    starts_before_end = token * frames < count * (frame + 1)
    members = ends_after_start & starts_before_end  # (frames, tokens)
    weights = members / members.sum(dim=1, keepdim=True)
    return weights.to(tokens.dtype) @ tokens


def extend(features: Tensor, steps: int) -> Tensor:
    """Repeat the last step of (batch, steps, width) until there are at least `steps`."""
    missing = steps - features.shape[1]
    if missing <= 0:
        return features
    return torch.cat([features, features[:, -1:].expand(-1, missing, -1)], dim=1)


def to_frames(columns: Tensor, spectra_per_column: int, spectra_per_frame: int) -> Tensor:
    """Bring (batch, columns, width) to the frame rate, by linear upsampling or by averaging."""
    if spectra_per_frame < spectra_per_column:
        frames = spectra_per_column // spectra_per_frame * columns.shape[1]
        return functional.interpolate(columns.mT, size=frames, mode="linear").mT
    return average_steps(columns, spectra_per_frame // spectra_per_column)


def average_steps(features: Tensor, group: int) -> Tensor:
    """Average each `group` consecutive steps of (batch, steps, width) into one."""
    steps = math.ceil(features.shape[1] / group)
    return extend(features, steps * group).unflatten(1, (steps, group)).mean(dim=2)


def local_features(
    mel: Tensor,
    encode: Callable[[Tensor], Tensor],
    fusion: Fusion,
    spectra_per_frame: int,
    starts: Tensor | None = None,
) -> Tensor:
    """Encode overlapping stretches of a spectrogram on their own, and average where they meet.

    `starts` takes the place of the fusion's own first frames, for every window but the last.
    """
    batch, _, spectra = mel.shape
    frames = spectra // spectra_per_frame
    windows = fusion.windows(frames, spectra_per_frame * MEL_HOP)

    def span(count: int) -> Tensor:
        return torch.arange(count, device=mel.device)

    def encoded(stretches: Tensor, most_frames: int, frames_to_cover: int) -> Tensor:
        features = encode(stretches)[:, :most_frames]
        return extend(features, frames_to_cover) if fusion.cover_every_frame else features

    # The last window may be shorter. The others are equally long, so they share one pass.
    rest = frames - windows.last
    last = encoded(mel[..., windows.last * spectra_per_frame :], rest, rest)
    totals, counts = _overlap_add(last[:, None], windows.last + span(1), frames)
    if windows.starts:
        if starts is None:
            # A blocking copy would make each training step wait for the GPU.
            starts = torch.tensor(windows.starts).to(mel.device, non_blocking=True)
        indices = starts[:, None] * spectra_per_frame + span(windows.length * spectra_per_frame)
        stretches = mel.mT[:, indices].flatten(0, 1).mT  # (batch * windows, bands, spectra)
        earlier = encoded(stretches, windows.length, windows.step).unflatten(0, (batch, -1))
        earlier_totals, earlier_counts = _overlap_add(earlier, starts, frames)
        totals = totals + earlier_totals
        counts = counts + earlier_counts
    return totals / counts.clamp(min=1)[:, None].float()


def _overlap_add(features: Tensor, starts: Tensor, frames: int) -> tuple[Tensor, Tensor]:
    """Sum (batch, windows, length, width) into (batch, frames, width). Count each frame's terms."""
    batch, windows, length, width = features.shape
    offsets = torch.arange(frames, device=starts.device) - starts[:, None]  # (windows, frames)
    inside = (offsets >= 0) & (offsets < length)
    rows = features.flatten(1, 2)
    if torch.compiler.is_exporting():
        # ONNX Runtime's ScatterND loses terms when two threads add to the same frame. So each
        # frame fetches a row from every window, or the row of zeros that comes first.
        rows = torch.cat([rows.new_zeros(batch, 1, width), rows], dim=1)
        sources = inside * (1 + length * torch.arange(windows)[:, None] + offsets)
        totals = rows.index_select(1, sources.flatten()).unflatten(1, (-1, frames)).sum(dim=1)
    else:
        places = starts[:, None] + torch.arange(length, device=starts.device)
        totals = rows.new_zeros(frames, batch, width)
        totals = totals.index_add(0, places.flatten(), rows.transpose(0, 1)).transpose(0, 1)
    return totals, inside.sum(dim=0)
