"""Decoding with FFmpeg, such that every sample keeps its place in time."""

import io
import itertools
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from harken.audio.integrity import Inspector, is_cut_short
from harken.errors import AudioError

Samples = NDArray[np.float32]
# Each a sample rate and (samples, channels). Both may change midway.
Pieces = Iterator[tuple[int, Samples]]
Encoding = Literal["u8", "s16le", "s24le", "s32le", "f32le"]

LOWEST_RATE, HIGHEST_RATE = 1_000, 2_000_000
MOST_CHANNELS = 64
BLOCK = 1 << 16
# Small reads and next to no probing, or seconds of live audio would wait in FFmpeg's buffers.
_LIVE_OPTIONS = {
    "max_size": "2048",
    "probesize": "2048",
    "analyzeduration": "1",
    "max_probe_packets": "1",
}
# Before version 19, PyAV fails on a tag that is not UTF-8 unless it is told otherwise.
_TOLERANT_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)
# The format is not known before the file is open, so each demuxer is also offered the others' options.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module=r"harken\.")


@dataclass(frozen=True)
class RawFormat:
    """Samples with no header."""

    encoding: Encoding
    rate: int
    channels: int = 1


def decode_file(path: Path, salvage: bool = False) -> Pieces:
    with _open_file(path) as file:
        inspector = Inspector(str(path), salvage)
        cut_short = file.seekable() and is_cut_short(file)
        with _open_container(
            file, str(path), {"max_size": str(BLOCK)} | _probing(path)
        ) as container:
            if cut_short:
                inspector.report("is cut short")
            yield from _decode(container, inspector, BLOCK)


def decode_pipe(pipe: io.FileIO, name: str, raw: RawFormat | None) -> Pieces:
    options = dict(_LIVE_OPTIONS)
    if raw:
        check_limits(name, raw.rate, raw.channels)
        options |= {"sample_rate": str(raw.rate), "ch_layout": f"{raw.channels}C"}
    with _open_container(pipe, name, options, raw.encoding if raw else None) as container:
        yield from _decode(container, Inspector(name, salvage=True), None)


@dataclass(frozen=True)
class Header:
    rate: int
    channels: int
    seconds: float


def read_header(path: Path) -> Header:
    with _open_file(path) as file, _open_container(file, str(path), _probing(path)) as container:
        track = container.streams.audio[0]
        return Header(track.rate, track.channels, (container.duration or 0) / av.time_base)


def read_tags(path: Path) -> dict[str, str]:
    with _open_file(path) as file, _open_container(file, str(path), {}) as container:
        return dict(container.metadata)


def duration(path: Path, salvage: bool = False) -> float:
    """A recording's length in seconds, by counting its samples: headers only estimate it in some formats."""
    counts: dict[int, int] = {}
    for rate, piece in decode_file(path, salvage):
        counts[rate] = counts.get(rate, 0) + len(piece)
    return sum(count / rate for rate, count in counts.items())


def stated_duration(path: Path) -> float:
    """The header's estimate, or 0 where there is none."""
    try:
        if path.is_file():
            with (
                _open_file(path) as file,
                _open_container(file, str(path), _probing(path)) as container,
            ):
                return (container.duration or 0) / av.time_base
    except AudioError:
        pass  # It is reported when it is decoded.
    return 0.0


def check_limits(name: str, rate: int, channels: int) -> None:
    if rate == 0 or channels < 1:
        raise AudioError(f"{name}: not audio, or in a format that cannot be decoded")
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise AudioError(
            f"{name}: its sample rate of {rate} Hz is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz"
        )
    if channels > MOST_CHANNELS:
        raise AudioError(f"{name}: has {channels} channels; the limit is {MOST_CHANNELS}")


def _probing(path: Path) -> dict[str, str]:
    # FFmpeg searches a WAV's first 32 packets for hidden surround codecs, which takes longer than detecting does.
    return {"max_probe_packets": "1"} if path.suffix.lower() == ".wav" else {}


def _open_file(path: Path) -> io.FileIO:
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode) and status.st_size == 0:
            raise AudioError(f"{path}: the file is empty")
        return path.open("rb", buffering=0)
    except OSError as cause:
        raise AudioError(f"{path}: {(cause.strerror or 'cannot be opened').lower()}") from cause


@contextmanager
def _open_container(
    file: io.FileIO, name: str, options: dict[str, str], kind: str | None = None
) -> Iterator[InputContainer]:
    try:
        # FFmpeg gets the open file and no protocol, so a playlist cannot send it to other files or URLs.
        options = options | {"protocol_whitelist": "none"}
        container = av.open(_Source(file), "r", kind, container_options=options, **_TOLERANT_TAGS)
    except av.FFmpegError as cause:
        raise AudioError(f"{name}: not audio, or in a format that cannot be decoded") from cause
    with container:
        if not container.streams.audio:
            raise AudioError(f"{name}: has no audio track")
        yield container


class _Source:
    """A file as FFmpeg expects one: a failed seek returns -1, where Python's own files raise."""

    def __init__(self, file: io.FileIO) -> None:
        self.name, self.read, self.tell, self.seekable = (
            str(file.name),
            file.read,
            file.tell,
            file.seekable,
        )
        self._file = file

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError:
            return -1


def _decode(container: InputContainer, inspector: Inspector, block: int | None) -> Pieces:
    track = container.streams.audio[0]
    if track.codec_context is None:
        raise AudioError(f"{inspector.name}: its audio codec cannot be decoded")
    check_limits(inspector.name, track.rate, track.channels)
    try:
        for (rate, channels, _), run in itertools.groupby(
            inspector.frames(container, track), key=_frame_shape
        ):
            to_float = av.AudioResampler("flt", frame_size=block)
            for frame in itertools.chain(run, [None]):
                for converted in to_float.resample(frame):
                    yield rate, np.asarray(converted.to_ndarray(), np.float32).reshape(-1, channels)
    except (av.FFmpegError, OSError) as cause:
        raise AudioError(f"{inspector.name}: cannot be read: {cause.strerror}") from cause


def _frame_shape(frame: av.AudioFrame) -> tuple[int, int, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.format.name
