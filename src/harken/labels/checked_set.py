"""A folder of checked labels, which a review adds to one decision at a time."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Self

from harken.audio import duration, read_header, recording_id
from harken.errors import LabelError, OutputError
from harken.events import Checked, Event, in_time_order
from harken.files import replacing
from harken.labels.detected import Detected, WriterOptions
from harken.labels.document import Document
from harken.labels.formats import FORMATS, FormatName, checked
from harken.labels.formats.checked import Decision, Mark
from harken.labels.sets import Recording
from harken.labels.tables.cells import one_line
from harken.labels.text import normalise
from harken.listing import find_files
from harken.outputs import Output, locked

__all__ = ["CheckedSet", "Decision", "Mark", "marks_of"]

_EXPORTED: tuple[FormatName, ...] = ("raven", "audacity")
# A spreadsheet keeps fifteen digits, so times are compared to the microsecond.
_KEY_DECIMALS = 6
# Python keeps the bytes of a file name that is not UTF-8 as surrogates.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")

# Marks with the same key answer the same question.
_Key = tuple[Path, str, float, float, Decision | None]


class CheckedSet:
    """The marks in a folder's `checked.tsv`. Each change is on the disk when its call returns.

    Use `open` to change them. Calls must not come from several threads at once.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.file = self.folder / checked.FILE
        # Each mark with its row, in the order of deciding.
        self._rows: dict[_Key, tuple[Mark, str]] = {}
        self._extra_titles: list[str] = []
        # The marks that later ones have replaced, which `undo` brings back.
        self._replaced: dict[_Key, list[Mark]] = defaultdict(list)
        self._stamp: tuple[int, int] | None = None
        self._load()

    @classmethod
    @contextmanager
    def open(cls, folder: Path) -> Iterator[Self]:
        """Create or resume a set, and keep other processes from writing to it."""
        with locked(folder):
            yield cls(folder)

    @property
    def marks(self) -> list[Mark]:
        """In the order of deciding, with absolute paths."""
        return [mark for mark, _ in self._rows.values()]

    def decision(self, path: Path, candidate: Event) -> Mark | None:
        """The mark that answers a candidate, whatever its confidence is by now."""
        row = self._rows.get(_key(Mark(_absolute(path), candidate, "accepted", candidate)))
        return row[0] if row else None

    def add(self, *marks: Mark) -> None:
        """A mark replaces any earlier one about the same candidate."""
        self.change(add=marks)

    def remove(self, *marks: Mark) -> None:
        self.change(remove=marks)

    def change(self, add: Iterable[Mark] = (), remove: Iterable[Mark] = ()) -> None:
        """Remove and add marks in one write. If that fails, nothing has changed."""
        self._load()
        rows = dict(self._rows)
        for mark in remove:
            rows.pop(_key(_tidy(mark)), None)
        replaced = {}
        for mark in map(_tidy, add):
            key = _key(mark)
            if key in rows and rows[key][0] == mark:
                continue
            if key in rows:
                replaced[key] = rows.pop(key)[0]
                mark = replace(mark, notes=replaced[key].notes)
            rows[key] = mark, checked.format_mark(mark, self.folder)
        self._save(rows)
        for key, mark in replaced.items():
            self._replaced[key].append(mark)

    def undo(self) -> Mark | None:
        """Take back the latest decision, even an earlier run's, and return it."""
        self._load()
        decided = (
            mark for mark in reversed(self.marks) if mark.decision not in ("given", "checked")
        )
        latest = next(decided, None)
        if latest is None:
            return None
        earlier = self._replaced[_key(latest)]
        self.change(add=earlier[-1:], remove=[latest])
        del earlier[-1:]
        return latest

    def export(self, overwrite: bool = False) -> list[Path]:
        """Write each recording's sounds for Raven and for Audacity, and return the files."""
        self._load()
        outputs = {}
        for stem, recording in self._recordings().items():
            for format in _EXPORTED:
                path = self.folder / checked.EXPORTS / format / (stem + FORMATS[format].suffix)
                outputs[Output(path, overwrite)] = FORMATS[format].write(
                    [recording], WriterOptions()
                )
        for output in outputs:
            output.check()
        for output, pieces in outputs.items():
            output.write(pieces)
        written = [output.path for output in outputs]
        if (self.folder / checked.EXPORTS).is_dir():
            for stale in set(find_files(self.folder / checked.EXPORTS)) - set(written):
                Output(stale).remove()
        return written

    def _recordings(self) -> dict[str, Detected]:
        """The recordings that have sounds, by what their exports are called less the suffix."""
        sounds = defaultdict(list)
        for mark in self.marks:
            if mark.is_sound:
                sounds[mark.path].append(mark.event)
        names = _short_names(list(sounds))
        claims = Counter(recording_id(name).casefold() for name in names)
        recordings = {}
        for name, (path, events) in zip(names, sounds.items(), strict=True):
            # `a.wav` beside `a.mp3` keeps its suffix, or their exports would be one file.
            stem = recording_id(name) if claims[recording_id(name).casefold()] == 1 else name
            highest = read_header(path).rate / 2
            recordings[stem] = Detected(
                path.name, in_time_order(events), path=path, highest_frequency=highest
            )
        return recordings

    def _load(self) -> None:
        """Read the file if it has changed, as it has when somebody edits it during a review."""
        stamp = self._stamp_now()
        if stamp is None or stamp == self._stamp:
            return
        table = Document.read(self.file).table
        if table is None or not checked.is_checked_table(table):
            raise OutputError(f"{self.file}: exists, and is not a review's; write elsewhere")
        marks = [mark for _, mark in checked.read_marks(table)]
        self._rows = {_key(mark): (mark, checked.format_mark(mark, self.folder)) for mark in marks}
        self._extra_titles = [column.title for column in checked.extra_columns(table)]
        self._stamp = stamp

    def _save(self, rows: dict[_Key, tuple[Mark, str]]) -> None:
        text = checked.format_header(self._extra_titles) + "".join(row for _, row in rows.values())
        with replacing(self.file, durable=True) as draft:
            draft.write_bytes(text.encode())
        self._rows = rows
        self._stamp = self._stamp_now()
        _sync_folder(self.folder)
        origin = self.folder / checked.ORIGIN
        if not origin.is_file() or origin.read_bytes() != os.fsencode(self.folder):
            with replacing(origin) as draft:
                draft.write_bytes(os.fsencode(self.folder))

    def _stamp_now(self) -> tuple[int, int] | None:
        if not self.file.exists():
            return None
        status = self.file.stat()
        return status.st_size, status.st_mtime_ns


