"""Reading results back, for the recordings that they were made from."""

import logging
from collections.abc import Sequence
from pathlib import Path

from harken.archive.jobs import Job
from harken.errors import LabelError, some_of
from harken.events import Event
from harken.labels.contents import DetectionOptions
from harken.labels.naming import match_names
from harken.labels.reading import check_label_column, read_labels

log = logging.getLogger(__name__)


def read_results(
    source: Path, jobs: Sequence[Job], options: DetectionOptions
) -> dict[Job, list[Event]]:
    """The events in a table or a folder of results, for each recording that they cover.

    A table has no row for a recording without events, so it is taken to cover them all. A folder
    covers those that have a file in it.
    """
    labels = read_labels(source, options)
    check_label_column(source, labels, options)
    if labels.tags:
        raise LabelError(f"{source}: has tags for whole recordings, and no events with times")
    by_name = {job.name: job for job in jobs}
    if len(jobs) == 1 and len(labels.events) == 1 and not labels.names_recordings:
        return {jobs[0]: next(iter(labels.events.values()))}
    try:
        matches = match_names(labels.events, by_name)
    except LabelError as cause:
        raise LabelError(f"{source}: {cause}") from cause
    if labels.events and not matches:
        raise LabelError(
            f"{source}: is about other recordings, such as {next(iter(labels.events))!r}, "
            f"than those given, such as {jobs[0].name!r}"
        )
    found = {by_name[matches[name]]: labels.events[name] for name in matches}
    others = [name for name, events in labels.events.items() if events and name not in matches]
    if others:
        log.info("%s: its events in other recordings are not used: %s", source, some_of(others))
    if not source.is_dir():
        return {job: found.get(job, []) for job in jobs}
    missing = [job.name for job in jobs if job not in found]
    if missing:
        log.warning(
            "%s: has no result for %d of the recordings, which are left out: %s",
            source,
            len(missing),
            some_of(missing),
        )
    return {job: found[job] for job in jobs if job in found}


def read_result_folder(folder: Path, jobs: Sequence[Job], suffix: str) -> dict[Job, list[Event]]:
    """The events that a run has just stored. The folder may hold other files too."""
    stored = {}
    for job in jobs:
        labels = read_labels(folder / (job.stem + suffix), DetectionOptions())
        stored[job] = next(iter(labels.events.values()), [])
    return stored
