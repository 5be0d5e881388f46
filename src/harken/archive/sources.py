"""Where a recording's events come from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from harken.audio import Mono
from harken.detection.detector import Detector
from harken.events import Event


class Source(Protocol):
    """Finds events. Threads share it."""

    @property
    def name(self) -> str: ...

    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def fingerprint(self) -> str:
        """Changes whenever an event could, so that a rerun knows what to redo."""

    @property
    def highest_frequency(self) -> float:
        """In Hz: how far up it hears."""

    def events(self, mono: Mono) -> Iterable[Event]:
        """A recording's events, in any order."""


@dataclass(frozen=True)
class ModelSource:
    detector: Detector

    @property
    def name(self) -> str:
        return self.detector.name

    @property
    def classes(self) -> Sequence[str]:
        return self.detector.classes

    @property
    def fingerprint(self) -> str:
        return self.detector.fingerprint

    @property
    def highest_frequency(self) -> float:
        return self.detector.runner.description.timing.sample_rate / 2

    def events(self, mono: Mono) -> Iterator[Event]:
        return self.detector.cut_stream(self.detector.score_stream(mono))
