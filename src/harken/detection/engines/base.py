"""What runs a network on one window."""

from collections.abc import Sequence
from typing import Protocol

from harken.audio import Samples
from harken.events import Floats


class Engine(Protocol):
    # Whether it can be given other starts for its local windows.
    takes_starts: bool

    def __call__(
        self, window: Samples, local_starts: Sequence[int] | None = None, /
    ) -> tuple[Floats, Floats]:
        """Map one window of samples to (frames, classes) frame scores and (classes,) clip scores."""

    def side_by_side(self) -> tuple["Engine", int]:
        """An engine with the same scores, and how many threads should call it at once, for a long recording."""
