"""Decoded training audio, kept on disk so that memory does not grow with the hours."""

import hashlib
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harken.audio import Samples, stream
from harken.detection.engines import usable_cores
from harken.errors import AudioError
from harken.files import replacing
from harken.labels.sets import Recording
from harken.terminal import tracked

log = logging.getLogger(__name__)

_SAMPLE_BYTES = 4


@dataclass(frozen=True)
class Decoded:
    """A recording whose samples are in a file of raw float32."""

    recording: Recording
    file: Path
    length: int
    digest: str

    def read(self, start: int = 0, count: int | None = None) -> Samples:
        """Up to `count` samples. They are read and not mapped, as mapped pages would stay resident."""
        return np.fromfile(self.file, np.float32, -1 if count is None else count, offset=start * _SAMPLE_BYTES)


def decode_all(recordings: Sequence[Recording], rate: int, folder: Path) -> list[Decoded]:
    """Decode what is not in `folder` yet. A recording that does not decode is named and left out."""

    def decode(path: Path) -> tuple[Path, int, str] | None:
        try:
            status = path.stat()
            key = hashlib.sha256(repr((path.resolve(), status.st_size, status.st_mtime_ns, rate)).encode())
            file = folder / f"{key.hexdigest()[:32]}.f32"
            if not file.exists():
                with replacing(file) as draft, draft.open("wb") as output:
                    output.writelines(block.tobytes() for block in stream(path, rate))
        except (AudioError, FileNotFoundError) as cause:
            log.warning("Skipping %s", cause)
            return None
        with file.open("rb") as samples:
            return (file, file.stat().st_size // _SAMPLE_BYTES, hashlib.file_digest(samples, "sha256").hexdigest())

    paths = list(dict.fromkeys(recording.path.resolve() for recording in recordings))
    pool = ThreadPoolExecutor(usable_cores())
    try:
        stored = dict(zip(paths, tracked(pool.map(decode, paths), "Decoding", len(paths)), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    return [Decoded(recording, *entry) for recording in recordings if (entry := stored[recording.path.resolve()])]
