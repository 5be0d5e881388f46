"""Stretches of a recording, at its own rate."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harken.audio.decoding import Samples, decode_file
from harken.audio.mono import Mono, from_blocks


@dataclass(frozen=True, eq=False)
class Excerpt:
    rate: int
    samples: Samples  # (samples, channels)

    def mono(self, channel: int | None = None) -> Mono:
        return from_blocks([self.samples], self.rate, channel)


def read_excerpt(path: Path, start: float, end: float, salvage: bool = False) -> Excerpt:
    kept = []
    position = 0
    for rate, piece in decode_file(path, salvage):
        first = max(0, round(start * rate) - position)
        stop = max(0, round(end * rate) - position)
        kept.append(piece[first:stop].copy())
        position += len(piece)
        if stop <= len(piece):
            break
    return Excerpt(rate, np.concatenate(kept))
