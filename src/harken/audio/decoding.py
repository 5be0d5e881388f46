"""A file or a pipe as samples, each in its place in time."""

import io
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal

from harken.audio.encoded import ogg
from harken.audio.encoded.containers import open_stream
from harken.audio.encoded.decoder import Decoder
from harken.audio.encoded.parts import EncodedPart, encoded_parts
from harken.audio.pcm.formats import SampleFormat
from harken.audio.pcm.headers import PcmHeader, read_pcm_header
from harken.audio.pcm.parts import PcmPart, measure, pcm_parts
from harken.audio.pcm.streams import read_raw, read_stream
from harken.audio.problems import Problems
from harken.audio.samples import Pieces, Samples, check_limits
from harken.audio.sources import Pipe, Source, Span, as_source, open_source

Encoding = Literal["u8", "s16le", "s24le", "s32le", "f32le"]
# A recording is one part, unless files were joined or its recorder left quiet stretches out.
Part = PcmPart | EncodedPart


@dataclass(frozen=True)
class RawFormat:
    """Samples with no header."""

    encoding: Encoding
    rate: int
    channels: int = 1

    @property
    def sample_format(self) -> SampleFormat:
        kind = self.encoding[0].replace("s", "i")
        bits = int(self.encoding[1:].removesuffix("le"))
        return SampleFormat(kind, bits, "little", self.rate, self.channels)


def decode_file(
    path: Path, salvage: bool = False, quiet: bool = False
) -> Generator[tuple[int, Samples]]:
    with open_source(path) as source:
        yield from decode_source(source, Problems(str(path), salvage, quiet))


def decode_pipe(pipe: io.FileIO, name: str, raw: RawFormat | None) -> Pieces:
    problems = Problems(name, salvage=True)
    try:
        if raw:
            check_limits(name, raw.rate, raw.channels)
            yield from _not_empty(read_raw(Pipe(pipe), raw.sample_format), problems)
        else:
            yield from decode_source(as_source(pipe), problems)
    except OSError as cause:
        raise problems.error(f"cannot be read: {cause.strerror}") from cause


def decode_source(source: Source, problems: Problems) -> Pieces:
    if isinstance(source, Pipe):
        return _not_empty(_decode_stream(source, problems), problems)
    parts = find_parts(source, problems)
    pieces = (piece for part in parts for piece in part.pieces(source, problems))
    return _not_empty(pieces, problems)


def find_parts(span: Span, problems: Problems) -> list[Part]:
    parts: list[Part] = []
    position = 0
    while header := read_pcm_header(span, position):
        size, end = measure(span, header, problems)
        if header.format.is_linear:
            check_limits(problems.name, header.format.rate, header.format.channels)
            parts += pcm_parts(span, header, size, PurePath(problems.name).name)
        else:
            ignore_length = header.container == "wav" and size > header.size
            parts.append(EncodedPart(position, end, ignore_length))
        position = end
    return parts or list(encoded_parts(span))


def _decode_stream(pipe: Pipe, problems: Problems) -> Pieces:
    while (header := read_pcm_header(pipe, pipe.position)) and header.format.is_linear:
        check_limits(problems.name, header.format.rate, header.format.channels)
        yield from read_stream(pipe, header)
    if header or pipe.position == 0:
        yield from _decode_encoded_stream(pipe, header, problems)


def _decode_encoded_stream(pipe: Pipe, header: PcmHeader | None, problems: Problems) -> Pieces:
    options = {}
    if header and header.container == "wav":
        # Small packets, for live audio.
        options = {"max_size": "2048", "ignore_length": str(int(header.size_is_unknown))}
    head = pipe.read_at(pipe.position, 8)
    is_chain = head.startswith(ogg.MAGIC)
    while True:
        read = ogg.Link(pipe).read if is_chain else pipe.take
        with open_stream(head, read, problems, options) as container:
            decoder = Decoder(container, problems)
            yield from decoder.pieces(pipe.is_nearly_empty)
        if decoder.seconds == 0 and decoder.format == "mov":
            raise problems.error("this MP4 has its index at its end, so give it as a file")
        if not pipe.read_at(pipe.position, 1):
            return
        if decoder.broke_off:
            problems.damage(decoder.seconds)
        if decoder.broke_off or not is_chain:
            return


def _not_empty(pieces: Pieces, problems: Problems) -> Pieces:
    first = next(pieces, None)
    if first is None:
        raise problems.error("not audio, or holds no samples")
    yield first
    yield from pieces
