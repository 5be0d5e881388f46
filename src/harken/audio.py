"""Any recording as a stream of mono float32 blocks at one sample rate."""

import io
import itertools
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from harken.errors import AudioError, UsageError
from harken.files import find_files

Samples = NDArray[np.float32]
Audio = str | os.PathLike[str] | NDArray[Any]

AUDIO_SUFFIXES = frozenset(
    {".3gp", ".aac", ".ac3", ".aif", ".aifc", ".aiff", ".amr", ".ape", ".au", ".avi", ".bwf", ".caf", ".flac"}
    | {".m4a", ".m4b", ".m4v", ".mka", ".mkv", ".mov", ".mp2", ".mp3", ".mp4", ".mpg", ".oga", ".ogg", ".ogv"}
    | {".opus", ".rf64", ".sph", ".w64", ".wav", ".wave", ".webm", ".wma", ".wmv", ".wv"}
)
LOWEST_RATE, HIGHEST_RATE = 1_000, 2_000_000
MOST_CHANNELS = 64
_BLOCK = 1 << 16


@dataclass(frozen=True)
class Mono:
    """A recording's samples at their own rate, which may change midway. They can be read once."""

    name: str
    pieces: Iterator[tuple[int, Samples]]

    def at(self, rate: int) -> Iterator[Samples]:
        empty = True
        for source_rate, run in itertools.groupby(self.pieces, key=lambda piece: piece[0]):
            _check_limits(self.name, source_rate, 1)
            for block in _resample((piece for _, piece in run), source_rate, rate):
                empty = False
                yield block
        if empty:
            raise AudioError(f"{self.name}: holds no audio samples")

    def copies(self, count: int) -> list["Mono"]:
        """Several readers, which hold in memory whatever one of them has read and another has not."""
        return [Mono(self.name, pieces) for pieces in itertools.tee(self.pieces, count)]


def open_mono(audio: Audio, sample_rate: int | None = None, channel: int | None = None) -> Mono:
    """A file, or an array recorded at `sample_rate`. Channels are averaged unless one is chosen, counting from 1."""
    if isinstance(audio, str | os.PathLike):
        if sample_rate is not None:
            raise UsageError("sample_rate is for arrays; a file states its own")
        name, pieces = os.fspath(audio), _decode(Path(audio))
    else:
        if sample_rate is None:
            raise UsageError("an array of samples needs sample_rate")
        name, pieces = "the array", _slice(np.asarray(audio), int(sample_rate))
    return Mono(name, ((rate, _to_mono(name, piece, channel)) for rate, piece in pieces))


def stream(audio: Audio, rate: int, *, sample_rate: int | None = None, channel: int | None = None) -> Iterator[Samples]:
    """A recording as mono blocks at `rate`."""
    return open_mono(audio, sample_rate, channel).at(rate)


def duration(path: Path) -> float:
    """A recording's length in seconds, by counting its samples: headers only estimate it in some formats."""
    counts: dict[int, int] = {}
    for rate, piece in _decode(path):
        counts[rate] = counts.get(rate, 0) + len(piece)
    return sum(count / rate for rate, count in counts.items())


def find_recordings(folder: Path) -> list[Path]:
    return [path for path in find_files(folder) if is_audio_name(path.name)]


def is_audio_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in AUDIO_SUFFIXES


def recording_id(filename: str) -> str:
    """A file name less its audio suffix. Other dots stay, as in `Yx_30.000_40.000`."""
    return filename.rpartition(".")[0] if is_audio_name(filename) else filename


@contextmanager
def _open(path: Path) -> Iterator[InputContainer]:
    try:
        file = path.open("rb", buffering=0)
    except OSError as cause:
        raise AudioError(f"{path}: {(cause.strerror or 'cannot be opened').lower()}") from cause
    with file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size == 0:
            raise AudioError(f"{path}: the file is empty")
        try:
            # FFmpeg gets the open file and no protocol, so a playlist cannot send it to other files or URLs.
            container = av.open(
                _Source(file),
                "r",
                container_options={"protocol_whitelist": "none", "max_size": str(_BLOCK)},
                metadata_errors="ignore",
            )
        except av.FFmpegError as cause:
            raise AudioError(f"{path}: not audio, or in a format that cannot be decoded") from cause
        with container:
            if not container.streams.audio:
                raise AudioError(f"{path}: has no audio track")
            yield container


