"""What a run over many recordings gives back."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from harken.archive.failures import Failures
from harken.archive.jobs import Job
from harken.archive.results import ResultFolder
from harken.archive.worker import Outcome
from harken.errors import UsageError, import_pandas, some_of
from harken.events import Events

if TYPE_CHECKING:
    import pandas


@dataclass(repr=False)
class Summary:
    """How a run went, and the events that it found."""

    done: int = 0
    # Finished by an earlier run, with the same audio, model and settings.
    skipped: int = 0
    # Of the audio that was done.
    seconds: float = 0.0
    failed: Failures = field(default_factory=Failures)
    # The first Ctrl-C ended a pipe's audio.
    interrupted: bool = False
    # Each recording's start by the clock, where that was asked for.
    starts: dict[str, datetime | None] = field(default_factory=dict)

    _events: dict[str, Events] = field(default_factory=dict)
    # Results that lie in a folder are read only if somebody asks for them.
    _stored: list[Job] = field(default_factory=list)
    _folder: ResultFolder | None = None

    @property
    def events(self) -> dict[str, Events]:
        """Each recording's events, by its name."""
        if self._folder and self._stored:
            if not self._folder.holds_whole_events:
                raise UsageError(
                    f"{self._folder.path}: an earlier run finished {len(self._stored)} recordings, "
                    f"and its {self._folder.suffix} files do not hold whole events"
                )
            from harken.archive.reading import read_result_folder  # Most runs never read.

            stored = read_result_folder(self._folder.path, self._stored, self._folder.suffix)
            self._events |= {job.name: Events(events) for job, events in stored.items()}
            self._stored = []
        return self._events

    def to_pandas(self) -> "pandas.DataFrame":
        """The events as one table, with the columns of the tsv format."""
        everything = Events(event for events in self.events.values() for event in events)
        names = [name for name, events in self.events.items() for _ in events]
        table = everything.to_pandas()
        pandas = import_pandas()
        table.insert(0, "filename", pandas.Series(names, dtype=str))
        if self.starts:
            starts = [self.starts[name] for name in names]
            table["time"] = [
                start + timedelta(seconds=event.onset) if start else pandas.NaT
                for start, event in zip(starts, everything, strict=True)
            ]
        return table

    def __repr__(self) -> str:
        return f"<Summary: {self}>"

    def __str__(self) -> str:
        hours = self.seconds / 3600
        text = f"{self.done} done ({hours:.2f} hours of audio)"
        if self.skipped:
            text += f", {self.skipped} already finished"
        if self.failed:
            text += f", {len(self.failed)} failed: {some_of(map(str, self.failed))}"
        return text

    def count(self, outcome: Outcome) -> None:
        if outcome.error:
            self.failed.note(outcome.job, outcome.error)
        elif outcome.skipped:
            self.skipped += 1
        else:
            self.done += 1
            self.seconds += outcome.seconds

    def keep(self, name: str, events: Events) -> None:
        self._events[name] = events

    def keep_stored(self, job: Job, folder: ResultFolder) -> None:
        self._stored.append(job)
        self._folder = folder
