"""Sets: recordings together with what is known about them."""

import functools
import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from harken.audio import find_recordings, is_audio_name, recording_id
from harken.errors import LabelError, some_of
from harken.events import Checked, Event
from harken.labels.contents import LabelOptions, Labels
from harken.labels.reading import read_labels

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recording:
    """`events` and `tags` are None where nobody has said, and empty where somebody found nothing."""

    name: str
    path: Path
    events: tuple[Event, ...] | None = None
    tags: frozenset[str] | None = None
    # The frequency bounds in Hz of the events that state them.
    bands: tuple[tuple[float, float], ...] = ()
    # The classes that were looked for, or None for all of them.
    annotated: frozenset[str] | None = None
    # Where it was checked, or None for everywhere. Outside these and its events, nothing is known.
    checked: tuple[Checked, ...] | None = None

    @property
    def classes(self) -> set[str]:
        return {event.label for event in self.events or ()} | set(self.tags or ())


def read_set(
    source: Path, audio: Path | None = None, options: LabelOptions | None = None
) -> list[Recording]:
    """The recordings of a label file or folder. A folder's recordings that have no labels come as unlabelled."""
    labels = read_labels(source, options)
    if not labels.names:
        raise LabelError(f"{source}: holds no labels")
    paths = locate_audio(labels, source, audio)
    if not paths:
        places = " or ".join(map(str, _audio_folders(source, audio)))
        raise LabelError(
            f"{source}: none of its recordings, such as {labels.names[0]!r}, is in {places}"
        )
    if missing := [name for name in labels.names if name not in paths]:
        log.warning(
            "%s: skipping %d of %d recordings that have no audio: %s",
            source,
            len(missing),
            len(labels.names),
            some_of(missing),
        )
    recordings = [
        Recording(
            name, path, events=tuple(labels.events[name]), bands=tuple(labels.bands.get(name, ()))
        )
        if name in labels.events
        else Recording(name, path, tags=frozenset(labels.tags[name]))
        for name, path in paths.items()
    ]
    if source.is_dir() and audio is None:
        labelled = set(paths.values())
        if bare := [
            recording for recording in read_unlabelled(source) if recording.path not in labelled
        ]:
            log.warning(
                "%s: %d recordings have no label file, so nothing is known of them: %s",
                source,
                len(bare),
                some_of(each.name for each in bare),
            )
        recordings += bare
    return recordings


def read_unlabelled(folder: Path) -> list[Recording]:
    if not folder.is_dir():
        raise LabelError(f"{folder}: no such folder")
    recordings = [
        Recording(path.relative_to(folder).as_posix(), path) for path in find_recordings(folder)
    ]
    if not recordings:
        raise LabelError(f"{folder}: holds no audio files")
    return recordings


def read_clips(folder: Path) -> list[Recording]:
    """Isolated sounds, each tagged with the name of the subfolder that it is in."""
    clips = read_unlabelled(folder)
    if loose := [clip.name for clip in clips if "/" not in clip.name]:
        raise LabelError(
            f"{folder}: put each clip in a folder named after its class; {some_of(loose)} is in none"
        )
    return [
        Recording(clip.name, clip.path, tags=frozenset([clip.name.partition("/")[0]]))
        for clip in clips
    ]


def locate_audio(labels: Labels, source: Path, audio: Path | None = None) -> dict[str, Path]:
    """Each named recording's audio, in the first folder that has any: two sets may use the same file names."""

    @functools.cache
    def by_id(folder: Path) -> dict[str, list[Path]]:
        return _by_id(sorted(folder.iterdir()) if folder.is_dir() else ())

    @functools.cache
    def anywhere(folder: Path) -> dict[str, list[Path]]:
        return _by_id(find_recordings(folder) if folder.is_dir() else ())

    def find(folder: Path, name: str) -> Path | None:
        for spelling in _spellings(name):
            path = folder / spelling
            # The labels may leave the suffix out, or predate a conversion to another format.
            matches = (
                [path] if path.is_file() else by_id(path.parent).get(recording_id(path.name), [])
            )
            if len(matches) > 1:
                raise LabelError(
                    f"{source}: {name!r} could be {some_of(file.name for file in matches)}"
                )
            if matches:
                return matches[0]
        # An audio folder that was named apart may be arranged differently from the labels.
        matches = anywhere(folder).get(recording_id(PurePosixPath(name).name), []) if audio else []
        return matches[0] if len(matches) == 1 else None

    for folder in _audio_folders(source, audio):
        if found := {name: path for name in labels.names if (path := find(folder, name))}:
            owners: dict[Path, str] = {}
            for name, path in found.items():
                if owners.setdefault(path, name) != name:
                    raise LabelError(f"{source}: {owners[path]!r} and {name!r} both mean {path}")
            return found
    return {}


def _by_id(files: Iterable[Path]) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for file in files:
        if is_audio_name(file.name):
            found[unicodedata.normalize("NFC", recording_id(file.name))].append(file)
    return found


def _audio_folders(source: Path, audio: Path | None) -> list[Path]:
    return (
        [audio]
        if audio
        else [source]
        if source.is_dir()
        else [source.with_suffix(""), source.parent]
    )


def _spellings(name: str) -> Iterator[str]:
    """What a recording's file may be called, the exact name first."""
    path = PurePosixPath(name.replace("\\", "/"))
    yield str(path)
    yield path.name
    yield re.sub(r"^[0-9a-f]{8}-", "", path.name)  # Label Studio marks uploads so.
    if audioset := re.fullmatch(r"(.{11})_(\d+)", name):  # A video's id, and milliseconds into it.
        video, start = audioset[1], int(audioset[2]) / 1000
        yield from (f"Y{name}", f"Y{video}_{start:.3f}_{start + 10:.3f}", f"Y{video}", video)
