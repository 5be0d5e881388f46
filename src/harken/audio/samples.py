"""What decoded audio is made of, and its limits."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from harken.errors import AudioError

Samples = NDArray[np.float32]
# Each a sample rate and (samples, channels). Both may change midway.
Pieces = Iterator[tuple[int, Samples]]

LOWEST_RATE = 1_000
HIGHEST_RATE = 2_000_000
MOST_CHANNELS = 64
# Samples in a piece: few enough for the processor's cache, and enough to hide Python's overhead.
BLOCK = 1 << 16


def check_limits(name: str, rate: int, channels: int) -> None:
    if rate == 0 or channels < 1:
        raise AudioError(f"{name}: not audio, or in a format that cannot be decoded")
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise AudioError(
            f"{name}: its sample rate of {rate} Hz is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz"
        )
    if channels > MOST_CHANNELS:
        raise AudioError(f"{name}: has {channels} channels; the limit is {MOST_CHANNELS}")


def silence(rate: int, channels: int, count: int) -> Pieces:
    for start in range(0, count, BLOCK):
        yield rate, np.zeros((min(BLOCK, count - start), channels), np.float32)
