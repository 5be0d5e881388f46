"""DCASE score files: one table for each recording, with a row for each frame."""

import contextlib
import csv
import itertools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from harken.errors import LabelError
from harken.events import Floats, Scores
from harken.labels.cells import format_seconds
from harken.labels.delimited import Table, escape, unescape
from harken.listing import find_files
from harken.terminal import tracked


def writing_scores(pieces: Iterable[Scores], path: Path) -> Iterator[Scores]:
    """Pass a recording's scores on while writing them."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for index, piece in enumerate(pieces):
            if index == 0:
                header = ["onset", "offset", *map(escape, piece.classes)]
                csv.writer(file, delimiter="\t", lineterminator="\n").writerow(header)
            edges = [format_seconds(time) for time in piece.times.tolist()]
            # Nine digits bring a float32 back exactly, so ties and order survive.
            line = "%s\t%s" + "\t%.9g" * len(piece.classes) + "\n"
            frames = zip(edges[:-1], edges[1:], piece.values.tolist(), strict=True)
            file.writelines(line % (onset, offset, *values) for onset, offset, values in frames)
            yield piece


def read_score_folder(folder: Path) -> dict[str, Scores]:
    """Each recording's scores, by its path in the folder without `.tsv`."""
    if not folder.is_dir():
        raise LabelError(f"{folder}: no such folder")
    paths = [path for path in find_files(folder) if path.suffix.lower() == ".tsv"]
    if not paths:
        raise LabelError(f"{folder}: holds no score files, which end in .tsv")
    return {
        path.relative_to(folder).with_suffix("").as_posix(): read_scores(path)
        for path in tracked(paths, "Reading scores", len(paths))
    }


def read_scores(path: Path) -> Scores:
    table = Table.read(path, "onset", "offset")
    times = [table.columns.index("onset"), table.columns.index("offset")]
    # A spreadsheet may add an index or empty columns, which have no name.
    used = times + [index for index, cell in enumerate(table.header) if cell and index not in times]
    if len(used) == 2:
        raise LabelError(
            f"{path}:{table.header_line}: expected a column for each class beside onset and offset"
        )
    numbers = _numbers(table, used)
    if len(numbers) == 0:
        raise LabelError(f"{path}: has no frames")
    onsets, offsets = numbers[:, 0], numbers[:, 1]
    # Two columns that were computed apart can differ in their last digits.
    broken = np.flatnonzero(
        ~(offsets > onsets) | np.append(False, ~(np.abs(onsets[1:] - offsets[:-1]) < 1e-6))
    )
    if broken.size:
        line = next(itertools.islice(table.cells(), broken[0], None))[0]
        raise LabelError(
            f"{path}:{line}: each frame must have a length, and start where the one before it ends"
        )
    classes = tuple(sys.intern(unescape(table.header[index])) for index in used[2:])
    # Kept class by class, which is the order that the metrics read them in.
    return Scores(np.asfortranarray(numbers[:, 2:]), np.append(onsets, offsets[-1]), classes)


def _numbers(table: Table, used: list[int]) -> Floats:
    if table.body.strip():
        with contextlib.suppress(ValueError):
            numbers = np.loadtxt(
                table.body.split("\n"), delimiter=table.separator, comments=None, ndmin=2
            )
            if numbers.shape[1] == len(table.header):
                return numbers[:, used]
    # Not a clean file: go cell by cell, to read what can be read and to name the line of what cannot.
    rows = []
    for line, cells in table.cells():
        try:
            rows.append([float(cells[index].replace(",", ".")) for index in used])
        except (IndexError, ValueError) as cause:
            raise LabelError(
                f"{table.path}:{line}: expected a number in each of {len(used)} columns"
            ) from cause
    return np.array(rows).reshape(-1, len(used))
