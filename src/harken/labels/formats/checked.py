"""`checked.tsv`: the decisions of a review, one to a row."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, cast, get_args

from harken.errors import LabelError
from harken.events import Checked, Event
from harken.labels.contents import LabelOptions, Labels
from harken.labels.document import Document
from harken.labels.naming import spelling_on_disk
from harken.labels.tables.cells import format_text
from harken.labels.tables.columns import Column
from harken.labels.tables.delimited import Row, Table
from harken.outputs import RECORDS

FILE = "checked.tsv"
# The subfolder for copies in other formats, which are not read as part of the set.
EXPORTS = "export"
# Holds the folder's own path, so that the audio is still found after the folder has moved.
ORIGIN = Path(RECORDS, "origin")

# `given` is an example that the review began with. `checked` is a stretch in which all sounds of a
# class are marked, or those of every class if its label is empty.
Decision = Literal["accepted", "rejected", "relabelled", "added", "given", "checked"]

HEADER = (
    "filename",
    "onset",
    "offset",
    "event_label",
    "decision",
    "low_frequency",
    "high_frequency",
    "candidate_onset",
    "candidate_offset",
    "candidate_label",
    "candidate_confidence",
)


@dataclass(frozen=True, slots=True)
class Mark:
    """One decision about a stretch of a recording."""

    path: Path
    # The class, times and band that were decided on.
    event: Event
    decision: Decision
    # What was proposed, with its confidence.
    candidate: Event | None = None
    # The cells of any columns that somebody has added to the file.
    notes: tuple[str, ...] = field(default=(), compare=False)

    @property
    def is_sound(self) -> bool:
        return self.decision not in ("rejected", "checked")

    @property
    def checked(self) -> Checked | None:
        """Where the mark says that a class has no sounds but the marked ones."""
        if not self.is_sound:
            return Checked(self.event.onset, self.event.offset, self.event.label or None)
        if self.candidate and self.candidate.label != self.event.label:
            return Checked(self.candidate.onset, self.candidate.offset, self.candidate.label)
        return None


def read(document: Document, options: LabelOptions) -> Labels | None:
    table = document.table
    if table is None or not is_checked_table(table):
        return None
    labels = Labels(columns=["event_label"])
    for name, mark in read_marks(table):
        events = labels.events.setdefault(name, [])
        spans = labels.checked.setdefault(name, [])
        if mark.is_sound:
            events.append(mark.event)
        if mark.checked:
            spans.append(mark.checked)
    return labels


def is_checked_table(table: Table) -> bool:
    return {"decision", "candidatelabel"} <= {column.key for column in table.columns}


def read_marks(table: Table) -> Iterator[tuple[str, Mark]]:
    """Each mark, and a name for its recording that leads from the table's folder to the audio."""
    columns = {}
    for title in HEADER:
        column = table.titled(title)
        if column is None:
            raise table.error(f"has no {title} column")
        columns[title] = column
    extra = extra_columns(table)
    found: dict[str, tuple[str, Path]] = {}
    for row in table.rows():
        written = row.text(columns["filename"])
        if written not in found:
            found[written] = _find_audio(table.path.parent, written)
        name, path = found[written]
        try:
            mark = _parse_mark(row, columns, path, extra)
        except LabelError:
            raise
        except ValueError as cause:
            raise row.error(cause) from cause
        yield name, mark


def extra_columns(table: Table) -> list[Column]:
    own = [table.titled(title) for title in HEADER]
    return [column for column in table.columns if column.title and column not in own]


def format_header(extra_titles: Sequence[str]) -> str:
    return "\t".join([*HEADER, *map(format_text, extra_titles)]) + "\n"


def format_mark(mark: Mark, folder: Path) -> str:
    """A row of the table in `folder`. Numbers keep all their digits, and so read back equal."""
    event = mark.event
    cells = [_name_from(folder, mark.path), event.onset, event.offset, event.label, mark.decision]
    cells += event.band or ("", "")
    candidate = mark.candidate
    if candidate:
        cells += [candidate.onset, candidate.offset, candidate.label, candidate.confidence]
    else:
        cells += ["", "", "", ""]
    return "\t".join(map(_format_cell, [*cells, *mark.notes])) + "\n"


def _format_cell(value: object) -> str:
    if isinstance(value, str):
        return value and format_text(value)
    return repr(float(cast(float, value)))


def _parse_mark(row: Row, columns: dict[str, Column], path: Path, extra: list[Column]) -> Mark:
    decision = row.text(columns["decision"]).lower()
    if decision not in get_args(Decision):
        raise row.error(f"the decision {decision!r} is none of {', '.join(get_args(Decision))}")
    label = columns["event_label"]
    event = Event(
        row.text(label) if decision != "checked" or row.has(label) else "",
        row.seconds(columns["onset"]),
        row.seconds(columns["offset"]),
        band=row.band(columns["low_frequency"], columns["high_frequency"]),
    )
    candidate = None
    if row.has(columns["candidate_label"]):
        candidate = Event(
            row.text(columns["candidate_label"]),
            row.seconds(columns["candidate_onset"]),
            row.seconds(columns["candidate_offset"]),
            row.number(columns["candidate_confidence"]),
        )
    notes = tuple(row.text(column) if row.has(column) else "" for column in extra)
    return Mark(path, event, cast(Decision, decision), candidate, notes)


def _name_from(folder: Path, path: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # On Windows, no path leads from one drive to another.
        return path.as_posix()


def _find_audio(folder: Path, name: str) -> tuple[str, Path]:
    """Look from the folder, and then from where the folder was when it was written."""
    folder = folder.resolve()
    spelling = spelling_on_disk(folder, name)
    if spelling is None and (folder / ORIGIN).is_file():
        origin = Path(os.fsdecode((folder / ORIGIN).read_bytes()))
        # Worked out without the disk, as the old folder may be gone.
        former = spelling_on_disk(folder, os.path.normpath(origin / name))
        if former:
            return former, Path(former)
    return name, Path(os.path.normpath(folder / (spelling or name)))
