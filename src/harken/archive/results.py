"""A folder with a result for each recording, in which a rerun finds what is finished."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harken.archive.jobs import Job
from harken.files import digest, remove_drafts
from harken.outputs import RECORDS, Output, Record


@dataclass(frozen=True)
class ResultFolder:
    path: Path
    suffix: str
    overwrite: bool = False

    @property
    def holds_whole_events(self) -> bool:
        """Audacity's files have no confidences, and captions have other times as well."""
        return self.suffix not in (".txt", ".srt", ".vtt")

    def output(self, job: Job) -> Output:
        name = job.stem + self.suffix
        return Output(self.path / name, self.overwrite, job.path, self.path / RECORDS / name)

    def remove_drafts(self, jobs: Iterable[Job]) -> None:
        """Remove the half-written files that a killed run left for these recordings."""
        names = [job.stem + self.suffix for job in jobs]
        remove_drafts(self.path / name for name in names)
        remove_drafts(self.path / RECORDS / name for name in names)


class Origin:
    """What a result is made from: a recording, and a key that stands for the model and settings."""

    def __init__(self, recording: Path, key: str) -> None:
        self._recording = recording
        self._key = key
        status = recording.stat()
        # Any write moves the time of the last status change, even one that restores the others.
        self._stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    @cached_property
    def notes(self) -> Record:
        """For the result's record. This reads the whole recording."""
        return {"key": self._key, "stamp": self._stamp, "audio": digest(self._recording)}

    def made(self, output: Output) -> bool:
        """Whether the output is there, unchanged, and was made from this."""
        record = output.record()
        if record is None or record.get("key") != self._key:
            return False
        if record["stamp"] == self._stamp:
            return True
        # A recording that was copied or touched has a new stamp, and may be the same.
        if record["audio"] != self.notes["audio"]:
            return False
        output.renew_record(self.notes)
        return True
