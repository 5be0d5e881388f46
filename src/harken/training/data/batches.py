"""Batches that take a fixed share from each stream."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from harken.training.data.crops import Example, Source
from harken.training.data.targets import TargetEncoder
from harken.training.recipe.data import STREAMS, Stream

# A batch's rows that go through the network together are a slice. These are all of them.
ALL_ROWS = slice(None)


class Targets(NamedTuple):
    """What a batch should score, and how much of that is known. No loss reads what is unknown."""

    frames: Tensor  # (batch, frames, classes)
    known: Tensor  # (batch, frames, classes), as flags
    tags: Tensor  # (batch, classes)
    tags_known: Tensor  # (batch, classes), as flags
    annotated: Tensor  # (batch, classes): flags the classes that each example's set is about.
    edges: Tensor  # (batch, frames, 2 or 0, classes), known where the frames are
    streams: Tensor  # (batch,), as indices into STREAMS

    @property
    def frames_known(self) -> Tensor:
        """(batch, classes): flags the classes of which any frame is known."""
        return self.known.any(dim=1)

    def select(self, rows: slice) -> Self:
        return type(self)(*(field[rows] for field in self))

    def to(self, device: torch.device) -> Self:
        return type(self)(*(send(field, device) for field in self))

    def sounding_share(self) -> float | None:
        """The share of the known frames in which a class sounds, or None if no frame is known."""
        if not self.known.any():
            return None
        sounding = (self.frames * self.known).mean(dim=1)[self.frames_known]
        known = self.known.float().mean(dim=1)[self.frames_known]
        return float(sounding.sum() / known.sum())


class Batch(NamedTuple):
    inputs: Tensor  # (batch, samples), or cached features
    targets: Targets


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy to a device. Unlike `Tensor.to`, it does not wait for the work that a GPU has queued."""
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def collate(examples: Sequence[Example], streams: Sequence[Stream], encode: TargetEncoder) -> Batch:
    """Stack examples, each of which came from the stream at its position."""
    encoded = [encode(example) for example in examples]
    fields = [torch.from_numpy(np.stack(arrays)) for arrays in zip(*encoded, strict=True)]
    stream_indices = torch.tensor([STREAMS.index(stream) for stream in streams])
    inputs = torch.from_numpy(np.stack([example.inputs for example in examples])).float()
    return Batch(inputs, Targets._make([*fields, stream_indices]))


def shares_for(
    wanted: Mapping[Stream, int], present: Collection[Stream], total: int | None = None
) -> dict[Stream, int]:
    """Divide `total` examples, or the whole batch, among the streams that have data.

    The share of a stream without data goes to the others, so that the batch keeps its size.
    """
    shares = {name: share for name, share in wanted.items() if share and name in present}
    if not shares:
        return {}
    total = total or sum(wanted.values())
    bounds = np.cumsum([0, *shares.values()]) * total // sum(shares.values())
    return dict(zip(shares, np.diff(bounds).tolist(), strict=True))


@dataclass(frozen=True)
class Batches:
    """A batch depends on the seed and its number alone, so a resumed run gets the same ones."""

    streams: Mapping[Stream, Source]
    shares: Mapping[Stream, int]
    encode: TargetEncoder
    seed: Sequence[int]

    def __getitem__(self, number: int) -> Batch:
        examples = []
        origins = []
        for position, (name, share) in enumerate(self.shares.items()):
            for index in range(number * share, (number + 1) * share):
                rng = np.random.default_rng([*self.seed, position, index])
                examples.append(self.streams[name].example(index, rng))
                origins.append(name)
        return collate(examples, origins, self.encode)
