"""The bytes of a recording: a span of a file, or a pipe."""

import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harken.errors import AudioError

_SCAN_BYTES = 1 << 20
_PIPE_BYTES = 1 << 18
# A frame of FLAC takes about this much at most, and lossy codecs take less.
_LARGE_FRAME_BYTES = 1 << 15


@dataclass(frozen=True)
class Span:
    """Bytes of a file. Positions count from its start."""

    file: io.FileIO
    start: int
    size: int

    def read_at(self, position: int, size: int) -> bytes:
        if not 0 <= position < self.size:
            return b""
        self.file.seek(self.start + position)
        return self.file.read(min(size, self.size - position))

    def tail(self, size: int) -> bytes:
        return self.read_at(max(0, self.size - size), size)

    def between(self, start: int, end: int) -> "Span":
        return Span(self.file, self.start + start, min(end, self.size) - start)

    def find_all(self, needle: bytes) -> Iterator[int]:
        for position in range(0, self.size, _SCAN_BYTES):
            data = self.read_at(position, _SCAN_BYTES + len(needle) - 1)
            found = -1
            while (found := data.find(needle, found + 1)) >= 0:
                yield position + found

    def is_blank(self) -> bool:
        """Whether it holds only zeros, as space that was reserved and never used does."""
        starts = range(0, self.size, _SCAN_BYTES)
        return not any(self.read_at(start, _SCAN_BYTES).strip(b"\0") for start in starts)


class Pipe:
    """Bytes that arrive once. They are kept until they are taken, so a reader can look ahead."""

    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        self._kept = bytearray()
        self._ended = False
        # Of the first byte that has not been taken.
        self.position = 0
        if sys.platform == "linux":
            import fcntl

            # With more room in the pipe, a quick writer's audio comes in fewer, larger pieces.
            with suppress(OSError):
                fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, 4 * _PIPE_BYTES)

    def read_at(self, position: int, size: int) -> bytes:
        """Wait for these bytes, and leave them in the pipe."""
        start = position - self.position
        self._wait_for(start + size)
        return bytes(self._kept[start : start + size])

    def take(self, most: int, unit: int = 1) -> bytes:
        """As many whole units as have arrived. It waits only for the first."""
        self._wait_for(unit)
        size = min(most, len(self._kept)) // unit * unit
        taken = bytes(memoryview(self._kept)[:size])
        del self._kept[:size]
        self.position += size
        return taken

    def is_nearly_empty(self) -> bool:
        """Whether a decoder may have to wait for its next frame."""
        return len(self._kept) < _LARGE_FRAME_BYTES

    def skip_to(self, position: int) -> None:
        while self.position < position and self.take(position - self.position):
            pass

    def _wait_for(self, size: int) -> None:
        while len(self._kept) < size and not self._ended:
            data = self._file.read(_PIPE_BYTES)
            self._ended = not data
            self._kept += data or b""


Source = Span | Pipe


def as_source(file: io.FileIO) -> Source:
    # The kind of file decides, because on Windows a pipe claims to be seekable.
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):
        return Pipe(file)
    start = file.tell()
    return Span(file, start, status.st_size - start)


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    """Any failure to open or to read the file is an `AudioError`."""
    try:
        with io.FileIO(path) as file:
            source = as_source(file)
            if isinstance(source, Span) and source.size == 0:
                raise AudioError(f"{path}: the file is empty")
            yield source
    except OSError as cause:
        raise AudioError(f"{path}: {(cause.strerror or 'cannot be read').lower()}") from cause


def id3_size(head: bytes) -> int:
    """The size of the ID3v2 tag that these ten bytes begin, or 0."""
    if len(head) < 10 or head[:3] != b"ID3" or head[3] not in (2, 3, 4) or max(head[6:10]) > 127:
        return 0
    size = 0
    for byte in head[6:10]:
        size = size << 7 | byte
    has_footer = head[5] & 0x10
    return size + (20 if has_footer else 10)
