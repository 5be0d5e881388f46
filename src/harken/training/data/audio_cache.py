"""Decoded training audio, kept on disk so that memory does not grow with the hours."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harken.audio import Mono, Samples, stream
from harken.errors import AudioError
from harken.events import events_within
from harken.files import digest, replacing
from harken.labels.sets import Recording
from harken.parallel import in_order, usable_cores
from harken.terminal import tracked

log = logging.getLogger(__name__)

_SAMPLE_BYTES, _BLOCK = 4, 1 << 20


@dataclass(frozen=True)
class Decoded:
    """A recording, or a stretch of one, whose samples are in a file of raw float32."""

    recording: Recording
    file: Path
    length: int
    digest: str
    first: int = 0

    def read(self, start: int = 0, count: int | None = None) -> Samples:
        """Up to `count` samples. They are read and not mapped, as mapped pages would stay resident."""
        count = self.length - start if count is None else min(count, self.length - start)
        return np.fromfile(
            self.file, np.float32, max(0, count), offset=(self.first + start) * _SAMPLE_BYTES
        )

    def mono(self, rate: int) -> Mono:
        return Mono(
            str(self.recording.path),
            ((rate, self.read(start, _BLOCK)) for start in range(0, self.length, _BLOCK)),
        )

    def stretch(self, start: int, stop: int, rate: int) -> "Decoded":
        events = events_within(self.recording.events or (), start / rate, (stop - start) / rate)
        recording = replace(
            self.recording,
            name=f"{self.recording.name} from {start / rate:g} s",
            events=tuple(events),
        )
        return Decoded(recording, self.file, stop - start, self.digest, self.first + start)


def decode_all(recordings: Sequence[Recording], rate: int, folder: Path) -> list[Decoded]:
    """Decode what is not in `folder` yet. A recording that does not decode is named and left out."""

    def decode(path: Path) -> tuple[Path, int, str] | None:
        try:
            status = path.stat()
            key = hashlib.sha256(
                repr((path.resolve(), status.st_size, status.st_mtime_ns, rate)).encode()
            )
            file = folder / f"{key.hexdigest()[:32]}.f32"
            if not file.exists():
                with replacing(file) as draft, draft.open("wb") as output:
                    output.writelines(block.tobytes() for block in stream(path, rate))
        except (AudioError, FileNotFoundError) as cause:
            log.warning("Skipping %s", str(cause).partition("; --salvage")[0])
            return None
        return file, file.stat().st_size // _SAMPLE_BYTES, digest(file)

    paths = list(dict.fromkeys(recording.path.resolve() for recording in recordings))
    with closing(in_order(decode, paths, usable_cores(), ahead=len(paths))) as decoded:
        stored = dict(zip(paths, tracked(decoded, "Decoding", len(paths)), strict=True))
    return [
        Decoded(recording, *entry)
        for recording in recordings
        if (entry := stored[recording.path.resolve()])
    ]
