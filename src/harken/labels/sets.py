"""Sets: recordings together with what is known about them."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from harken.audio import find_recordings, is_audio_name, recording_id
from harken.errors import LabelError, some_of
from harken.events import Event
from harken.labels.dcase import read_labels

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recording:
    """`events` and `tags` are None where nobody has said, and empty where somebody found nothing."""

    name: str
    path: Path
    events: tuple[Event, ...] | None = None
    tags: frozenset[str] | None = None

    @property
    def classes(self) -> set[str]:
        return {event.label for event in self.events or ()} | set(self.tags or ())


def read_set(table: Path, audio: Path | None = None) -> list[Recording]:
    """A table's recordings. Their audio is in `audio`, or else in the table's namesake folder or beside it."""
    if table.is_dir():
        raise LabelError(f"{table}: is a folder; give a table of labels, such as {table.with_suffix('.tsv')}")
    labels = read_labels(table)
    names = [*labels.events, *labels.tags]
    if not names:
        raise LabelError(f"{table}: names no recording")
    folders = [audio] if audio else [table.with_suffix(""), table.parent]
    paths = _locate(names, folders)
    if not paths:
        raise LabelError(f"{table}: none of its recordings, {some_of(names)}, is in {' or '.join(map(str, folders))}")
    if missing := [name for name in names if name not in paths]:
        log.warning(
            "%s: skipping %d of %d recordings that have no audio: %s", table, len(missing), len(names), some_of(missing)
        )
    return [
        Recording(name, path, events=tuple(labels.events[name]))
        if name in labels.events
        else Recording(name, path, tags=frozenset(labels.tags[name]))
        for name, path in paths.items()
    ]


def read_unlabelled(folder: Path) -> list[Recording]:
    if not folder.is_dir():
        raise LabelError(f"{folder}: no such folder")
    recordings = [Recording(path.relative_to(folder).as_posix(), path) for path in find_recordings(folder)]
    if not recordings:
        raise LabelError(f"{folder}: holds no audio files")
    return recordings


def read_clips(folder: Path) -> list[Recording]:
    """Isolated sounds, each tagged with the name of the subfolder that it is in."""
    clips = read_unlabelled(folder)
    if loose := [clip.name for clip in clips if "/" not in clip.name]:
        raise LabelError(f"{folder}: put each clip in a folder named after its class; {some_of(loose)} is in none")
    return [Recording(clip.name, clip.path, tags=frozenset([clip.name.partition("/")[0]])) for clip in clips]


def _locate(names: Iterable[str], folders: Iterable[Path]) -> dict[str, Path]:
    """Each name's audio, in the one folder that has any: two sets may well use the same file names."""
    for folder in folders:
        by_id: dict[Path, dict[str, list[Path]]] = {}
        found = {}
        for name in names:
            path = folder / name.replace("\\", "/")
            if path.is_file():
                found[name] = path
            elif path.parent.is_dir():
                # The table may leave the suffix out, or predate a conversion to another format.
                if path.parent not in by_id:
                    by_id[path.parent] = defaultdict(list)
                    for file in sorted(path.parent.iterdir()):
                        if is_audio_name(file.name):
                            by_id[path.parent][recording_id(file.name)].append(file)
                matches = by_id[path.parent][recording_id(path.name)]
                if len(matches) > 1:
                    raise LabelError(f"{folder}: {name!r} could be {some_of(file.name for file in matches)}")
                if matches:
                    found[name] = matches[0]
        if found:
            return found
    return {}
