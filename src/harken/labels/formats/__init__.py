"""One file for each format, and the table of them all."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harken.errors import UsageError
from harken.labels.detected import Detected, WriterOptions
from harken.labels.formats import audacity, dcase, json_events, label_studio, raven, subtitles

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


FORMATS: dict[FormatName, Writer] = {
    "tsv": Writer(dcase.write_tsv, ".tsv"),
    "csv": Writer(dcase.write_csv, ".csv"),
    "json": Writer(json_events.write_json, ".json"),
    "jsonl": Writer(json_events.write_jsonl, ".jsonl"),
    "raven": Writer(raven.write, ".Table.1.selections.txt"),
    "audacity": Writer(audacity.write, ".txt", names_recordings=False),
    "labelstudio": Writer(label_studio.write, ".json", live=False),
    "srt": Writer(subtitles.write_srt, ".srt", names_recordings=False, live=False),
    "vtt": Writer(subtitles.write_vtt, ".vtt", names_recordings=False, live=False),
}


def format_of(path: Path) -> FormatName:
    """The format that a file's suffix stands for."""
    name = path.name.lower()
    if name.endswith(".selections.txt"):
        return "raven"
    for format, writer in FORMATS.items():
        if name.endswith(writer.suffix):
            return format
    raise UsageError(
        f"{path}: harken writes no {path.suffix} files; end the name in .tsv, in .csv for a "
        "spreadsheet, or in / for a folder, or choose with `format=NAME`"
    )
