"""Times that recorders and phones write into their files."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

from harken.audio.encoded.containers import open_span
from harken.audio.encoded.framing import framing_of
from harken.audio.pcm.chunks import RIFF
from harken.audio.pcm.headers import container_at, read_pcm_header
from harken.audio.pcm.parts import measure
from harken.audio.problems import Problems
from harken.audio.sources import Span, open_source

_HEAD_BYTES = 1 << 13
_LARGEST_CHUNK = 1 << 20
# A clock that was never set counts from 1904 or 1970.
_EARLIEST_YEAR = 1972

_GUANO = re.compile(rb"^\s*Timestamp\s*:([^\n\0]+)", re.MULTILINE)
_AUDIOMOTH = re.compile(
    rb"Recorded at (?P<time>\d\d:\d\d:\d\d)(?P<fraction>\.\d+)? (?P<date>\d\d/\d\d/\d{4}) "
    rb"\(UTC(?:(?P<sign>[+-])(?P<hours>\d+))?(?:: ?(?P<minutes>\d+))?\)"
)
# OriginationDate and OriginationTime in EBU Tech 3285, which allows any separator.
_BWF_OFFSET = 320
_BWF = re.compile(rb"(\d{4}).(\d\d).(\d\d)(\d\d).(\d\d).(\d\d)")
_WAMD_TIMESTAMP = 5


class Stamp(NamedTuple):
    time: datetime
    # Which moment of the recording it is.
    marks: Literal["start", "end", "either"] = "start"


def read_stamp(path: Path) -> Stamp | None:
    problems = Problems(str(path), quiet=True)
    with open_source(path) as span:
        assert isinstance(span, Span)
        if container_at(span, 0) == "wav":
            stamps: Iterator[Stamp] = (Stamp(time) for time in _in_wav(span, problems) if time)
        elif framing_of(span).name in ("mov", "matroska"):
            with open_span(span, problems) as container:
                stamps = _in_tags(dict(container.metadata))
        else:
            stamps = (Stamp(time) for time in _in_comments(span.read_at(0, _HEAD_BYTES)) if time)
        return next((stamp for stamp in stamps if stamp.time.year >= _EARLIEST_YEAR), None)


def _in_wav(span: Span, problems: Problems) -> Iterator[datetime | None]:
    """In order of trust. Those that can state a zone come first."""
    readers = {b"guan": _guano, b"wamd": _wamd, b"LIST": _audiomoth, b"bext": _bwf}
    chunks = list(takewhile(lambda chunk: not chunk.holds_samples, RIFF.chunks(span, RIFF.first)))
    if header := read_pcm_header(span, 0):
        size, _ = measure(span, header, problems)
        chunks += RIFF.chunks(span, header.start + RIFF.padded(size))
    for name, reader in readers.items():
        for chunk in chunks:
            if chunk.name == name:
                yield reader(span.read_at(chunk.start, min(chunk.size, _LARGEST_CHUNK)))


def _in_comments(head: bytes) -> Iterator[datetime | None]:
    """A WAV that was converted to FLAC, Ogg or MP3 keeps its comments as plain text."""
    yield _guano(head.partition(b"GUANO|Version")[2])
    yield _audiomoth(head)


def _in_tags(tags: dict[str, str]) -> Iterator[Stamp]:
    if start := _audiomoth(tags.get("comment", "").encode(errors="replace")):
        yield Stamp(start)
    if start := _iso_time(tags.get("com.apple.quicktime.creationdate", "")):
        yield Stamp(start)
    # FFmpeg joins the values of a tag that a file has twice.
    if created := _iso_time(tags.get("creation_time", "").partition(";")[0]):
        # Android stamps a file as it closes it.
        on_android = any(key.startswith("com.android.") for key in tags)
        yield Stamp(created.replace(tzinfo=UTC), "end" if on_android else "either")


def _guano(text: bytes) -> datetime | None:
    match = _GUANO.search(text)
    return _iso_time(match[1].decode("latin-1")) if match else None


def _wamd(content: bytes) -> datetime | None:
    """Wildlife Acoustics' own chunk: fields that each have a number and a size."""
    position = 0
    while position + 6 <= len(content):
        field, size = struct.unpack_from("<HI", content, position)
        position += 6
        if field == _WAMD_TIMESTAMP:
            return _iso_time(content[position : position + size].decode("latin-1"))
        position += size
    return None


def _audiomoth(text: bytes) -> datetime | None:
    if match := _AUDIOMOTH.search(text):
        offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
        written = b"%s %s%s" % (match["date"], match["time"], match["fraction"] or b".0")
        with suppress(ValueError):
            zone = timezone(-offset if match["sign"] == b"-" else offset)
            return datetime.strptime(written.decode(), "%d/%m/%Y %H:%M:%S.%f").replace(tzinfo=zone)
    return None


def _bwf(content: bytes) -> datetime | None:
    match = _BWF.match(content, _BWF_OFFSET)
    return _iso_time(match.expand(rb"\1-\2-\3T\4:\5:\6").decode()) if match else None


def _iso_time(text: str) -> datetime | None:
    # Wildlife Acoustics writes the zone -07:00 as -7:00.
    text = re.sub(r"([+-])(\d:\d\d)$", r"\g<1>0\2", text.strip("\0 \t\r"))
    if ":" in text:  # A date alone is no start.
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return None
