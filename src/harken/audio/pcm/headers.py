"""What the header of a WAV, RF64, Wave64, AIFF, CAF or AU file says of its samples."""

import math
import re
import struct
from dataclasses import dataclass, replace
from typing import Literal

from harken.audio.pcm.chunks import AIFF, CAF, RIFF, WAVE64, Chunk, ChunkStyle
from harken.audio.pcm.formats import SampleFormat
from harken.audio.sources import Source, id3_size

_MAGIC = re.compile(
    rb"(?P<wav>(RIFF|RF64|BW64)....WAVE)|(?P<rifx>RIFX....WAVE)|(?P<w64>riff\x2e\x91\xcf\x11)"
    rb"|(?P<aiff>FORM....AIF[FC])|(?P<caf>caff\0\x01)|(?P<au>\.snd\0)",
    re.DOTALL,
)
_STYLES = {"wav": RIFF, "rifx": AIFF, "w64": WAVE64, "aiff": AIFF, "caf": CAF}
# Programs that write to a pipe leave a size near one of these.
_UNKNOWN_SIZES = (0x7F000000, 1 << 31, 1 << 32, 1 << 63, 1 << 64)
_LONGEST_DESCRIPTION = 1 << 12

_WAV_KINDS = {1: "i", 3: "f"}
_WAV_EXTENSIBLE = 0xFFFE
# DTS and S/PDIF streams pass themselves off as 16-bit samples.
_DISGUISED_CODECS = (b"\xff\x1f\x00\xe8", b"\xfe\x7f\x01\x80", b"\x72\xf8\x1f\x4e")
_AIFF_KINDS = {b"NONE": "i", b"twos": "i", b"sowt": "i", b"fl32": "f", b"FL32": "f", b"fl64": "f"}
_AU_ENCODINGS = {2: ("i", 8), 3: ("i", 16), 4: ("i", 24), 5: ("i", 32), 6: ("f", 32), 7: ("f", 64)}
_ID3V1_BYTES = 128


@dataclass(frozen=True)
class PcmHeader:
    container: str
    format: SampleFormat
    start: int  # Of the samples, in bytes.
    size: int  # As stated.
    comment: bytes = b""

    @property
    def size_is_unknown(self) -> bool:
        return any(abs(self.size - mark) < 1 << 16 for mark in _UNKNOWN_SIZES)

    def after_metadata(self, source: Source, size: int) -> int | None:
        """Where this file ends if its samples take `size` bytes, or None if they go on."""
        style = _STYLES.get(self.container, RIFF)
        # Some writers leave out the padding after an odd number of bytes.
        for position in (self.start + style.padded(size), self.start + size):
            end = _skip_metadata(source, style, position)
            if end > position or container_at(source, end) or not source.read_at(end, 1):
                return end
        return None


def container_at(source: Source, position: int) -> str | None:
    match = _MAGIC.match(source.read_at(position, 12))
    return match.lastgroup if match else None


def read_pcm_header(source: Source, position: int) -> PcmHeader | None:
    """None where it is none of these formats, or is laid out in a way that is left to FFmpeg."""
    container = container_at(source, position)
    if container is None:
        return None
    try:
        if container == "au":
            return _au_header(source, position)
        style = _STYLES[container]
        contents: dict[bytes, bytes] = {}
        for chunk in style.chunks(source, position + style.first):
            if chunk.holds_samples:
                read = {"aiff": _aiff_header, "caf": _caf_header}.get(container, _wav_header)
                return read(container, source, contents, chunk)
            content = source.read_at(chunk.start, min(chunk.size, _LONGEST_DESCRIPTION))
            contents.setdefault(chunk.name, content)
    except (KeyError, OverflowError, ValueError, struct.error):
        pass  # A chunk is missing, too short or senseless.
    return None


def _wav_header(
    container: str, source: Source, contents: dict[bytes, bytes], data: Chunk
) -> PcmHeader:
    order = _STYLES[container].order
    prefix = "<" if order == "little" else ">"
    description = contents[b"fmt "]
    tag, channels, rate, _, frame_bytes, bits = struct.unpack_from(f"{prefix}HHIIHH", description)
    if tag == _WAV_EXTENSIBLE:
        (tag,) = struct.unpack_from(f"{prefix}H", description, 24)
    kind = "u" if (tag, bits) == (1, 8) else _WAV_KINDS.get(tag, "codec")
    sample_format = SampleFormat(kind, bits, order, rate, channels)
    is_disguised = bits == 16 and source.read_at(data.start, 4) in _DISGUISED_CODECS
    if is_disguised or frame_bytes != sample_format.frame_bytes:
        sample_format = replace(sample_format, kind="codec")
    size = data.size
    if b"ds64" in contents:  # RF64 keeps its sizes there.
        (size,) = struct.unpack_from("<Q", contents[b"ds64"], 8)
    return PcmHeader(container, sample_format, data.start, size, contents.get(b"LIST", b""))


def _aiff_header(
    container: str, source: Source, contents: dict[bytes, bytes], data: Chunk
) -> PcmHeader:
    description = contents[b"COMM"]
    channels, _, bits, exponent, mantissa = struct.unpack_from(">HIHHQ", description)
    rate = round(math.ldexp(mantissa, exponent - 16383 - 63))  # An 80-bit float.
    compression = description[18:22] or b"NONE"
    order: Literal["little", "big"] = "little" if compression == b"sowt" else "big"
    kind = _AIFF_KINDS.get(compression, "codec")
    (offset,) = struct.unpack(">I4x", source.read_at(data.start, 8))
    skipped = 8 + offset
    sample_format = SampleFormat(kind, bits, order, rate, channels)
    return PcmHeader(container, sample_format, data.start + skipped, max(0, data.size - skipped))


def _caf_header(
    container: str, source: Source, contents: dict[bytes, bytes], data: Chunk
) -> PcmHeader:
    fields = struct.unpack_from(">d4sII4xII", contents[b"desc"])
    rate, codec, flags, frame_bytes, channels, bits = fields
    kind = "f" if flags & 1 else "i"
    if codec != b"lpcm" or frame_bytes * 8 != channels * bits:
        kind = "codec"
    sample_format = SampleFormat(kind, bits, "little" if flags & 2 else "big", int(rate), channels)
    skipped = 4  # A count of edits.
    return PcmHeader(container, sample_format, data.start + skipped, max(0, data.size - skipped))


def _au_header(source: Source, position: int) -> PcmHeader:
    offset, size, encoding, rate, channels = struct.unpack(">4x5I", source.read_at(position, 24))
    kind, bits = _AU_ENCODINGS.get(encoding, ("codec", 0))
    sample_format = SampleFormat(kind, bits, "big", rate, channels)
    return PcmHeader("au", sample_format, position + max(offset, 24), size)


def _skip_metadata(source: Source, style: ChunkStyle, position: int) -> int:
    while not container_at(source, position):
        head = source.read_at(position, 10)
        if size := id3_size(head):
            position += size
        elif head.startswith(b"APETAGEX"):
            position += 32 + int.from_bytes(source.read_at(position + 12, 4), "little")
        elif (chunk := style.chunk_at(source, position)) and not chunk.holds_samples:
            position = chunk.start + style.padded(chunk.size)
        elif head.startswith(b"TAG"):
            position += _ID3V1_BYTES
        else:
            break
    return position
