"""DCASE score files: one table for each recording, with a row for each frame."""

import csv
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from pydantic_core import from_json

from harken.errors import LabelError, some_of
from harken.events import Floats, Scores
from harken.labels.document import Document
from harken.labels.label_columns import holds_figures
from harken.labels.tables.cells import escape, format_seconds, unescape
from harken.labels.tables.columns import Column
from harken.labels.tables.delimited import Row, Table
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
    table = Document.read(path).table
    if table is None or not (table.with_role("onset") and table.with_role("offset")):
        raise LabelError(f"{path}: has no header with the columns onset and offset")
    # The first of each, because a class may be called `start` or `stop`.
    times = [table.with_role("onset")[0], table.with_role("offset")[0]]
    # A spreadsheet may add an index or empty columns, which have no title.
    classes = [column for column in table.columns if column.title and column not in times]
    classes = [column for column in classes if not _is_remark(table, column)]
    if not classes:
        raise table.error("expected a column for each class beside onset and offset")
    names = tuple(unescape(column.title) for column in classes)
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise table.error(f"has several columns for {some_of(repeated)}")

    numbers = _read_quickly(table, times, classes)
    if numbers is None:
        numbers = _read_cell_by_cell(table, times, classes)
    if len(numbers) == 0:
        raise LabelError(f"{path}: has no frames")
    edges = _frame_edges(table, numbers[:, 0], numbers[:, 1])
    # Kept class by class, which is the order that the metrics read them in.
    return Scores(np.asfortranarray(numbers[:, 2:]), edges, names)


def _is_remark(table: Table, column: Column) -> bool:
    """Whether a column is somebody's notes. A class may have the same title, but has numbers."""
    return column.role == "remark" and not holds_figures(table, column)


def _read_quickly(table: Table, times: list[Column], classes: list[Column]) -> Floats | None:
    """(frames, 2 + classes), or None unless the file is clean and in seconds."""
    if not any(table.body) or any(column.factor not in (None, 1) for column in times):
        return None
    # As one JSON list, the numbers are read three times as fast as by `np.loadtxt`. A NaN closes
    # each row, and shows that the row is whole.
    rows = list(filter(None, table.body))
    cells = ",NaN,".join(rows).replace(table.separator, ",")
    if "i" in cells:
        cells = cells.replace("-inf", "-Infinity")
    try:
        values = from_json(f"[{cells},NaN]")
        numbers = np.fromiter(values, float, len(values)).reshape(len(rows), len(table.columns) + 1)
    except (ValueError, TypeError, OverflowError):
        return None
    if not np.isnan(numbers[:, -1]).all() or np.isnan(numbers[:, :-1]).any():
        return None
    return numbers[:, [column.index for column in times + classes]]


def _read_cell_by_cell(table: Table, times: list[Column], classes: list[Column]) -> Floats:
    frames = [
        [*map(row.seconds, times), *(_score(row, column) for column in classes)]
        for row in table.rows()
    ]
    return np.array(frames).reshape(-1, len(times) + len(classes))


def _score(row: Row, column: Column) -> float:
    # Outside its boxes, a class scores minus infinity.
    return -math.inf if row.cells[column.index].lower() == "-inf" else row.number(column)


def _frame_edges(table: Table, onsets: Floats, offsets: Floats) -> Floats:
    is_valid = offsets > onsets
    # Two columns that were computed apart can differ in their last digits.
    is_valid[1:] &= np.abs(onsets[1:] - offsets[:-1]) < 1e-6
    if not is_valid.all():
        row = next(itertools.islice(table.rows(), int(is_valid.argmin()), None))
        raise row.error("each frame must have a length, and start where the one before it ends")
    return np.append(onsets, offsets[-1])
