"""Where a command's events go: one table, a folder of results, standard output, or the caller."""

import itertools
import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TextIO

from harken.archive.jobs import Job
from harken.archive.options import OutputOptions
from harken.archive.results import ResultFolder
from harken.audio import is_audio_name
from harken.errors import OutputError, UsageError
from harken.files import Location
from harken.labels.detected import Detected
from harken.labels.formats import FORMATS, FormatName, format_of
from harken.labels.formats.label_studio import labelling_config
from harken.outputs import Output

log = logging.getLogger(__name__)

STANDARD_STREAM = "-"


@dataclass(frozen=True)
class Destination:
    options: OutputOptions
    format: FormatName
    table: Output | None = None
    folder: ResultFolder | None = None
    printed: bool = False

    @classmethod
    def of(cls, output: Location | None, options: OutputOptions) -> Self:
        """What `output` means. With None, nothing is written, unless a format is asked for."""
        format = options.format or "tsv"
        if output is None or output == STANDARD_STREAM:
            return cls(options, format, printed=bool(output or options.format))
        path = Path(output)
        ends_as_folder = os.fspath(output).endswith(("/", os.sep))
        if path.is_dir() or ends_as_folder or not (path.suffix or path.exists()):
            folder = ResultFolder(path.absolute(), FORMATS[format].suffix, options.overwrite)
            return cls(options, format, folder=folder)
        if is_audio_name(path.name):
            raise OutputError(f"{path}: is the name of a recording, and will not be written")
        if options.format is None and path.suffix:
            format = format_of(path)
        return cls(options, format, table=Output(path, options.overwrite))

    def check(self, jobs: Sequence[Job]) -> None:
        """Refuse what could not be written, before any work is done."""
        if len(jobs) > 1 and not self.folder and not FORMATS[self.format].names_recordings:
            raise UsageError(
                f"the {self.format} format holds one recording; give a folder as `output=`"
            )
        if self.table:
            path = self.table.path
            if path.is_file() and any(job.size and job.path.samefile(path) for job in jobs):
                raise OutputError(f"{path}: is one of the recordings, and will not be written over")
            self.table.check()
        if config := self._labelling_config:
            config.check()

    def write_labelling_config(self, classes: Sequence[str]) -> None:
        """Label Studio shows predictions only in a project that is set up for their classes."""
        if config := self._labelling_config:
            config.write(labelling_config(classes))
        elif self.format == "labelstudio":
            log.info("The project's labelling config: %s", labelling_config(classes))

    def write_together(self, recordings: Iterable[Detected], stdout: TextIO) -> None:
        """Write all recordings to the table or to standard output, or only go through them."""
        rest = iter(recordings)
        # Nothing is opened until a recording has been read, so a failure leaves an earlier table.
        first = next(rest, None)
        if first is None:
            return
        everything = itertools.chain([first], rest)
        if self.table:
            self.table.write(FORMATS[self.format].write(everything, self.options))
        elif self.printed:
            stdout.writelines(FORMATS[self.format].write(everything, self.options))
        else:
            for _ in everything:
                pass

    @property
    def _labelling_config(self) -> Output | None:
        if self.format != "labelstudio":
            return None
        if self.folder:
            return Output(self.folder.path / "config.xml", self.options.overwrite)
        # A device, such as /dev/stdout, has nothing beside it.
        if self.table and self.table.path.suffix:
            return Output(self.table.path.with_suffix(".config.xml"), self.options.overwrite)
        return None
