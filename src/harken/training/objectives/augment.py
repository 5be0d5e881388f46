"""Augmentation of whole batches. Spectrograms are (batch, bands, spectra). It draws from torch's global generator."""

import math

import numpy as np
import torch
from torch import Tensor

from harken.networks.layers.front_ends import FrontEnd
from harken.training.data.batches import Targets
from harken.training.recipe.settings import Augmentation

_NARROWEST_BAND = 4


def time_shift(
    inputs: Tensor, frames: Tensor, deviation: float, time_axis: int, steps_per_frame: int
) -> tuple[Tensor, Tensor]:
    """Roll each clip and its (frames, classes) targets together, by a normal number of whole frames."""
    if deviation == 0:
        return inputs, frames
    shifts = (torch.randn(len(inputs)) * deviation).trunc().int().tolist()
    return (
        torch.stack(
            [
                clip.roll(shift * steps_per_frame, time_axis - 1)
                for clip, shift in zip(inputs, shifts, strict=True)
            ]
        ),
        torch.stack([clip.roll(shift, 0) for clip, shift in zip(frames, shifts, strict=True)]),
    )


def mixup(inputs: Tensor, targets: Targets, beta: tuple[float, float]) -> tuple[Tensor, Targets]:
    """Blend each labelled clip with another of which the same things are known."""
    known = torch.cat([targets.frames_known, targets.tags_known], dim=1).cpu()
    kinds, kind_of = known.unique(dim=0, return_inverse=True)
    partners, own = torch.arange(len(inputs)), torch.ones(len(inputs))
    for index, kind in enumerate(kinds):
        if kind.any():
            members = (kind_of == index).nonzero()[:, 0]
            partners[members] = members[torch.randperm(len(members))]
            own[members] = torch.distributions.Beta(*beta).sample()

    def blend(values: Tensor) -> Tensor:
        return torch.lerp(
            values[partners], values, own.to(values).view(-1, *[1] * (values.ndim - 1))
        )

    return blend(inputs), targets._replace(frames=blend(targets.frames), tags=blend(targets.tags))


def frequency_warp(mel: Tensor, most: float) -> Tensor:
    """Move the bands up and down along one period of a sine."""
    bands = np.arange(mel.shape[1])
    strength, phase = torch.rand(2).tolist()
    moved = bands + len(bands) * most * strength * np.sin(
        2 * math.pi * (bands / len(bands) + phase)
    )
    origins = torch.from_numpy(np.interp(bands, moved, bands)).to(mel)
    below = origins.long().clamp(max=len(bands) - 2)
    return torch.lerp(mel[:, below], mel[:, below + 1], (origins - below)[:, None])


def filter_augment(mel: Tensor, decibels: tuple[float, float], units_per_decibel: float) -> Tensor:
    """FilterAugment's step type (Nam et al., ICASSP 2022): two to four ranges of bands, each with its own gain."""
    batch, bands, _ = mel.shape
    count = int(torch.randint(2, 5, ()))
    draws = torch.randint(bands - _NARROWEST_BAND * count + 1, (count - 1,)).sort().values
    boundaries = draws + _NARROWEST_BAND * torch.arange(1, count)
    gains = decibels[0] + (decibels[1] - decibels[0]) * torch.rand(batch, count)
    by_band = gains[:, torch.bucketize(torch.arange(bands), boundaries, right=True)]
    return mel + (by_band * units_per_decibel).to(mel)[:, :, None]


def distort(settings: Augmentation, mel: Tensor, front_end: FrontEnd) -> Tensor:
    """The changes that leave the labels as they are. Student and teacher each draw their own."""
    if settings.frequency_warp:
        mel = frequency_warp(mel, settings.frequency_warp)
    return (
        filter_augment(mel, settings.filter_decibels, front_end.units_per_decibel)
        if any(settings.filter_decibels)
        else mel
    )
