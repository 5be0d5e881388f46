"""What becomes of a fault in a recording: a warning if times are still right, or else an error."""

import logging

from harken.errors import AudioError

log = logging.getLogger(__name__)


class Problems:
    def __init__(self, name: str, salvage: bool = False, quiet: bool = False) -> None:
        self.name = name
        self.salvage = salvage
        self._quiet = quiet
        self._told: set[str] = set()

    def warn(self, problem: str, seconds: float | None = None) -> None:
        """Each problem is told once, with the time where it first occurs."""
        if not self._quiet and problem not in self._told:
            log.warning("%s: %s", self.name, problem.format(at=_at(seconds)))
        self._told.add(problem)

    def damage(self, seconds: float | None = None) -> None:
        """Something is lost, which may move later events."""
        if not self.salvage:
            raise self.error(f"is damaged{_at(seconds)}; `salvage=True` uses what is left of it")
        self.warn("is damaged{at}; using what is left, where later times may be early", seconds)

    def cut_short(self) -> None:
        self.warn("is cut short; using what is there")

    def error(self, cause: str) -> AudioError:
        return AudioError(f"{self.name}: {cause}")


def _at(seconds: float | None) -> str:
    return "" if seconds is None else f" at {seconds:.1f} s"
