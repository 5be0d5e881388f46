"""Uncompressed samples from a pipe, as they arrive."""

import sys

from harken.audio.pcm.formats import SampleFormat
from harken.audio.pcm.headers import PcmHeader
from harken.audio.samples import BLOCK, Pieces
from harken.audio.sources import Pipe


def read_raw(pipe: Pipe, sample_format: SampleFormat, end: int = sys.maxsize) -> Pieces:
    width = sample_format.frame_bytes
    while end - pipe.position >= width:
        data = pipe.take(min(BLOCK * width, end - pipe.position), width)
        if not data:
            return
        yield sample_format.rate, sample_format.convert(data)


def read_stream(pipe: Pipe, header: PcmHeader) -> Pieces:
    """One file's samples. The pipe is left where the next file would begin."""
    pipe.skip_to(header.start)
    yield from read_raw(pipe, header.format, header.start + header.size)
    end = header.after_metadata(pipe, header.size)
    if end is None:
        # A live recorder cannot know its length: arecord states 2 GiB, and goes on.
        yield from read_raw(pipe, header.format)
    else:
        pipe.skip_to(end)
