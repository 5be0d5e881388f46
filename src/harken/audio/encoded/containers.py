"""Opening bytes with FFmpeg, and choosing their audio track."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from harken.audio.problems import Problems
from harken.audio.sources import Span

UNREADABLE = "not audio, or in a format that cannot be decoded"

# Before version 19, PyAV fails on a tag that is not UTF-8 unless it is told otherwise.
_TOLERANT_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)
# Next to no probing, or seconds of live audio would wait in FFmpeg's buffers.
_LIVE_OPTIONS = {"probesize": "2048", "analyzeduration": "1", "max_probe_packets": "1"}
# These list no tracks, so FFmpeg finds a sound that begins late only by reading that far.
_WITHOUT_TRACK_LIST = ("flv", "mpeg")
_VIDEO_WITHOUT_TRACK_LIST = (b"FLV\x01\x05", b"\0\0\x01\xba")
_DEEP_PROBE = {"probesize": str(1 << 28), "analyzeduration": str(3600 * av.time_base)}


def open_span(
    span: Span, problems: Problems, options: Mapping[str, str] | None = None
) -> InputContainer:
    container = _open(_SpanReader(span, _hint(problems.name)), problems, options or {})
    if not container.streams.audio and format_of(container) in _WITHOUT_TRACK_LIST:
        container.close()
        return _open(_SpanReader(span, _hint(problems.name)), problems, _DEEP_PROBE)
    return container


def open_stream(
    head: bytes, read: Callable[[int], bytes], problems: Problems, options: Mapping[str, str]
) -> InputContainer:
    """`head` is a look at the first bytes that `read` will give."""
    if not head.startswith(_VIDEO_WITHOUT_TRACK_LIST):
        options = {**_LIVE_OPTIONS, **options}
    return _open(_StreamReader(read, _hint(problems.name)), problems, options)


def format_of(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def choose_track(container: InputContainer, problems: Problems) -> av.AudioStream:
    """The track that a player would play."""
    tracks = container.streams.audio
    if not tracks:
        raise problems.error("has no audio track")
    decodable = [track for track in tracks if track.codec_context is not None]
    if not decodable:
        raise problems.error("its audio codec cannot be decoded")
    defaults = [track for track in decodable if track.disposition & Disposition.default]
    chosen = (defaults or decodable)[0]
    if len(tracks) > 1:
        number = [track.index for track in tracks].index(chosen.index) + 1
        problems.warn(f"has {len(tracks)} audio tracks; using only track {number}, as players do")
    return chosen


def moving_pictures(container: InputContainer) -> list[av.VideoStream]:
    """The video tracks, less cover art."""
    videos = container.streams.video
    return [video for video in videos if not video.disposition & Disposition.attached_pic]


def _open(reader: Any, problems: Problems, options: Mapping[str, str]) -> InputContainer:
    # FFmpeg gets the bytes and no protocol, so a playlist cannot send it to other files or URLs.
    options = {**options, "protocol_whitelist": "none"}
    try:
        return av.open(reader, "r", container_options=options, **_TOLERANT_TAGS)
    except av.FFmpegError as cause:
        raise problems.error(UNREADABLE) from cause


def _hint(name: str) -> str:
    """A name with the recording's suffix, by which FFmpeg knows formats that have no header."""
    suffix = PurePath(name).suffix
    return f"audio{suffix}" if suffix.isascii() else "audio"


@dataclass
class _StreamReader:
    read: Callable[[int], bytes]
    name: str


class _SpanReader:
    """A span as FFmpeg expects a file: a failed seek returns -1."""

    def __init__(self, span: Span, name: str) -> None:
        self.name = name
        self._span = span
        self._position = 0

    def read(self, size: int) -> bytes:
        data = self._span.read_at(self._position, size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._span.size}
        if whence not in origins or origins[whence] + offset < 0:
            return -1
        self._position = origins[whence] + offset
        return self._position

    def tell(self) -> int:
        return self._position
