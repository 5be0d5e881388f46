"""Augmentation of whole batches, drawn from torch's global generator.

Spectrograms are (batch, bands, spectra). Targets are on the host, wherever the inputs are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from harken.networks.layers.front_ends import FrontEnd
from harken.training.data.batches import ALL_ROWS, Targets, send
from harken.training.recipe.augmentation import Noise

# FilterAugment's settings in MAT-SED's code.
_FEWEST_RANGES = 2
_MOST_RANGES = 4
_FEWEST_BANDS_IN_RANGE = 4
# The most that one mask covers.
_BAND_MASK_SHARE = 1 / 8
_TIME_MASK_SHARE = 1 / 40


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
    edges = _roll_each(targets.edges, shifts, axis=1)
    return inputs, targets._replace(frames=frames, known=known, edges=edges)


def _roll_each(batch: Tensor, shifts: Sequence[int], axis: int) -> Tensor:
    pairs = zip(batch, shifts, strict=True)
    return torch.stack([example.roll(shift, axis - 1) for example, shift in pairs])


def mixup(inputs: Tensor, targets: Targets, beta: tuple[float, float]) -> tuple[Tensor, Targets]:
    """Blend each labelled example with another that has the same kind of labels."""
    # A blend is known only where both examples are, which for partial labels is almost nowhere.
    complete = targets.known.all(dim=1)  # (batch, classes)
    partial = (targets.frames_known & ~complete).any(dim=1, keepdim=True)
    labelled = torch.cat([complete, targets.tags_known], dim=1) & ~partial
    kinds, kind_of_example = labelled.unique(dim=0, return_inverse=True)

    partners = torch.arange(len(inputs))
    own_shares = torch.ones(len(inputs))
    for index, kind in enumerate(kinds):
        if kind.any():
            members = (kind_of_example == index).nonzero()[:, 0]
            partners[members] = members[torch.randperm(len(members))]
            own_shares[members] = torch.distributions.Beta(*beta).sample()

    def blend(values: Tensor) -> Tensor:
        shape = (-1,) + (1,) * (values.ndim - 1)
        shares = send(own_shares.to(values.dtype), values.device).view(shape)
        return torch.lerp(values[send(partners, values.device)], values, shares)

    blended = targets._replace(
        frames=blend(targets.frames), tags=blend(targets.tags), edges=blend(targets.edges)
    )
    return blend(inputs), blended


def frequency_warp(mel: Tensor, most: float) -> Tensor:
    """Move the bands up and down along one period of a sine, by at most this share of them."""
    count = mel.shape[1]
    bands = np.arange(count)
    strength, phase = torch.rand(2).tolist()
    sine = np.sin(2 * math.pi * (bands / count + phase))
    destinations = bands + count * most * strength * sine
    origins = torch.from_numpy(np.interp(bands, destinations, bands))
    origins = send(origins.to(mel.dtype), mel.device)
    below = origins.long().clamp(max=count - 2)
    return torch.lerp(mel[:, below], mel[:, below + 1], (origins - below).unsqueeze(1))


def filter_gains(batch: int, bands: int, decibels: tuple[float, float]) -> Tensor:
    """(batch, bands) decibels in a few steps: the FilterAugment of Nam et al., ICASSP 2022."""
    ranges = int(torch.randint(_FEWEST_RANGES, _MOST_RANGES + 1, ()))
    spare_bands = bands - _FEWEST_BANDS_IN_RANGE * ranges
    spare_below = torch.randint(spare_bands + 1, (ranges - 1,)).sort().values
    boundaries = spare_below + _FEWEST_BANDS_IN_RANGE * torch.arange(1, ranges)
    range_of_band = torch.bucketize(torch.arange(bands), boundaries, right=True)

    lowest, highest = decibels
    gains = lowest + (highest - lowest) * torch.rand(batch, ranges)
    return gains[:, range_of_band]


def random_masks(batch: int, length: int, count: int, share: float) -> Tensor:
    """(batch, length) flags on `count` stretches, as in SpecAugment (Park et al., 2019)."""
    widths = (torch.rand(batch, count, 1) * share * length).round()
    starts = (torch.rand(batch, count, 1) * (length - widths)).round()
    places = torch.arange(length)
    return ((places >= starts) & (places < starts + widths)).any(dim=1)


@dataclass(frozen=True)
class Distortion:
    """The changes to a batch's spectrograms that leave the labels as they are.

    They follow from the seed, so that any rows of the batch are changed as in the whole.
    """

    settings: Noise
    batch: int
    seed: int

    @classmethod
    def draw(cls, settings: Noise, batch: int) -> Self:
        return cls(settings, batch, seed=int(torch.randint(2**31, ())))

    def apply(self, mel: Tensor, front_end: FrontEnd, rows: slice | Tensor = ALL_ROWS) -> Tensor:
        """`mel` holds these rows of the batch."""
        settings = self.settings
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.seed)
            if settings.frequency_warp:
                mel = frequency_warp(mel, settings.frequency_warp)
            if any(settings.filter_decibels):
                gains = filter_gains(self.batch, mel.shape[1], settings.filter_decibels)
                offsets = gains[rows] * front_end.units_per_decibel
                mel = mel + send(offsets.to(mel.dtype), mel.device).unsqueeze(2)
            if settings.band_masks or settings.time_masks:
                mel = self._masked(mel, rows)
        return mel

    def _masked(self, mel: Tensor, rows: slice | Tensor) -> Tensor:
        _, bands, spectra = mel.shape
        settings = self.settings
        in_bands = random_masks(self.batch, bands, settings.band_masks, _BAND_MASK_SHARE)
        in_time = random_masks(self.batch, spectra, settings.time_masks, _TIME_MASK_SHARE)
        hidden = in_bands[rows, :, None] | in_time[rows, None]
        background = mel.median(dim=2, keepdim=True).values
        return torch.where(send(hidden, mel.device), background, mel)


def distort(settings: Noise, mel: Tensor, front_end: FrontEnd) -> Tensor:
    """Draw a distortion for a whole batch, and apply it."""
    return Distortion.draw(settings, len(mel)).apply(mel, front_end)
