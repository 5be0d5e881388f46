"""Batches that take a fixed share from each stream."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harken.events import frame_targets
from harken.model.timing import Timing
from harken.training.data.crops import Example, Source
from harken.training.recipe.settings import STREAMS, Stream, TargetSettings


class Targets(NamedTuple):
    frames: Tensor  # (batch, frames, classes)
    tags: Tensor  # (batch, classes)
    # Each (batch, classes): the classes that a clip's set annotates, and those whose frames and tags are known.
    annotated: Tensor
    frames_known: Tensor
    tags_known: Tensor
    streams: Tensor  # (batch,), as indices into STREAMS


class Batch(NamedTuple):
    inputs: Tensor
    targets: Targets


@dataclass(frozen=True)
class Collator:
    classes: Sequence[str]
    timing: Timing
    settings: TargetSettings

    def __call__(self, examples: Sequence[Example], streams: Sequence[Stream]) -> Batch:
        def flags(groups: Sequence[Collection[str]]) -> Tensor:
            return torch.tensor([[label in group for label in self.classes] for group in groups])

        timing, nearest, gap = self.timing, self.settings.edges == "nearest", self.settings.gap
        frames = [
            frame_targets(
                example.events or (),
                self.classes,
                timing.frames,
                timing.frame_seconds,
                nearest=nearest,
                gap=gap,
            )
            for example in examples
        ]
        annotated = flags(
            [
                self.classes if example.annotated is None else example.annotated
                for example in examples
            ]
        )
        targets = Targets(
            torch.from_numpy(np.stack(frames)),
            flags([example.tags or () for example in examples]).float(),
            annotated,
            annotated & torch.tensor([example.events is not None for example in examples])[:, None],
            annotated & torch.tensor([example.tags is not None for example in examples])[:, None],
            torch.tensor([STREAMS.index(stream) for stream in streams]),
        )
        return Batch(
            torch.from_numpy(np.stack([example.inputs for example in examples])).float(), targets
        )


def shares_for(
    wanted: Mapping[Stream, int], present: Collection[Stream], total: int | None = None
) -> dict[Stream, int]:
    """A stage's shares. Those of streams that have no data go to the others, so the batch keeps its size."""
    shares = {name: share for name, share in wanted.items() if share and name in present}
    if not shares:
        return {}
    bounds = (
        np.cumsum([0, *shares.values()]) * (total or sum(wanted.values())) // sum(shares.values())
    )
    return dict(zip(shares, np.diff(bounds).tolist(), strict=True))


@dataclass(frozen=True)
class Batches:
    """A batch depends on the seed and its number alone, so a resumed run sees what an unbroken one would."""

    streams: Mapping[Stream, Source]
    shares: Mapping[Stream, int]
    collate: Collator
    seed: Sequence[int]

    def __getitem__(self, number: int) -> Batch:
        examples, streams = [], []
        for place, (name, share) in enumerate(self.shares.items()):
            for index in range(number * share, (number + 1) * share):
                examples.append(
                    self.streams[name].example(
                        index, np.random.default_rng([*self.seed, place, index])
                    )
                )
                streams.append(name)
        return self.collate(examples, streams)


@dataclass(frozen=True)
class InTurn:
    """Several sources in one stream."""

    sources: Sequence[Source]

    def example(self, index: int, rng: np.random.Generator) -> Example:
        return self.sources[index % len(self.sources)].example(index // len(self.sources), rng)
