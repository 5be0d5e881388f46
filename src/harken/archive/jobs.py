"""The recordings that a command was given, and what each is called in the results."""

import glob
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from harken.audio import find_recordings, recording_id
from harken.errors import AudioError, UsageError
from harken.files import Locations, as_paths

# The longest recording may take this much longer than a core's fair share.
_MOST_IMBALANCE = 1.25


@dataclass(frozen=True)
class Job:
    path: Path
    # Its path from the deepest folder that holds every input: what tables call it.
    name: str
    # What its results are called, less their suffix.
    stem: str

    @property
    def size(self) -> int:
        """In bytes, or 0 if the file cannot be read."""
        try:
            return self.path.stat().st_size
        except OSError:
            return 0


def list_jobs(paths: Locations) -> list[Job]:
    """A job for each recording among these files, folders and patterns such as `*.wav`."""
    files: dict[Path, Path] = {}  # As they were given, by their absolute paths.
    roots = []
    for path in _expanded(as_paths(paths)):
        # Unlike `Path`'s methods, these also answer for a name that is too long.
        is_folder = os.path.isdir(path)  # noqa: PTH112
        found = find_recordings(path) if is_folder else [path]
        if not found:
            raise AudioError(f"{path}: holds no audio files")
        files |= {_absolute(file): file for file in found}
        if os.path.exists(path):  # noqa: PTH110
            roots.append(_absolute(path if is_folder else path.parent))
    if not files:
        raise UsageError("name a recording or a folder")
    names = relative_names(list(files), roots or [Path.cwd()])

    # `a.wav` beside `a.mp3` keeps its suffix, or their results would be one file.
    claims = Counter(claim.casefold() for name in names for claim in {name, recording_id(name)})
    jobs = []
    for path, name in zip(files.values(), names, strict=True):
        stem = recording_id(name)
        jobs.append(Job(path, name, stem if claims[stem.casefold()] == 1 else name))
    return jobs


def jobs_at_once(jobs: Sequence[Job], cores: int) -> int:
    """One recording to each core, if there are enough to go round, or else all cores on one."""
    sizes = [job.size for job in jobs]
    if len(sizes) >= cores and max(sizes) <= _MOST_IMBALANCE * sum(sizes) / cores:
        return cores
    return 1


def relative_names(files: Sequence[PurePath], roots: Sequence[PurePath]) -> list[str]:
    """Each file's path from the deepest folder that holds all the roots."""
    shared = 0
    for parts in zip(*(root.parts for root in roots), strict=False):
        if len({os.path.normcase(part) for part in parts}) > 1:
            break
        shared += 1
    names = []
    for file in files:
        parts = file.parts[shared:] or (file.name,)
        if shared == 0:
            # On Windows, two drives have no folder in common. `C:\` then becomes a folder `C`.
            drive = file.drive.replace(":", "").replace("\\", "/").strip("/")
            parts = (drive, *file.parts[1:])
        names.append("/".join(parts))
    return names


def _expanded(paths: Sequence[Path]) -> list[Path]:
    """Windows' shells leave patterns to the program. A file that has the very name comes first."""
    expanded: list[Path] = []
    for path in paths:
        matches = [] if os.path.lexists(path) else glob.glob(str(path), recursive=True)  # noqa: PTH207
        expanded += map(Path, sorted(matches)) if matches else [path]
    return expanded


def _absolute(path: Path) -> Path:
    # Not resolved: a link is known by its own name.
    return Path(os.path.abspath(path))  # noqa: PTH100
