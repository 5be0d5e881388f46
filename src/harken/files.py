"""Paths, and writing files so that a crash leaves the old contents or the new."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

Location = str | os.PathLike[str]
Locations = Location | Iterable[Location]


def as_paths(locations: Locations) -> list[Path]:
    """One location or several, as a list."""
    if isinstance(locations, str | os.PathLike):
        return [Path(locations)]
    return [Path(location) for location in locations]


@contextmanager
def replacing(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once the block succeeds.

    With `durable`, the contents reach the disk first, so that they also survive a power cut.
    """
    if path.exists() and not path.is_file():
        yield path  # /dev/stdout or a named pipe must be written to, not replaced.
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{_draft_stem(path)}.{os.urandom(4).hex()}.part")
    try:
        yield draft
        if durable:
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = str(path)  # A full disk is reported without a name.
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def remove_drafts(paths: Iterable[Path]) -> None:
    """Remove what `replacing` had begun for these paths in a process that was killed."""
    stems = {(path.parent, _draft_stem(path)) for path in paths}
    for folder in {folder for folder, _ in stems}:
        for draft in folder.glob(".*.part"):
            if (folder, draft.name.rsplit(".", 2)[0]) in stems:
                draft.unlink(missing_ok=True)


def _draft_stem(path: Path) -> str:
    return f".{path.name[:50]}"  # Short, as a name may be near the longest that the disk allows.


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder() -> Path:
    """Where downloaded and converted models are kept."""
    import platformdirs  # Most commands have no use for it.

    return Path(os.environ.get("HARKEN_CACHE") or platformdirs.user_cache_path("harken"))
