"""From bytes to samples, with the scaling that FFmpeg uses."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from harken.audio.samples import Samples

# In bytes, by NumPy's letters for unsigned, signed and floating-point numbers.
_WIDTHS = {"u": (1,), "i": (1, 2, 3, 4), "f": (4, 8)}


@dataclass(frozen=True)
class SampleFormat:
    kind: str  # A key of `_WIDTHS`. Anything else is a codec.
    bits: int
    order: Literal["little", "big"]
    rate: int
    channels: int

    @property
    def is_linear(self) -> bool:
        return self.bits / 8 in _WIDTHS.get(self.kind, ())

    @property
    def frame_bytes(self) -> int:
        """What one sample of every channel takes."""
        return self.bits // 8 * self.channels

    def convert(self, data: bytes) -> Samples:
        """Whole frames as (samples, channels), where full scale is 1."""
        order = "<" if self.order == "little" else ">"
        if self.bits == 24:
            # Read each three bytes as the top of four, and drop the neighbour's byte.
            padded = b"\0" + data if self.order == "little" else data + b"\0"
            overlapping = np.ndarray((len(data) // 3,), f"{order}i4", padded, strides=(3,))
            numbers = overlapping & ~0xFF
        else:
            numbers = np.frombuffer(data, f"{order}{self.kind}{self.bits // 8}")
        with np.errstate(over="ignore", invalid="ignore"):  # Such samples are refused later.
            samples = numbers.astype(np.float32)
        if self.kind == "u":
            samples -= 128
        if self.kind != "f":
            samples *= np.float32(2.0 ** (1 - 8 * numbers.itemsize))
        return samples.reshape(-1, self.channels)
