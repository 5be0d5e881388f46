"""DCASE score files: one table for each recording, with a row for each frame."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path

from harken.events import Scores
from harken.files import replacing
from harken.labels.dcase import format_seconds
from harken.labels.tables import escape


def writing_scores(pieces: Iterable[Scores], path: Path) -> Iterator[Scores]:
    """Pass a recording's scores on while writing them. The file appears only if they come to an end."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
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
