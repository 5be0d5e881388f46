"""The recordings that a run had to leave out."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harken.archive.jobs import Job
from harken.errors import AudioError

log = logging.getLogger(__name__)


class Failures(dict[Path, str]):
    """Why each recording that failed did so. Each is logged as it is noted."""

    def note(self, job: Job, cause: str) -> None:
        log.error("harken: %s", cause)
        self[job.path] = cause

    @contextmanager
    def noting(self, job: Job) -> Iterator[None]:
        """Go on after the block, if it finds that the recording cannot be read."""
        try:
            yield
        except AudioError as error:
            self.note(job, str(error))
