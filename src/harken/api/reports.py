"""Counting the events of each class by the clock."""

import logging
import math
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harken.api.results import Result, ResultOptions, Results
from harken.archive.destination import STANDARD_STREAM
from harken.archive.failures import Failures
from harken.archive.jobs import Job
from harken.audio import duration
from harken.audio.clock import ClockOptions, start_time
from harken.detection.detector import Detector
from harken.errors import AudioError, UsageError, import_pandas, some_of
from harken.events import Event
from harken.files import Location, Locations
from harken.outputs import Output
from harken.reporting import FIGURE_SUFFIXES
from harken.reporting.activity.catalogue import Catalogue, Recording
from harken.reporting.activity.content import activity_page
from harken.reporting.activity.levels import measure_levels
from harken.reporting.activity.periods import Tally, Unit, tally
from harken.reporting.activity.table import Row, rows, table_text

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)

Starts = dict[Job, datetime | None]

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_PAGE = ".html"
# With stored results, the page decodes this many seconds at most to measure levels.
_MOST_LEVEL_SECONDS = 20_000
# Results may place an event a little past the end, as decoders differ on where that is.
_END_TOLERANCE_SECONDS = 1.0


class ReportOptions(ResultOptions, ClockOptions):
    by: Unit | None = None
    """The period to count in. If left out: hour, or file where no start time is known."""

    clock: bool = False
    """Insist on clock time: refuse recordings whose start is not known."""

    title: str | None = None
    """The heading of the page or the picture. The recordings' folder, if left out."""

    overwrite: bool = False
    """Also replace a file that harken did not write, or that has been changed since."""


@dataclass(frozen=True, repr=False)
class Report:
    """The events and seconds of each class, in each period that was recorded."""

    classes: tuple[str, ...]
    # Why each recording that was left out was so.
    failed: dict[Path, str]
    _tally: Tally

    def rows(self) -> list[Row]:
        return list(rows(self._tally, self.classes))

    def to_pandas(self) -> "pandas.DataFrame":
        """The table that a .csv output holds."""
        return import_pandas().DataFrame(self.rows(), columns=Row._fields)

    def __repr__(self) -> str:
        counts = self._tally
        return f"<Report of {counts.events.sum()} events in {len(counts.names)} {counts.unit}s>"


def report(
    paths: Locations,
    output: Location | None = None,
    *,
    model: Location | Detector | None = None,
    **options: Any,
) -> Report:
    """Count events by the clock. The options are those of `harken report`.

    `output` is a table, a picture or a page, by its suffix, or "-" to print the table.
    """
    return run_report(paths, output, model, ReportOptions.of(options))


def run_report(
    paths: Locations,
    output: Location | None,
    model: Location | Detector | None,
    options: ReportOptions,
) -> Report:
    target = _target(output, options)
    results = Results(paths, model, options)
    starts = {job: start_time(job.path, options) for job in results.jobs}
    unit = _unit(starts, options)
    if options.clock or (unit != "file" and len(starts) > 1):
        starts = _dated_only(starts, results.failed)

    catalogue = Catalogue.of(_recordings(results, starts, options), results.classes)
    if not catalogue.recordings:
        raise AudioError("no recording is left to report on")
    counts = tally(catalogue, unit)

    if output == STANDARD_STREAM:
        sys.stdout.write(table_text(counts, results.classes, ","))
    elif target:
        title = options.title or _title(results.jobs)
        _write(target, catalogue, counts, options, title, results.source_name)
    return Report(results.classes, results.failed, counts)


def _target(output: Location | None, options: ReportOptions) -> Output | None:
    if output is None or output == STANDARD_STREAM:
        return None
    path = Path(output)
    suffixes = (*_DELIMITERS, _PAGE, *FIGURE_SUFFIXES)
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path}: a report's name ends in one of {', '.join(suffixes)}")
    if options.events and path.resolve() == options.events.resolve():
        raise UsageError(f"{path}: holds the events, and will not be written over")
    target = Output(path, options.overwrite)
    target.check()
    return target


def _unit(starts: Starts, options: ReportOptions) -> Unit:
    if any(starts.values()) or options.clock:
        return options.by or "hour"
    if len(starts) == 1 and options.by != "file":
        (job,) = starts
        log.warning("%s: has no start time, so periods count from its beginning", job.path)
        return options.by or "minute"
    if options.by is None:
        log.warning("No recording has a start time, so events are counted for each file")
    return options.by or "file"


def _dated_only(starts: Starts, failures: Failures) -> Starts:
    advice = "`clock_pattern=` reads other kinds of name, and `by=file` needs no time"
    undated = [job for job, start in starts.items() if start is None]
    if undated and len(undated) == len(starts):
        names = some_of(job.name for job in undated)
        raise AudioError(f"no start time is known for {names}; {advice}")
    for job in undated:
        failures.note(job, f"{job.path}: has no start time, and is left out; {advice}")
    return {job: start for job, start in starts.items() if start}


def _recordings(
    results: Results, starts: Starts, options: ReportOptions
) -> Iterator[tuple[Recording, list[Event]]]:
    for result in results.of(list(starts)):
        job = result.job
        with results.failed.noting(job):
            seconds = _length(result, options)
            yield Recording(job.path, job.name, seconds, starts[job]), result.events


def _length(result: Result, options: ReportOptions) -> float:
    seconds = result.seconds or duration(result.job.path, options.salvage)
    last_onset = result.events[-1].onset if result.events else 0.0
    if last_onset > seconds + _END_TOLERANCE_SECONDS:
        raise AudioError(
            f"{result.job.path}: ends at {seconds:g} s, "
            f"but {options.events} gives it an event at {last_onset:g} s"
        )
    return seconds


def _title(jobs: Sequence[Job]) -> str:
    """The name of the only recording, or of the folder that holds them all."""
    if len(jobs) == 1:
        return jobs[0].path.name
    depth = jobs[0].name.count("/")
    return Path(os.path.abspath(jobs[0].path)).parents[depth].name or "Recordings"  # noqa: PTH100


def _write(
    target: Output,
    catalogue: Catalogue,
    counts: Tally,
    options: ReportOptions,
    title: str,
    source_name: str,
) -> None:
    suffix = target.path.suffix.lower()
    if suffix in _DELIMITERS:
        target.write(table_text(counts, catalogue.classes, _DELIMITERS[suffix]))
    elif suffix in FIGURE_SUFFIXES:
        # Matplotlib takes half a second to load.
        from harken.reporting.activity.picture import activity_figure
        from harken.reporting.figures import save_figure

        save_figure(activity_figure(catalogue, counts, title), target)
    else:
        # Beside detecting, reading the events' audio once more costs little.
        most_seconds = _MOST_LEVEL_SECONDS if options.events else math.inf
        levels = measure_levels(catalogue, options, most_seconds)
        origin = "as listed in" if options.events else "found by the model"
        source = f"{origin} {source_name}"
        target.write(activity_page(catalogue, counts, levels, options, title, source))
