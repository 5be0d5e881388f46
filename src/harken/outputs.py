"""The one rule for every output: harken replaces only what it wrote and nobody has changed.

Beside each output, a hidden folder holds a record with the checksum of what was written.
"""

import functools
import glob
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harken.errors import OutputError
from harken.files import digest, replacing, write_text

RECORDS = ".harken"

Record = dict[str, Any]


@dataclass(frozen=True)
class Output:
    """A file to write. Call `check` before long work, so that a refusal comes at once."""

    path: Path
    # Replace the file whoever wrote it.
    overwrite: bool = False
    # The recording that harken named the file after. Another recording's file is not replaced.
    source: Path | None = None
    # Where the record lies, if not in the hidden folder beside the file.
    record_path: Path | None = None

    def check(self) -> None:
        """Raise `OutputError` unless the file may be written."""
        if self.path.is_dir():
            raise OutputError(f"{self.path}: is a folder")
        if self.overwrite or not self.path.is_file():
            return
        record = self.record()
        if record is None and not self._is_placeholder():
            raise self._refusal("exists, and is not a file that harken wrote and nobody changed")
        if record is not None and not self._has_same_source(record):
            raise self._refusal(f"was made from another recording than {self.source}")

    def record(self) -> Record | None:
        """What was noted when the file was written, or None if it is not that file any more."""
        try:
            record = json.loads(self._record_file.read_bytes())
            checksum = digest(self.path)
        except (OSError, ValueError):
            return None
        if record.get("result") == checksum:
            return record
        previous = record.get("previous")
        return previous if previous and previous["result"] == checksum else None

    @contextmanager
    def writing(self, notes: Mapping[str, Any] | None = None) -> Iterator[Path]:
        """Yield a path to write to, which takes the file's place once the block succeeds.

        `notes` are read after the block, and kept in the record.
        """
        self.check()
        with replacing(self.path) as draft:
            yield draft
            if not draft.is_file():
                return  # A device or a named pipe keeps nothing that could be lost.
            self.check()  # Somebody may have edited the file during the work.
            # The record goes first and knows both files, so a kill leaves none unaccounted for.
            previous = self.record()
            if previous:
                previous.pop("previous", None)
            self._write_record(draft, {**(notes or {}), "previous": previous})

    def write(self, pieces: str | Iterable[str], notes: Mapping[str, Any] | None = None) -> None:
        """Write UTF-8 text, which may come piece by piece."""
        with (
            self.writing(notes) as draft,
            draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
        ):
            file.writelines([pieces] if isinstance(pieces, str) else pieces)

    def renew_record(self, notes: Mapping[str, Any]) -> None:
        """Replace the notes on a file that `record` has just found unchanged."""
        self._write_record(self.path, notes)

    def remove(self) -> None:
        """Remove the file if harken wrote it and nobody has changed it."""
        if self.record() is not None:
            self.path.unlink()
            self._record_file.unlink()

    @property
    def _record_file(self) -> Path:
        return self.record_path or self.path.parent / RECORDS / self.path.name

    def _write_record(self, contents: Path, notes: Mapping[str, Any]) -> None:
        record = {**notes, "result": digest(contents)}
        if self.source:
            record["source"] = {"place": _place(self.source), "sample": _sample(self.source)}
        folder = self._record_file.parent
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            # Whoever may write outputs here, as anybody may in /tmp, must be able to record them.
            with suppress(OSError):  # Some disks have no modes.
                shutil.copymode(folder.parent, folder)
        write_text(self._record_file, json.dumps(record))

    def _is_placeholder(self) -> bool:
        """Whether the file is empty, as `mktemp` leaves it, and says nothing by being so."""
        if self.path.stat().st_size:
            return False
        # Beside a recording of its name, an empty label file says that somebody found nothing.
        stem = self.path.name.partition(".")[0]
        namesakes = self.path.parent.glob(f"{glob.escape(stem)}.*")
        return all(other.name == self.path.name for other in namesakes)

    def _has_same_source(self, record: Record) -> bool:
        noted = record.get("source")
        if self.source is None or noted is None:
            return True
        # A recording that was edited keeps its place, and one that was moved keeps its contents.
        return noted["place"] == _place(self.source) or noted["sample"] == _sample(self.source)

    def _refusal(self, cause: str) -> OutputError:
        return OutputError(f"{self.path}: {cause}; write elsewhere, or pass `overwrite=True`")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from writing into a folder. The lock ends with its process."""
    import filelock  # It loads asyncio, which most commands have no use for.

    (folder / RECORDS).mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / RECORDS / "lock", blocking=False, is_singleton=True)
    try:
        lock.acquire()
    except filelock.Timeout as cause:
        raise OutputError(f"{folder}: another harken is writing there") from cause
    try:
        yield
    finally:
        lock.release()


def _place(path: Path) -> str:
    """A checksum of where a file lies. Results get shared, and a path tells of its owner."""
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def _sample(path: Path) -> str | None:
    """A checksum of a file's size and of a few stretches, which tells recordings apart."""
    if not path.is_file():
        return None
    status = path.stat()
    return _sample_of(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(64)  # One recording may give thousands of clips.
def _sample_of(path: Path, size: int, *times_of_change: int) -> str:
    stretches = 64
    checksum = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for index in range(stretches):
            file.seek(size * index // stretches)
            checksum.update(file.read(16_384))
    return checksum.hexdigest()
