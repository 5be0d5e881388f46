"""How long a recording is, at the least cost."""

import math
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import av

from harken.audio.decoding import decode_file, decode_source, find_parts
from harken.audio.encoded.containers import open_span
from harken.audio.encoded.mp3 import seconds_at_constant_rate
from harken.audio.encoded.parts import count_seconds, trusted_seconds
from harken.audio.pcm.headers import container_at
from harken.audio.problems import Problems
from harken.audio.sources import Pipe, open_source
from harken.errors import AudioError


@dataclass(frozen=True)
class Header:
    rate: int
    channels: int
    seconds: float


def read_header(path: Path) -> Header:
    """The format that a recording begins in, and its stated duration."""
    with closing(decode_file(path, salvage=True, quiet=True)) as pieces:
        rate, samples = next(pieces)
    return Header(rate, samples.shape[1], stated_duration(path))


def duration(path: Path, salvage: bool = False) -> float:
    """A recording's length in seconds. It decodes only where a header cannot be trusted.

    It is no check of the recording: damage in the middle may go unnoticed.
    """
    problems = Problems(str(path), salvage, quiet=True)
    with open_source(path) as source:
        if isinstance(source, Pipe):
            return count_seconds(decode_source(source, problems))
        seconds = trusted_seconds(source, problems) or seconds_at_constant_rate(source)
        if seconds is None:
            parts = find_parts(source, problems)
            seconds = math.fsum(part.seconds(source, problems) for part in parts)
    if not seconds:
        raise problems.error("not audio, or holds no samples")
    return seconds


def stated_duration(path: Path) -> float:
    """An estimate of the length that comes at once, or 0 where there is none."""
    problems = Problems(str(path), quiet=True)
    # A file that cannot be read is reported when it is decoded.
    with suppress(AudioError, OSError):
        if not path.is_file():  # A named pipe can be read only once.
            return 0.0
        with open_source(path) as source:
            assert not isinstance(source, Pipe)
            if container_at(source, 0):
                return duration(path)
            with open_span(source, problems) as container:
                return max(container.duration or 0, 0) / av.time_base
    return 0.0
