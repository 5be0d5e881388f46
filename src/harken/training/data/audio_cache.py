"""Decoded audio and a teacher's scores, kept on disk so that memory stays flat."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from harken.audio import Mono, Samples, open_mono
from harken.detection.options import AudioOptions
from harken.errors import AudioError
from harken.events import Floats, events_within
from harken.files import digest, replacing
from harken.labels.sets import Recording
from harken.parallel import in_order
from harken.terminal import tracked
from harken.training.data.partial import checked_within

log = logging.getLogger(__name__)

_SAMPLE_BYTES = np.dtype(np.float32).itemsize
_SCORE_BYTES = np.dtype(np.float16).itemsize
_BLOCK_SAMPLES = 1 << 20


@dataclass(frozen=True)
class StoredScores:
    """A recording's frame scores, in a file of raw float16."""

    file: Path
    classes: tuple[str, ...]
    frame_seconds: float
    # As in `Scores.layers`: 3 with onset and offset scores.
    layers: int = 1

    @property
    def frames(self) -> int:
        return self.file.stat().st_size // (_SCORE_BYTES * self.layers * len(self.classes))

    def read(self, first: int, stop: int) -> Floats:
        """(frames, layers, classes)."""
        width = self.layers * len(self.classes)
        offset = first * width * _SCORE_BYTES
        values = np.fromfile(self.file, np.float16, (stop - first) * width, offset=offset)
        return values.reshape(-1, self.layers, len(self.classes)).astype(np.float32)

    def at(self, seconds: Floats) -> Floats:
        """(times, layers, classes) at rising times, interpolated between frames' middles."""
        last = self.frames - 1
        positions = (seconds / self.frame_seconds - 0.5).clip(0, last)
        before = positions.astype(np.intp)
        after = np.minimum(before + 1, last)
        first = int(before[0])
        values = self.read(first, int(after[-1]) + 1)
        shares = (positions - before)[:, None, None]
        return (1 - shares) * values[before - first] + shares * values[after - first]


@dataclass(frozen=True)
class Decoded:
    """A recording, or a stretch of one, whose samples are in a file of raw float32."""

    recording: Recording
    file: Path
    length: int
    # Of the whole file.
    digest: str
    # The stretch's first sample in the file.
    first: int = 0
    # An outside teacher's, for the whole file.
    teacher_scores: StoredScores | None = None

    def read(self, start: int = 0, count: int | None = None) -> Samples:
        """Up to `count` samples. They are not mapped, as mapped pages would stay resident."""
        available = max(0, self.length - start)
        count = available if count is None else min(count, available)
        offset = (self.first + start) * _SAMPLE_BYTES
        return np.fromfile(self.file, np.float32, count, offset=offset)

    def mono(self, rate: int) -> Mono:
        starts = range(0, self.length, _BLOCK_SAMPLES)
        pieces = ((rate, self.read(start, _BLOCK_SAMPLES)) for start in starts)
        return Mono(str(self.recording.path), pieces)

    def stretch(self, start: int, stop: int, rate: int) -> Self:
        """The part between two samples, with the labels that lie in it."""
        onset = start / rate
        seconds = (stop - start) / rate
        recording = replace(
            self.recording,
            name=f"{self.recording.name} from {onset:g} s",
            events=tuple(events_within(self.recording.events or (), onset, seconds)),
            checked=checked_within(self.recording.checked, onset, seconds),
        )
        return replace(self, recording=recording, length=stop - start, first=self.first + start)

    def without_labels(self) -> Self:
        return replace(self, recording=replace(self.recording, events=None, checked=None))


@dataclass(frozen=True)
class AudioCache:
    """Files are named after all that goes into them, so any run finds what is already done."""

    folder: Path
    rate: int
    options: AudioOptions
    threads: int

    def decode(self, recordings: Sequence[Recording]) -> list[Decoded]:
        """A recording that does not decode is named and left out."""
        paths = list(dict.fromkeys(recording.path.resolve() for recording in recordings))
        with closing(in_order(self._decode, paths, self.threads, ahead=len(paths))) as results:
            by_path = dict(zip(paths, tracked(results, "Decoding", len(paths)), strict=True))
        decoded = []
        for recording in recordings:
            if stored := by_path[recording.path.resolve()]:
                decoded.append(replace(stored, recording=recording))
        return decoded

    def store(self, recording: Recording, samples: Samples) -> Decoded:
        """Keep audio that was made in memory."""
        samples = samples.astype(np.float32)
        checksum = hashlib.sha256(samples.tobytes()).hexdigest()
        file = self.folder / f"{checksum[:32]}.f32"
        write_raw(file, [samples])
        return Decoded(recording, file, len(samples), checksum)

    def convert(self, decoded: Decoded, rate: int) -> Decoded:
        """A recording or a stretch that was decoded at another rate."""
        if rate == self.rate:
            return decoded
        file = cache_file(self.folder, (decoded.digest, rate, self.rate), ".f32")
        if not file.exists():
            whole = replace(decoded, first=0, length=decoded.file.stat().st_size // _SAMPLE_BYTES)
            write_raw(file, whole.mono(rate).at(self.rate))
        first = round(decoded.first * self.rate / rate)
        length = round(decoded.length * self.rate / rate)
        length = min(length, file.stat().st_size // _SAMPLE_BYTES - first)
        return replace(decoded, file=file, first=first, length=length)

    def _decode(self, path: Path) -> Decoded | None:
        options = self.options
        try:
            status = path.stat()
            key = (path, status.st_size, status.st_mtime_ns, self.rate)
            file = cache_file(self.folder, (*key, options.channel, options.salvage), ".f32")
            if not file.exists():
                mono = open_mono(path, channel=options.channel, salvage=options.salvage)
                write_raw(file, mono.at(self.rate))
        except (AudioError, FileNotFoundError) as cause:
            log.warning("Skipping %s", cause)
            return None
        length = file.stat().st_size // _SAMPLE_BYTES
        return Decoded(Recording(path.name, path), file, length, digest(file))


def cache_file(folder: Path, key: object, suffix: str) -> Path:
    checksum = hashlib.sha256(repr(key).encode()).hexdigest()
    return folder / f"{checksum[:32]}{suffix}"


def write_raw(file: Path, blocks: Iterable[Floats]) -> None:
    with replacing(file) as draft, draft.open("wb") as output:
        output.writelines(block.tobytes() for block in blocks)
