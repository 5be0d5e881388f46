"""The files under a folder."""

import logging
import os
from pathlib import Path

log = logging.getLogger(__name__)


def find_files(folder: Path) -> list[Path]:
    """Every file under a folder, in a fixed order. Hidden files and folders are passed over.

    A folder inside it that cannot be read, such as a disk's `lost+found`, is named in a warning.
    """

    def pass_over(error: OSError) -> None:
        if error.filename == os.fspath(folder):
            raise error
        log.warning("%s: passed over: %s", error.filename, (error.strerror or "").lower())

    found: list[Path] = []
    visited = {os.path.realpath(folder)}
    for parent, folders, names in os.walk(folder, onerror=pass_over, followlinks=True):
        found += [Path(parent, name) for name in names if not name.startswith(".")]
        unvisited = []
        for name in sorted(folders):
            target = os.path.realpath(Path(parent, name))  # Links can lead in a circle.
            if not name.startswith(".") and target not in visited:
                visited.add(target)
                unvisited.append(name)
        folders[:] = unvisited
    # The order of paths, which are slow to compare themselves.
    return sorted(found, key=lambda path: os.path.normcase(path).split(os.sep))  # noqa: PTH206
