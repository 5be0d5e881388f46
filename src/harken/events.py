"""The two results of detection: frame scores, and the events that are cut from them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.signedinteger[Any]]


@dataclass(frozen=True, slots=True)
class Event:
    """One sound, timed in seconds from the start of its recording."""

    label: str
    onset: float
    offset: float
    confidence: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.onset < self.offset < math.inf:
            raise ValueError(f"expected 0 <= onset < offset, got {self.onset} and {self.offset}")


@dataclass(frozen=True, slots=True, eq=False)
class Scores:
    """How likely each class is in each frame. Frame `t` lasts from `times[t]` to `times[t + 1]` seconds."""

    values: Floats  # (frames, classes)
    times: Floats  # (frames + 1,)
    classes: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.values.shape != (len(self.times) - 1, len(self.classes)):
            raise ValueError(
                f"{len(self.times)} frame edges and {len(self.classes)} classes "
                f"do not fit scores of shape {self.values.shape}"
            )

    @staticmethod
    def join(pieces: Sequence["Scores"]) -> "Scores":
        """Consecutive pieces of one recording's scores, as one."""
        times = np.concatenate([pieces[0].times[:1], *(piece.times[1:] for piece in pieces)])
        return Scores(np.concatenate([piece.values for piece in pieces]), times, pieces[0].classes)


def in_time_order(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=lambda event: (event.onset, event.offset, event.label))
