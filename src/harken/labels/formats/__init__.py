"""One file for each format, and the table of them all."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harken.errors import UsageError
from harken.labels.contents import LabelOptions, Labels
from harken.labels.detected import Detected, WriterOptions
from harken.labels.document import Document
from harken.labels.formats import (
    audacity,
    checked,
    dcase,
    elan,
    foreign,
    json_events,
    label_studio,
    raven,
    rttm,
    subtitles,
    textgrid,
)
from harken.labels.tables import workbooks

FormatName = Literal[
    "tsv", "csv", "json", "jsonl", "audacity", "raven", "labelstudio", "srt", "vtt"
]


@dataclass(frozen=True)
class Writer:
    # Gives the text piece by piece, each piece as soon as its event has come.
    write: Callable[[Iterable[Detected], WriterOptions], Iterator[str]]
    suffix: str
    # Whether it can say which recording an event is in.
    names_recordings: bool = True
    # Whether it takes events in the order in which they end.
    live: bool = True


@dataclass(frozen=True)
class Format:
    # Gives None for a file in another format.
    read: Callable[[Document, LabelOptions], Labels | None] | None
    # The files of a folder that are worth opening.
    suffixes: tuple[str, ...] = ()
    writers: dict[FormatName, Writer] = field(default_factory=dict)


# Formats are told apart by content, as `.txt` alone covers five of them. The first reader that
# knows a file reads it, so the more particular ones come first.
_TABLE = (
    Format(textgrid.read, (".textgrid",)),
    Format(checked.read, (".tsv",)),
    Format(raven.read, (".txt",), {"raven": Writer(raven.write, ".Table.1.selections.txt")}),
    Format(
        dcase.read,
        (".tsv", ".csv", *workbooks.SUFFIXES),
        {"tsv": Writer(dcase.write_tsv, ".tsv"), "csv": Writer(dcase.write_csv, ".csv")},
    ),
    Format(
        json_events.read,
        (".json", ".jsonl"),
        {
            "json": Writer(json_events.write_json, ".json"),
            "jsonl": Writer(json_events.write_jsonl, ".jsonl"),
        },
    ),
    Format(
        label_studio.read,
        (".json",),
        {"labelstudio": Writer(label_studio.write, ".json", live=False)},
    ),
    Format(rttm.read, (".rttm",)),
    Format(elan.read, (".txt",)),
    Format(
        audacity.read,
        (".txt", ".ann", ".lab"),
        {"audacity": Writer(audacity.write, ".txt", names_recordings=False)},
    ),
    Format(
        None,
        writers={
            "srt": Writer(subtitles.write_srt, ".srt", names_recordings=False, live=False),
            "vtt": Writer(subtitles.write_vtt, ".vtt", names_recordings=False, live=False),
        },
    ),
)

FORMATS = {name: writer for format in _TABLE for name, writer in format.writers.items()}
LABEL_SUFFIXES = tuple({suffix: None for format in _TABLE for suffix in format.suffixes})


def read_file(path: Path, options: LabelOptions) -> Labels:
    """One file's labels, under the names that it gives to the recordings."""
    foreign.check_suffix(path)
    document = Document.read(path)
    foreign.check_opening(document)
    for format in _TABLE:
        labels = format.read(document, options) if format.read else None
        if labels is not None:
            return labels
    raise foreign.unknown(document)


def format_of(path: Path) -> FormatName:
    """The format that a file's suffix stands for."""
    if path.name.lower().endswith(".selections.txt"):
        return "raven"
    for name, writer in FORMATS.items():
        if path.suffix.lower() == writer.suffix:
            return name
    raise UsageError(
        f"{path}: harken writes no {path.suffix} files; end the name in .tsv, in .csv for a "
        "spreadsheet, or in / for a folder, or choose with `format=NAME`"
    )
