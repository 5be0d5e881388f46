"""The recordings to measure on, and what each is known to hold."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.everyday.sources import RATE, Sources, read
from harken.audio import Samples

_LISTING = Path(__file__).with_name("measuring_audio.toml")
_NO_CLASS = "-"
# So that no source outweighs the rest, these are the most samples of a recording and of a line.
_LONGEST_RECORDING = 60 * RATE
_LONGEST_LINE = 300 * RATE


@dataclass(frozen=True)
class Recording:
    name: str
    samples: Samples
    main: frozenset[str]
    """The names that fit its main sound. There are none if that has no class."""
    allowed: frozenset[str]
    """The classes that are not wrong in it."""

    @property
    def minutes(self) -> float:
        return len(self.samples) / RATE / 60


def long_recordings(sources: Sources, part: str) -> dict[str, list[Recording]]:
    """The `development` or the `test` part, by kind: `known`, `rooms`, `meetings`, `unknown`."""
    return {
        kind: [
            recording
            for source, lines in by_source.items()
            for patterns, classes in lines.items()
            for recording in _line(sources.files(source, patterns), classes)
        ]
        for kind, by_source in _listing()[part].items()
    }


def outside_clips(sources: Sources) -> list[Recording]:
    return [
        _clip(path, label)
        for source, classes in _listing()["clips"].items()
        for label, patterns in classes.items()
        for path in sources.files(source, patterns)
    ]


def esc50_clips(sources: Sources, fold: int) -> list[Recording]:
    return [_clip(path, label) for path, label in sources.esc50({fold})]


def _listing() -> dict[str, Any]:
    return tomllib.loads(_LISTING.read_text())


def _clip(path: Path, label: str) -> Recording:
    classes = frozenset({label})
    return Recording(path.stem, read(path)[:_LONGEST_RECORDING], classes, classes)


def _line(paths: list[Path], classes: str) -> Iterator[Recording]:
    first, *others = classes.split()
    main = frozenset(first.split("|")) - {_NO_CLASS}
    total = 0
    # Neighbours in a data set are of one animal or patient.
    for index in np.random.default_rng(0).permutation(len(paths)):
        path = paths[index]
        samples = read(path)[:_LONGEST_RECORDING]
        yield Recording(f"{path.parent.name}/{path.stem}", samples, main, main | set(others))
        total += len(samples)
        if total >= _LONGEST_LINE:
            return
