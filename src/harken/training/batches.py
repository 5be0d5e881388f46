"""Batches that take a fixed share from each stream."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harken.detection.model import Timing
from harken.training.examples import Example, Source, frame_targets
from harken.training.recipe import Stream


class Targets(NamedTuple):
    frames: Tensor  # (batch, frames, classes)
    tags: Tensor  # (batch, classes)
    # Which of those are known, each (batch, classes). The rest are zeros that no loss may use.
    frames_known: Tensor
    tags_known: Tensor


class Batch(NamedTuple):
    waveform: Tensor  # (batch, samples)
    targets: Targets


def collate(examples: Sequence[Example], classes: Sequence[str], timing: Timing) -> Batch:
    def known(flags: list[bool]) -> Tensor:
        return torch.tensor(flags)[:, None].repeat(1, len(classes))

    frames = np.stack([frame_targets(example.events or (), classes, timing) for example in examples])
    targets = Targets(
        torch.from_numpy(frames),
        torch.tensor([[label in (example.tags or ()) for label in classes] for example in examples]).float(),
        known([example.events is not None for example in examples]),
        known([example.tags is not None for example in examples]),
    )
    return Batch(torch.from_numpy(np.stack([example.waveform for example in examples], dtype=np.float32)), targets)


def shares_for(wanted: Mapping[Stream, int], present: Mapping[Stream, object]) -> dict[Stream, int]:
    """A stage's shares. Those of streams that have no data go to the others, so the batch keeps its size."""
    shares = {name: share for name, share in wanted.items() if share and name in present}
    if not shares:
        return {}
    bounds = np.cumsum([0, *shares.values()]) * sum(wanted.values()) // sum(shares.values())
    return dict(zip(shares, np.diff(bounds).tolist(), strict=True))


class Batches:
    """A step's batch depends on the seed and the step alone, so a resumed run sees what an unbroken one would."""

    def __init__(
        self,
        streams: Mapping[Stream, Sequence[Source]],
        shares: Mapping[Stream, int],
        classes: Sequence[str],
        timing: Timing,
        seed: Sequence[int],
    ) -> None:
        self._streams, self._shares, self._classes, self._timing, self._seed = (streams, shares, classes, timing, seed)

    def at(self, step: int) -> Batch:
        examples = []
        for number, (name, share) in enumerate(self._shares.items()):
            sources = self._streams[name]
            for position in range((step - 1) * share, step * share):
                index, turn = divmod(position, len(sources))
                examples.append(sources[turn].example(index, np.random.default_rng([*self._seed, number, position])))
        return collate(examples, self._classes, self._timing)