def marks_of(recordings: Iterable[Recording]) -> list[Mark]:
    """What another set knows, as marks that a review can begin with."""
    marks = []
    for recording in recordings:
        if recording.events is None:
            continue
        marks += [Mark(recording.path, event, "given") for event in recording.events]
        spans = recording.checked
        if spans is None:
            spans = (Checked(0, duration(recording.path)),)
        for span in spans:
            stretch = Event(span.label or "", span.start, span.end)
            marks.append(Mark(recording.path, stretch, "checked"))
    return marks


def _tidy(mark: Mark) -> Mark:
    """The mark as it will read back."""
    label = one_line(normalise(mark.event.label)).strip()
    if not label and mark.decision != "checked":
        raise LabelError("a mark needs a class")
    path = _absolute(mark.path)
    if _NOT_TEXT.search(f"{path}{label}"):
        raise LabelError(f"{path}: its name or the class {label!r} cannot be saved as text")
    event = replace(mark.event, label=label, confidence=1.0)
    candidate = mark.candidate and replace(mark.candidate, band=None)
    return replace(mark, path=path, event=event, candidate=candidate)


def _key(mark: Mark) -> _Key:
    subject = mark.candidate or mark.event
    onset = round(subject.onset, _KEY_DECIMALS)
    offset = round(subject.offset, _KEY_DECIMALS)
    label = normalise(subject.label)
    return mark.path, label, onset, offset, None if mark.candidate else mark.decision


def _absolute(path: Path) -> Path:
    # A link is known by its own name, but the folders must be real for `..` to lead through them.
    return path.parent.resolve() / path.name


def _short_names(paths: list[Path]) -> list[str]:
    """Each path from the deepest folder that holds them all."""
    levels = zip(*(path.parent.parts[1:] for path in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return ["/".join(path.parts[1 + shared :]) for path in paths]


def _sync_folder(folder: Path) -> None:
    """Make a file's new name survive a power cut. Windows cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
