"""What a file's framing tells without decoding: whether it is whole, and if it is several files.

FFmpeg reads files that were joined end to end in part or not at all, so each is opened by itself.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harken.audio.encoded import flac, mp3, ogg
from harken.audio.sources import Span

# Each begins a file, and occurs nowhere else in it.
_SIGNATURES = (
    b"#!AMR\n",
    b"#!AMR-WB",
    b"\x30\x26\xb2\x75\x8e\x66\xcf\x11",  # Windows Media.
    b"FLV\x01\x04\0\0\0",
    b"FLV\x01\x05\0\0\0",
    b"NIST_1A\n",
    b"TTA1\x01\0",
)
_EBML = b"\x1a\x45\xdf\xa3"
_SEGMENT = b"\x18\x53\x80\x67"
_BOX_NAME = re.compile(rb"[\w ]{4}")
_SLACK_BYTES = 256


@dataclass(frozen=True)
class Framing:
    name: str
    file_starts: Callable[[Span], list[int]] = lambda span: [0]
    # None where the format does not tell.
    is_whole: Callable[[Span], bool | None] = lambda span: None
    # The length, if the span is one whole file whose header states it exactly.
    trusted_seconds: Callable[[Span], float | None] = lambda span: None


def framing_of(span: Span) -> Framing:
    head = span.read_at(0, 8)
    if head.startswith(ogg.MAGIC):
        return Framing("ogg", ogg.stream_starts, ogg.is_whole)
    if head in flac.MAGICS:
        return Framing("flac", flac.file_starts, trusted_seconds=flac.trusted_seconds)
    if signature := next(filter(head.startswith, _SIGNATURES), None):
        return Framing("other", lambda span: list(span.find_all(signature)))
    if head.startswith(_EBML):
        return Framing("matroska", _matroska_starts, _matroska_is_whole)
    if head[4:] in (b"ftyp", b"moov", b"wide", b"mdat"):
        return Framing("mov", _mp4_starts, _mp4_is_whole)
    if head[:4] in (b"RIFF", b"FORM"):
        return Framing("riff", is_whole=_riff_is_whole)
    if mp3.is_mp3(span):
        return Framing("mp3", mp3.file_starts, mp3.is_whole, mp3.trusted_seconds)
    return Framing("other")


def lacks_mp4_index(span: Span) -> bool:
    """Recorders write the index last, and without it nothing can be decoded."""
    return framing_of(span).name == "mov" and all(name != b"moov" for name, _, _ in _boxes(span))


def is_one_finished_mp4(span: Span) -> bool:
    """With one index of all its samples, and not the zeros at its end that a power cut leaves."""
    names = [name for name, _, _ in _boxes(span)]
    if names.count(b"moov") != 1 or b"moof" in names:
        return False
    return _mp4_is_whole(span) and any(span.tail(1 << 12))


def _boxes(span: Span) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and end of each of an MP4's outermost boxes."""
    position = 0
    while _BOX_NAME.match(header := span.read_at(position, 16), 4):
        size = int.from_bytes(header[:4]) or span.size - position
        if size == 1:
            size = int.from_bytes(header[8:])
        if size < 8:
            return
        yield header[4:8], position, position + size
        position += size


def _mp4_starts(span: Span) -> list[int]:
    return [0, *(start for name, start, _ in _boxes(span) if name == b"ftyp" and start)]


def _mp4_is_whole(span: Span) -> bool:
    # Phones append data of their own, which may look like a box of any size.
    return all(end <= span.size for name, _, end in _boxes(span) if name in (b"mdat", b"moof"))


def _segment_end(span: Span) -> int | None:
    """Where a Matroska file says that it ends. One that was written live does not say."""
    head = span.read_at(0, 128)
    start = head.find(_SEGMENT) + len(_SEGMENT)
    if not len(_SEGMENT) <= start < len(head):
        return None
    width = 9 - head[start].bit_length()
    unknown = (1 << 7 * width) - 1
    size = int.from_bytes(head[start : start + width]) & unknown
    return None if size in (0, unknown) else start + width + size


def _matroska_starts(span: Span) -> list[int]:
    if (_segment_end(span) or 0) >= span.size:
        return [0]
    return [0, *(at for at in span.find_all(_EBML) if at and _SEGMENT in span.read_at(at, 128))]


def _matroska_is_whole(span: Span) -> bool | None:
    end = _segment_end(span)
    return None if end is None else end <= span.size


def _riff_is_whole(span: Span) -> bool | None:
    head = span.read_at(0, 8)
    stated = int.from_bytes(head[4:], "little" if head.startswith(b"RIFF") else "big")
    written_to_pipe = stated >= 0x7F000000
    return None if written_to_pipe else stated <= span.size + _SLACK_BYTES
