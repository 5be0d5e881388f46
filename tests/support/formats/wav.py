"""WAV files, byte by byte."""

import struct


def chunk(name, content, size=None):
    stated = len(content) if size is None else size
    return name + struct.pack("<I", stated) + content + bytes(len(content) % 2)


def wav(samples, rate, before=b"", after=b"", size=None):
    """Of int16 samples, with other chunks around them. `size` is what the header says they take."""
    channels = 1 if samples.ndim == 1 else samples.shape[1]
    layout = struct.pack("<HHIIHH", 1, channels, rate, rate * channels * 2, channels * 2, 16)
    head = b"WAVE" + chunk(b"fmt ", layout) + before
    body = head + chunk(b"data", samples.astype("<i2").tobytes(), size) + after
    return chunk(b"RIFF", body, None if size is None else min(len(head) + 8 + size, 2**32 - 1))
