"""The chunks that WAV, Wave64, AIFF and CAF files consist of."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from harken.audio.sources import Source

_NAME = re.compile(rb"[A-Za-z_(][\w )-]{3}")
_SAMPLE_CHUNKS = (b"data", b"SSND")
# Samples rarely look like a name, and next to never like a name and then a size below this.
_LARGEST_METADATA = 1 << 25


class Chunk(NamedTuple):
    name: bytes
    start: int  # Of its content, in bytes.
    size: int  # As stated, which may be wrong.

    @property
    def holds_samples(self) -> bool:
        return self.name in _SAMPLE_CHUNKS


@dataclass(frozen=True)
class ChunkStyle:
    first: int  # Where the first chunk lies.
    order: Literal["little", "big"]
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    size_counts_header: bool = False

    def chunk_at(self, source: Source, position: int) -> Chunk | None:
        header_bytes = self.name_bytes + self.size_bytes
        header = source.read_at(position, header_bytes)
        if len(header) < header_bytes or not _NAME.match(header):
            return None
        size = int.from_bytes(header[self.name_bytes :], self.order)
        if self.size_counts_header:
            size = max(0, size - header_bytes)
        chunk = Chunk(header[:4], position + header_bytes, size)
        return chunk if chunk.holds_samples or size < _LARGEST_METADATA else None

    def chunks(self, source: Source, position: int) -> Iterator[Chunk]:
        while chunk := self.chunk_at(source, position):
            yield chunk
            position = chunk.start + self.padded(chunk.size)

    def padded(self, size: int) -> int:
        return size + -size % self.alignment


RIFF = ChunkStyle(first=12, order="little")
# Also for RIFX, which is WAV with the bytes of each number reversed.
AIFF = ChunkStyle(first=12, order="big")
CAF = ChunkStyle(first=8, order="big", size_bytes=8, alignment=1)
WAVE64 = ChunkStyle(
    first=40, order="little", name_bytes=16, size_bytes=8, alignment=8, size_counts_header=True
)