class _Source:
    """A file as FFmpeg expects one: a failed seek returns -1, where Python's own files raise."""

    def __init__(self, file: io.FileIO) -> None:
        self.name, self.read, self.tell, self.seekable = file.name, file.read, file.tell, file.seekable
        self._file = file

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError:
            return -1


def _decode(path: Path) -> Iterator[tuple[int, Samples]]:
    """A file's sample rate and (samples, channels) pieces. Rate and channels may change midway."""
    with _open(path) as container:
        track = container.streams.audio[0]
        if track.codec_context is None:
            raise AudioError(f"{path}: its audio codec cannot be decoded")
        _check_limits(str(path), track.rate, track.channels)
        seconds = 0.0
        try:
            frames = container.decode(track)
            for (rate, channels, _), run in itertools.groupby(frames, key=_frame_shape):
                to_float = av.AudioResampler("flt", frame_size=_BLOCK)
                for frame in itertools.chain(run, [None]):
                    if frame is not None:
                        seconds += frame.samples / rate
                    for block in to_float.resample(frame):
                        yield rate, np.asarray(block.to_ndarray(), np.float32).reshape(-1, channels)
        except av.FFmpegError as cause:
            # Skipping the bad part would move every later event.
            raise AudioError(f"{path}: damaged or not audio; decoding failed at {seconds:.1f} s") from cause


def _frame_shape(frame: av.AudioFrame) -> tuple[int, int, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.format.name


def _slice(array: NDArray[Any], sample_rate: int) -> Iterator[tuple[int, Samples]]:
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or not (array.dtype.kind == "f" or array.dtype in (np.int16, np.int32)):
        raise AudioError(
            f"the array: expected floats, int16 or int32 with one or two axes, got {array.dtype} {array.shape}"
        )
    if array.shape[1] > MOST_CHANNELS >= array.shape[0]:
        array = array.T  # Channels first, as librosa and torch have them.
    _check_limits("the array", sample_rate, array.shape[1])
    full_scale = np.float32(1 if array.dtype.kind == "f" else np.iinfo(array.dtype).max + 1)
    for start in range(0, len(array), _BLOCK):
        yield sample_rate, array[start : start + _BLOCK].astype(np.float32) / full_scale


def _check_limits(name: str, rate: int, channels: int) -> None:
    if rate == 0 or channels == 0:
        raise AudioError(f"{name}: not audio, or in a format that cannot be decoded")
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise AudioError(f"{name}: its sample rate of {rate} Hz is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz")
    if channels > MOST_CHANNELS:
        raise AudioError(f"{name}: has {channels} channels; the limit is {MOST_CHANNELS}")


def _to_mono(name: str, piece: Samples, channel: int | None) -> Samples:
    channels = piece.shape[1]
    if channel is None:
        # FFmpeg's own downmix to float scales stereo by the square root of two.
        mono = sum(piece.T[1:], start=piece[:, 0]) / np.float32(channels)
    elif 1 <= channel <= channels:
        mono = np.ascontiguousarray(piece[:, channel - 1])
    else:
        raise AudioError(f"{name}: has no channel {channel}; its channels are numbered 1 to {channels}")
    if not np.isfinite(mono).all():
        raise AudioError(f"{name}: holds samples that are NaN or infinite")
    return mono


def _resample(blocks: Iterable[Samples], source_rate: int, rate: int) -> Iterator[Samples]:
    if source_rate == rate:
        yield from blocks
        return
    resampler = av.AudioResampler("flt", "mono", rate)
    for block in itertools.chain(blocks, [None]):
        frame = None
        if block is not None:
            frame = av.AudioFrame.from_ndarray(block[None], format="flt", layout="mono")
            frame.sample_rate = source_rate
        for resampled in resampler.resample(frame):
            yield np.asarray(resampled.to_ndarray()[0], np.float32)
