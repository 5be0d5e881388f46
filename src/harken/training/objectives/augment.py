"""Augmentation of whole batches, drawn from torch's global generator.

Spectrograms are (batch, bands, spectra).
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from harken.networks.layers.front_ends import FrontEnd
from harken.training.data.batches import Targets
from harken.training.recipe.augmentation import Augmentation

# FilterAugment's settings in MAT-SED's code.
_FEWEST_RANGES = 2
_MOST_RANGES = 4
_FEWEST_BANDS_IN_RANGE = 4


def time_shift(
    inputs: Tensor, targets: Targets, deviation: float, time_axis: int, steps_per_frame: int
) -> tuple[Tensor, Targets]:
    """Roll each example and its targets together, by a normally distributed number of frames."""
    if deviation == 0:
        return inputs, targets
    shifts = (torch.randn(len(inputs)) * deviation).trunc().int().tolist()
    inputs = _roll_each(inputs, [shift * steps_per_frame for shift in shifts], time_axis)
    frames = _roll_each(targets.frames, shifts, axis=1)
    known = _roll_each(targets.known, shifts, axis=1)
    return inputs, targets._replace(frames=frames, known=known)


def _roll_each(batch: Tensor, shifts: Sequence[int], axis: int) -> Tensor:
    pairs = zip(batch, shifts, strict=True)
    return torch.stack([example.roll(shift, axis - 1) for example, shift in pairs])


def mixup(inputs: Tensor, targets: Targets, beta: tuple[float, float]) -> tuple[Tensor, Targets]:
    """Blend each labelled example with another that has the same kind of labels."""
    # A blend is known only where both examples are, which for partial labels is almost nowhere.
    complete = targets.known.all(dim=1)  # (batch, classes)
    partial = (targets.frames_known & ~complete).any(dim=1, keepdim=True)
    labelled = torch.cat([complete, targets.tags_known], dim=1) & ~partial
    kinds, kind_of_example = labelled.cpu().unique(dim=0, return_inverse=True)

    partners = torch.arange(len(inputs))
    own_shares = torch.ones(len(inputs))
    for index, kind in enumerate(kinds):
        if kind.any():
            members = (kind_of_example == index).nonzero()[:, 0]
            partners[members] = members[torch.randperm(len(members))]
            own_shares[members] = torch.distributions.Beta(*beta).sample()

    def blend(values: Tensor) -> Tensor:
        shape = (-1,) + (1,) * (values.ndim - 1)
        return torch.lerp(values[partners], values, own_shares.to(values).view(shape))

    return blend(inputs), targets._replace(frames=blend(targets.frames), tags=blend(targets.tags))


def frequency_warp(mel: Tensor, most: float) -> Tensor:
    """Move the bands up and down along one period of a sine, by at most this share of them."""
    count = mel.shape[1]
    bands = np.arange(count)
    strength, phase = torch.rand(2).tolist()
    sine = np.sin(2 * math.pi * (bands / count + phase))
    destinations = bands + count * most * strength * sine
    origins = torch.from_numpy(np.interp(bands, destinations, bands)).to(mel)
    below = origins.long().clamp(max=count - 2)
    return torch.lerp(mel[:, below], mel[:, below + 1], (origins - below).unsqueeze(1))


def filter_augment(mel: Tensor, decibels: tuple[float, float], units_per_decibel: float) -> Tensor:
    """Give each of a few ranges of bands its own gain: the step type of Nam et al., ICASSP 2022."""
    batch, bands, _ = mel.shape
    ranges = int(torch.randint(_FEWEST_RANGES, _MOST_RANGES + 1, ()))
    spare_bands = bands - _FEWEST_BANDS_IN_RANGE * ranges
    spare_below = torch.randint(spare_bands + 1, (ranges - 1,)).sort().values
    boundaries = spare_below + _FEWEST_BANDS_IN_RANGE * torch.arange(1, ranges)
    range_of_band = torch.bucketize(torch.arange(bands), boundaries, right=True)

    lowest, highest = decibels
    gains = lowest + (highest - lowest) * torch.rand(batch, ranges)
    offsets = gains[:, range_of_band] * units_per_decibel  # (batch, bands)
    return mel + offsets.to(mel).unsqueeze(2)


def distort(settings: Augmentation, mel: Tensor, front_end: FrontEnd) -> Tensor:
    """The changes that leave the labels as they are. Student and teacher each draw their own."""
    if settings.frequency_warp:
        mel = frequency_warp(mel, settings.frequency_warp)
    if any(settings.filter_decibels):
        mel = filter_augment(mel, settings.filter_decibels, front_end.units_per_decibel)
    return mel
