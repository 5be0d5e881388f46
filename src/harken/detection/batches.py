"""Many recordings at once: what each is called, and where its results may go."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harken.audio import find_recordings, recording_id
from harken.errors import AudioError, LabelError, UsageError
from harken.labels.writers import EVENT_HEADER


@dataclass(frozen=True)
class Job:
    path: Path
    # Its path from the deepest folder that holds every input: what tables call it.
    name: str
    result_name: str


def list_jobs(paths: Sequence[Path]) -> list[Job]:
    files: dict[Path, Path] = {}
    roots = []
    for path in paths:
        found = find_recordings(path) if path.is_dir() else [path]
        if not found:
            raise AudioError(f"{path}: holds no audio files")
        # Not resolved: a link is known by its own name.
        files |= {Path(os.path.abspath(file)): file for file in found}  # noqa: PTH100
        if path.exists():
            roots.append(os.path.abspath(path if path.is_dir() else path.parent))  # noqa: PTH100
    root = os.path.commonpath(roots or [str(Path.cwd())])
    names = [Path(os.path.relpath(file, root)).as_posix() for file in files]
    ids = Counter(recording_id(name).casefold() for name in names)
    return [
        # `a.wav` beside `a.mp3` keeps its suffix, or their results would be one file.
        Job(path, name, f"{name if ids[recording_id(name).casefold()] > 1 else recording_id(name)}.tsv")
        for path, name in zip(files.values(), names, strict=True)
    ]


def check_outputs(jobs: Sequence[Job], table: Path | None, tables: Path | None, scores: Path | None) -> None:
    """Refuse to write over anything but an earlier result of the same kind, such as audio or labels."""
    if tables and scores and tables.resolve() == scores.resolve():
        raise UsageError("--output and --scores need different folders")
    events = "\t".join(EVENT_HEADER).encode() + b"\n"
    planned = [(table, events)] if table else []
    for folder, header in ((tables, events), (scores, b"onset\toffset\t")):
        planned += [(folder / job.result_name, header) for job in jobs] if folder else []
    for path, header in planned:
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(header)) not in (header, b""):
                    raise LabelError(f"{path}: exists and is not an earlier result; remove it or write elsewhere")
