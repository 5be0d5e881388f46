"""The chunks of a WAV file."""

import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_WAV = re.compile(rb"(RIFF|RF64|BW64)....WAVE", re.DOTALL)
_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")


class Chunk(NamedTuple):
    name: bytes
    start: int  # Of its content, in bytes.
    size: int  # As stated, which may be wrong.


def is_wav(head: bytes) -> bool:
    return _WAV.match(head) is not None


def read_at(file: BinaryIO, start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def wav_chunks(file: BinaryIO) -> Iterator[Chunk]:
    position = 12
    long_size = None
    while len(header := read_at(file, position, 8)) == 8 and _NAME.match(header):
        name = header[:4]
        size = int.from_bytes(header[4:], "little")
        if name == b"ds64":
            long_size = int.from_bytes(read_at(file, position + 16, 8), "little")
        if name == b"data" and long_size is not None:
            size = min(long_size, 1 << 60)
        yield Chunk(name, position + 8, size)
        position += 8 + size + size % 2
