"""Samples as a WAV file that holds them exactly."""

import struct
from datetime import datetime
from pathlib import Path

import numpy as np

from harken.audio.samples import Samples

_INTEGERS = 1
_FLOATS = 3
# A size that does not fit is written as unknown.
_LARGEST_SIZE = 0xFFFFFFFF


def write_wav(path: Path, samples: Samples, rate: int, start: datetime | None = None) -> None:
    """Write (samples, channels) in 16 or 24 bits if that loses nothing, and else as floats.

    The start by the clock is stored as GUANO metadata.
    """
    tag, bits, data = _encoded(samples)
    channels = samples.shape[1]
    frame_bytes = channels * bits // 8
    layout = struct.pack("<HHIIHH", tag, channels, rate, rate * frame_bytes, frame_bytes, bits)
    chunks = {b"fmt ": layout}
    if tag == _FLOATS:
        chunks = {b"fmt ": layout + bytes(2), b"fact": _size(len(samples))}
    chunks[b"data"] = data
    if start:
        text = f"GUANO|Version: 1.0\nTimestamp: {start.isoformat()}\n"
        chunks[b"guan"] = text.encode() + b" " * (len(text) % 2)

    pieces = [b"WAVE"]
    for name, content in chunks.items():
        pieces += [name, _size(len(content)), content, bytes(len(content) % 2)]
    with path.open("wb") as file:
        file.writelines([b"RIFF", _size(sum(map(len, pieces))), *pieces])


def _encoded(samples: Samples) -> tuple[int, int, bytes]:
    if samples.min() >= -1 and samples.max() < 1:
        for bits in (16, 24):
            scaled = samples * np.float32(1 << bits - 1)
            integers = np.ascontiguousarray(scaled, "<i4")
            if np.array_equal(integers, scaled):
                low_bytes = integers.view(np.uint8).reshape(-1, 4)[:, : bits // 8]
                return _INTEGERS, bits, low_bytes.tobytes()
    return _FLOATS, 32, samples.astype("<f4", copy=False).tobytes()


def _size(count: int) -> bytes:
    return struct.pack("<I", min(count, _LARGEST_SIZE))
