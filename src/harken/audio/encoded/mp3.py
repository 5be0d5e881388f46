"""An MP3's length: from the Xing header, a first frame that states it, or from its size."""

import re
import struct
from typing import NamedTuple

from harken.audio.sources import Span, id3_size

LARGEST_FRAME = 2881
# A frame of layer III, its side information, which is empty, and the flags of what follows.
_XING = re.compile(
    rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]..(?:..)?\0{7,32}(?:Xing|Info)\0\0\0(?P<flags>.)",
    re.DOTALL,
)
_XING_BYTES = 192
_LATEST_NAME = 38
_FRAME = re.compile(rb"\0*\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff]")
_RATES = (44_100, 48_000, 32_000)
# By the two bits for the version: MPEG 2.5, 2 and 1.
_RATE_DIVISORS = {0: 4, 2: 2, 3: 1}
_HAS_COUNTS = 3
_HAS_TABLE = 4
_HAS_QUALITY = 8
# FFmpeg trims the encoder's delay and padding only for these.
_GAPLESS_ENCODERS = (b"LAME", b"Lavf", b"Lavc")
_DECODER_DELAY = 529
# Room for an ID3v1 tag, and for encoders that leave a frame out of their count.
_SLACK_BYTES = 1024
_LAYER_THREE = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb].", re.DOTALL)
# In kbit/s, by a header's four bits for it. 0 stands for a free or a forbidden rate.
_MPEG1_BIT_RATES = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_BIT_RATES = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_PADDING_BIT = 2
_ID3V1_BYTES = 128
_FRAMES_CHECKED = 32


class Xing(NamedTuple):
    seconds: float
    end: int  # Of the last frame, in bytes.


def is_mp3(span: Span) -> bool:
    return _FRAME.match(span.read_at(_after_tags(span, 0), _SLACK_BYTES)) is not None


def read_xing(span: Span) -> Xing | None:
    start = _after_tags(span, 0)
    frame = span.read_at(start, _XING_BYTES)
    match = _XING.match(frame)
    if match is None or len(frame) < _XING_BYTES:
        return None
    flags = match["flags"][0]
    rate_index = frame[2] >> 2 & 3
    if flags & _HAS_COUNTS != _HAS_COUNTS or rate_index >= len(_RATES):
        return None
    divisor = _RATE_DIVISORS[frame[1] >> 3 & 3]
    frames, size = struct.unpack_from(">II", frame, match.end())
    samples = frames * (1152 if divisor == 1 else 576)

    encoder = match.end() + 8
    encoder += 100 if flags & _HAS_TABLE else 0
    encoder += 4 if flags & _HAS_QUALITY else 0
    if frame.startswith(_GAPLESS_ENCODERS, encoder):
        delay, padding = divmod(int.from_bytes(frame[encoder + 21 : encoder + 24]), 1 << 12)
        samples -= delay + max(padding, _DECODER_DELAY)
    return Xing(samples * divisor / _RATES[rate_index], start + size) if samples > 0 else None


def is_whole(span: Span) -> bool | None:
    xing = read_xing(span)
    if xing is None:
        return None
    # After a power cut, a file may have its full size, and zeros where its last frames belong.
    return span.size >= xing.end and any(
        span.read_at(max(0, xing.end - LARGEST_FRAME), LARGEST_FRAME)
    )


def trusted_seconds(span: Span) -> float | None:
    xing = read_xing(span)
    if xing and span.size - xing.end <= _SLACK_BYTES and is_whole(span):
        return xing.seconds
    return None


def seconds_at_constant_rate(span: Span) -> float | None:
    """The length of a file with no Xing header, if its frames lie where one bit rate puts them."""
    start = _after_tags(span, 0)
    head = span.read_at(start, _XING_BYTES)
    if not _LAYER_THREE.match(head) or any(name in head for name in (b"Xing", b"Info", b"VBRI")):
        return None
    divisor = _RATE_DIVISORS[head[1] >> 3 & 3]
    kilobits = (_MPEG1_BIT_RATES if divisor == 1 else _MPEG2_BIT_RATES)[head[2] >> 4]
    rate_index = head[2] >> 2 & 3
    if not kilobits or rate_index >= len(_RATES):
        return None
    frame_seconds = (1152 if divisor == 1 else 576) * divisor / _RATES[rate_index]
    # On average: some frames have a byte of padding.
    frame_bytes = frame_seconds * kilobits * 1000 / 8

    end = span.size - (_ID3V1_BYTES if span.tail(_ID3V1_BYTES).startswith(b"TAG") else 0)
    frames = round((end - start) / frame_bytes)
    if frames < _FRAMES_CHECKED or abs(start + frames * frame_bytes - end) > 1:
        return None
    headers = [head[:2] + bytes([head[2] & ~_PADDING_BIT | bit]) for bit in (0, _PADDING_BIT)]
    for step in range(1, _FRAMES_CHECKED + 1):
        frame = (frames - 1) * step // _FRAMES_CHECKED
        around = span.read_at(start + round(frame * frame_bytes) - 1, 5)
        if not any(header in around for header in headers):
            return None
    return frames * frame_seconds


def file_starts(span: Span) -> list[int]:
    """Where each of several MP3s that were joined begins: at its tag, or at its Xing header."""
    if trusted_seconds(span) is not None:
        return [0]
    tags = [position for position in span.find_all(b"ID3") if _is_leading_tag(span, position)]
    starts = [0]
    first_frame = _after_tags(span, 0)
    for position in sorted([*tags, *_xing_frames(span)]):
        if position > first_frame:
            starts.append(position)
            first_frame = _after_tags(span, position)
    return starts


def _after_tags(span: Span, position: int) -> int:
    while size := id3_size(span.read_at(position, 10)):
        position += size
    return position


def _is_leading_tag(span: Span, position: int) -> bool:
    """Three letters also occur by chance, but then no frame lies where the tag would end."""
    end = _after_tags(span, position)
    return end > position and _FRAME.match(span.read_at(end, _SLACK_BYTES)) is not None


def _xing_frames(span: Span) -> list[int]:
    frames = []
    for name in (b"Xing\0\0\0", b"Info\0\0\0"):
        for position in span.find_all(name):
            start = max(0, position - _LATEST_NAME)
            if match := _XING.search(span.read_at(start, position - start + 8)):
                frames.append(start + match.start())
    return frames
