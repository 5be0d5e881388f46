"""The length that a FLAC file states (RFC 9639), checked against its last frame."""

import re
import struct
import sys

from harken.audio.sources import Span

# With the header of its first block, which may also be its last.
MAGICS = (b"fLaC\0\0\0\x22", b"fLaC\x80\0\0\x22")
_STREAM_INFO = struct.Struct(">8xHH3x3sQ")
_ID3V1_BYTES = 128
_ROOM_FOR_METADATA = 1 << 14


def file_starts(span: Span) -> list[int]:
    return sorted(position for magic in MAGICS for position in span.find_all(magic))


def trusted_seconds(span: Span) -> float | None:
    head = span.read_at(0, _STREAM_INFO.size)
    if len(head) < _STREAM_INFO.size:
        return None
    _, block, largest_frame, packed = _STREAM_INFO.unpack(head)
    largest = int.from_bytes(largest_frame)
    rate = packed >> 44
    samples = packed & (1 << 36) - 1
    if not (block and rate and samples):
        return None
    last = (samples - 1) // block
    if last > sys.maxunicode or span.size > (last + 1) * largest + _ROOM_FOR_METADATA:
        return None  # More than one such file would take.
    # A frame's header holds its number, coded as UTF-8 codes a character.
    number = re.escape(chr(last).encode(errors="surrogatepass"))
    tail = span.tail(largest + _ID3V1_BYTES)
    return samples / rate if re.search(rb"(?s)\xff\xf8.." + number, tail) else None
