"""Many recordings and all their events, as arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import numpy as np

from harken.events import Event, Floats, Integers


@dataclass(frozen=True)
class Recording:
    path: Path
    name: str
    seconds: float
    # By the clock, where that is known.
    start: datetime | None


@dataclass(frozen=True, eq=False)
class Catalogue:
    recordings: Sequence[Recording]
    classes: Sequence[str]
    # Each of these has an entry for each event, in the order of the recordings.
    recording_indices: Integers
    class_indices: Integers
    onsets: Floats
    offsets: Floats
    confidences: Floats

    @classmethod
    def of(
        cls, results: Iterable[tuple[Recording, Sequence[Event]]], classes: Sequence[str]
    ) -> Self:
        class_index = {label: index for index, label in enumerate(classes)}
        recordings: list[Recording] = []
        blocks = [np.empty((0, 5))]
        for index, (recording, events) in enumerate(results):
            recordings.append(recording)
            rows = [
                (index, class_index[event.label], event.onset, event.offset, event.confidence)
                for event in events
            ]
            blocks.append(np.array(rows).reshape(-1, 5))
        owners, labels, onsets, offsets, confidences = np.concatenate(blocks).T
        return cls(
            recordings=recordings,
            classes=classes,
            recording_indices=owners.astype(np.int64),
            class_indices=labels.astype(np.int64),
            onsets=onsets,
            offsets=offsets,
            confidences=confidences,
        )

    def __len__(self) -> int:
        return len(self.onsets)

    def events_by_class(self) -> Integers:
        return np.bincount(self.class_indices, minlength=len(self.classes))

    def heard_classes(self) -> list[int]:
        """The indices of the classes that have events, the commonest first."""
        counts = self.events_by_class()
        return [int(index) for index in np.argsort(-counts, kind="stable") if counts[index]]

    def surest_in_turn(self) -> Integers:
        """The events' indices: each class's surest event, then each one's second, and so on."""
        by_class = np.lexsort((-self.confidences, self.class_indices))
        counts = self.events_by_class()
        class_starts = np.cumsum(counts) - counts
        ranks = np.arange(len(self)) - np.repeat(class_starts, counts)
        return by_class[np.argsort(ranks, kind="stable")]
