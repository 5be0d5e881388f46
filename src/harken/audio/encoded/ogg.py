"""Ogg's pages (RFC 3533). FFmpeg decodes a chain of streams with the first one's settings."""

import struct
import zlib
from typing import NamedTuple

from harken.audio.sources import Pipe, Source, Span

MAGIC = b"OggS\0"
_HEADER = struct.Struct("<5xB8xIIIB")
_BEGINS = 2
_ENDS = 4
_LARGEST_PAGE = 65_307
# A longer file is taken for one stream if it begins and ends with the same serial number.
_LONGEST_SEARCH = 1 << 23
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Page(NamedTuple):
    start: int
    end: int
    flags: int
    serial: int
    number: int
    checksum: int


def stream_starts(span: Span) -> list[int]:
    """Where each link of a chain begins. Tracks that play together begin on adjacent pages."""
    starts = [0]
    adjacent = 0
    for position in span.find_all(MAGIC + bytes([_BEGINS])):
        if page := _page_at(span, position):
            if position != adjacent:
                starts.append(position)
            adjacent = page.end
    return starts


def is_whole(span: Span) -> bool | None:
    """Whether the last page is complete. Android and Telegram do not mark it as the last."""
    page = _last_page(span)
    if page is None:
        return None
    return page.end == span.size or (page.end < span.size and bool(page.flags & _ENDS))


def is_one_finished_stream(span: Span) -> bool:
    first = _page_at(span, 0)
    last = _last_page(span)
    if not (first and last and last.flags & _ENDS and last.end <= span.size):
        return False
    if first.serial != last.serial:
        return False
    return span.size > _LONGEST_SEARCH or len(stream_starts(span)) == 1


def is_intact(span: Span) -> bool:
    """Whether no page is lost or altered, so that a jump in time is the recorder's own pause."""
    numbers: dict[int, int] = {}
    position = 0
    while (page := _page_at(span, position)) and page.end <= span.size:
        follows = numbers.get(page.serial, page.number - 1) == page.number - 1
        if not follows or _checksum(span.read_at(position, page.end - position)) != page.checksum:
            return False
        numbers[page.serial] = page.number
        position = page.end
    last = _last_page(span)
    return last is None or last.start <= position


def opus_pre_skip(span: Span) -> int:
    """The samples at the start of an Opus stream that are no part of the audio (RFC 7845)."""
    description = span.read_at(0, 64).partition(b"OpusHead")[2]
    return int.from_bytes(description[2:4], "little")


class Link:
    """Reads a pipe up to the page where the next stream of a chain begins."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._page_end = pipe.position
        self._past_first_pages = False

    def read(self, size: int) -> bytes:
        pipe = self._pipe
        if pipe.position == self._page_end:
            page = _page_at(pipe, pipe.position)
            if page is None:  # Damage. The next page is looked for a byte further on.
                self._page_end += 1
            elif page.flags & _BEGINS and self._past_first_pages:
                return b""
            else:
                self._past_first_pages = not page.flags & _BEGINS
                self._page_end = page.end
        return pipe.take(min(size, self._page_end - pipe.position))


def _page_at(source: Source, position: int) -> Page | None:
    header = source.read_at(position, _HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(MAGIC):
        return None
    flags, serial, number, checksum, segments = _HEADER.unpack(header)
    sizes = source.read_at(position + _HEADER.size, segments)
    end = position + _HEADER.size + segments + sum(sizes)
    return Page(position, end, flags, serial, number, checksum)


def _last_page(span: Span) -> Page | None:
    tail = span.tail(_LARGEST_PAGE + _HEADER.size)
    found = tail.rfind(MAGIC, 0, len(tail) - _HEADER.size + len(MAGIC))
    return _page_at(span, span.size - len(tail) + found) if found >= 0 else None


def _checksum(page: bytes) -> int:
    """Ogg's CRC is zlib's with the bits in the other order, and without its inversions."""
    blanked = page[:22] + bytes(4) + page[26:]
    mirrored = zlib.crc32(blanked.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int(f"{mirrored:032b}"[::-1], 2)
