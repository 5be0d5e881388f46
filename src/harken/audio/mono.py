"""From a file, a pipe or arrays to mono blocks at any rate."""

import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from harken.audio.decoding import RawFormat, decode_file, decode_pipe
from harken.audio.mixing import mix
from harken.audio.problems import Problems
from harken.audio.samples import BLOCK, MOST_CHANNELS, Pieces, Samples, check_limits
from harken.errors import AudioError, UsageError

Audio = str | os.PathLike[str] | NDArray[Any]

_ARRAY = "the array"
# The resampler holds back fewer samples than this, at the lower of its two rates.
_RESAMPLER_DELAY = 64


@dataclass(frozen=True)
class Mono:
    """A recording's samples at their own rate, which may change midway. They can be read once."""

    name: str
    pieces: Iterator[tuple[int, Samples]]
    # Whether its results are wanted as the audio arrives.
    live: bool = False

    def at(self, rate: int, lacking: Callable[[], int] = lambda: 0) -> Iterator[Samples]:
        """Blocks at this rate.

        `lacking` tells how many more samples the reader must have before it can do anything. Short
        pieces are then joined up to there, which saves time and delays nothing.
        """
        empty = True
        for source_rate, run in itertools.groupby(self.pieces, key=lambda piece: piece[0]):
            check_limits(self.name, source_rate, 1)
            pieces = _joined((piece for _, piece in run), lacking, source_rate / rate)
            for block in resample(pieces, source_rate, rate):
                empty = False
                yield block
        if empty:
            raise AudioError(f"{self.name}: holds no audio samples")

    def copies(self, count: int) -> list["Mono"]:
        """Several readers. What one of them has read and another has not is held in memory."""
        return [Mono(self.name, pieces, self.live) for pieces in itertools.tee(self.pieces, count)]


def open_mono(
    audio: Audio, sample_rate: int | None = None, channel: int | None = None, salvage: bool = False
) -> Mono:
    """A file, or an array recorded at `sample_rate`.

    Channels are averaged unless one is chosen, counting from 1. A damaged file is an error, unless
    `salvage` asks for what is left of it.
    """
    if isinstance(audio, str | os.PathLike):
        if sample_rate is not None:
            raise UsageError("sample_rate is for arrays; a file states its own")
        return _mono(os.fspath(audio), decode_file(Path(audio), salvage), channel)
    if sample_rate is None:
        raise UsageError("an array of samples needs sample_rate")
    array = np.asarray(audio)
    if array.ndim == 2 and len(array) <= MOST_CHANNELS < array.shape[1]:
        array = array.T  # Channels come first, as librosa and torch have them.
    return from_blocks([array], sample_rate, channel)


def from_blocks(
    blocks: Iterable[NDArray[Any]], sample_rate: int, channel: int | None = None
) -> Mono:
    """Consecutive (samples,) or (samples, channels) arrays."""
    pieces = (piece for block in blocks for piece in _slice(np.asarray(block), int(sample_rate)))
    return _mono(_ARRAY, pieces, channel)


def from_pipe(
    pipe: io.FileIO, name: str, raw: RawFormat | None, channel: int | None = None
) -> Mono:
    """Audio as it arrives. Damage is reported and passed over, as a pipe cannot be read again."""
    return _mono(name, decode_pipe(pipe, name, raw), channel)


def stream(
    audio: Audio,
    rate: int,
    *,
    sample_rate: int | None = None,
    channel: int | None = None,
    salvage: bool = False,
) -> Iterator[Samples]:
    """A recording as mono blocks at `rate`."""
    return open_mono(audio, sample_rate, channel, salvage).at(rate)


def resample(blocks: Iterable[Samples], source_rate: int, rate: int) -> Iterator[Samples]:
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


def _joined(
    pieces: Iterable[Samples], lacking: Callable[[], int], ratio: float
) -> Iterator[Samples]:
    """`ratio` is the number of these samples to each that `lacking` counts."""
    held: list[Samples] = []
    room = 0.0
    for piece in pieces:
        if not held:
            room = min(lacking() * ratio - _RESAMPLER_DELAY * max(1, ratio), BLOCK / 2)
        held.append(piece)
        room -= len(piece)
        if room <= 0:
            yield np.concatenate(held) if len(held) > 1 else piece
            held = []
    if held:
        yield np.concatenate(held)


def _mono(name: str, pieces: Pieces, channel: int | None) -> Mono:
    return Mono(name, mix(pieces, channel, Problems(name)))


def _slice(array: NDArray[Any], sample_rate: int) -> Pieces:
    if array.ndim == 1:
        array = array[:, None]
    is_float = array.dtype.kind == "f"
    if array.ndim != 2 or not (is_float or array.dtype in (np.int16, np.int32)):
        raise AudioError(
            f"{_ARRAY}: expected floats, int16 or int32 with one or two axes, "
            f"got {array.dtype} {array.shape}"
        )
    check_limits(_ARRAY, sample_rate, array.shape[1])
    for start in range(0, len(array), BLOCK):
        samples = array[start : start + BLOCK].astype(np.float32)
        if not is_float:
            samples /= np.iinfo(array.dtype).max + 1
        yield sample_rate, samples
