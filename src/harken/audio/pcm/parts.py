"""Where the samples of an uncompressed file really lie."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from harken.audio.pcm.formats import SampleFormat
from harken.audio.pcm.headers import PcmHeader
from harken.audio.problems import Problems
from harken.audio.samples import BLOCK, Pieces, silence
from harken.audio.sources import Span

# Some writers count their header among the samples, and some leave a few bytes after them.
_SLACK_BYTES = 256
_WRAP = 1 << 32

# In an AudioMoth's triggered recording, one block stands for each quiet stretch. Its first 32
# samples are the bits, lowest first, of the number of blocks that it replaces, as 1 and -1.
_MARKER_BYTES = 512
_MARKER = re.compile(rb"(?:\x01\x00|\xff\xff){32}\x00{448}")
# No count needs the top eight bits, as a recording takes less than 4 GiB.
_MARKER_END = b"\xff" * 16 + bytes(448)
_TRIGGERED_NAME = re.compile(r"(?i:\dT)(?![A-Za-z\d])|T\.WAV$")
_TRIGGERED_COMMENT = re.compile(rb"Amplitude threshold|Frequency trigger")


@dataclass(frozen=True)
class PcmPart:
    format: SampleFormat
    # In bytes, or None for a quiet stretch that the recorder left out.
    start: int | None
    frames: int

    def seconds(self, span: Span, problems: Problems) -> float:
        return self.frames / self.format.rate

    def pieces(self, span: Span, problems: Problems) -> Pieces:
        return self._read(span, 0)

    def pieces_from(self, span: Span, problems: Problems, seconds: float) -> tuple[float, Pieces]:
        # Even an excerpt past the end learns the format from one sample.
        first = min(int(seconds * self.format.rate), max(0, self.frames - 1))
        return first / self.format.rate, self._read(span, first)

    def _read(self, span: Span, first: int) -> Pieces:
        rate = self.format.rate
        if self.start is None:
            yield from silence(rate, self.format.channels, self.frames - first)
            return
        width = self.format.frame_bytes
        for frame in range(first, self.frames, BLOCK):
            size = min(BLOCK, self.frames - frame) * width
            data = span.read_at(self.start + frame * width, size)
            if len(data) < size:
                raise OSError(0, "the file shrank while it was read")
            yield rate, self.format.convert(data)


def measure(span: Span, header: PcmHeader, problems: Problems) -> tuple[int, int]:
    """The true size of the samples, and where the file ends, which another may follow."""
    present = max(0, span.size - header.start)
    # A size of 32 bits starts again from 0 at every 4 GiB.
    for size in reversed(range(header.size, present + 1, _WRAP)):
        if (end := header.after_metadata(span, size)) is not None:
            return size, end
    if header.size_is_unknown or 0 < header.size - present <= _SLACK_BYTES:
        return present, span.size
    if header.size > present:
        problems.cut_short()
        return present, span.size
    rest = span.between(header.start + header.size, span.size)
    if header.size and (rest.size <= _SLACK_BYTES or rest.is_blank()):
        return header.size, span.size
    problems.warn("holds more audio than its header states, as after a power cut; using all of it")
    return present, span.size


def pcm_parts(span: Span, header: PcmHeader, size: int, name: str) -> Iterator[PcmPart]:
    sample_format = header.format
    width = sample_format.frame_bytes
    samples = span.between(header.start, header.start + size)
    position = 0
    if _may_be_triggered(header, name):
        for marker, blocks in _markers(samples):
            yield PcmPart(sample_format, header.start + position, (marker - position) // width)
            yield PcmPart(sample_format, None, blocks * _MARKER_BYTES // width)
            position = marker + _MARKER_BYTES
    yield PcmPart(sample_format, header.start + position, (size - position) // width)


def _may_be_triggered(header: PcmHeader, name: str) -> bool:
    """Other files are spared the search, which reads every byte."""
    if (header.container, header.format.bits, header.format.channels) != ("wav", 16, 1):
        return False
    return bool(_TRIGGERED_NAME.search(name) or _TRIGGERED_COMMENT.search(header.comment))


def _markers(samples: Span) -> Iterator[tuple[int, int]]:
    """The position of each marker, and the number of blocks that it stands for."""
    for found in samples.find_all(_MARKER_END):
        position = found + len(_MARKER_END) - _MARKER_BYTES
        block = samples.read_at(position, _MARKER_BYTES)
        if position % 2 == 0 and _MARKER.fullmatch(block):
            bits = np.frombuffer(block, "<i2", count=32) > 0
            if blocks := int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little"):
                yield position, blocks
