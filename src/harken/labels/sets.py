"""Sets: recordings together with what is known about them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from harken.audio import find_recordings
from harken.errors import LabelError, some_of
from harken.events import Band, Checked, Event
from harken.labels import naming
from harken.labels.classes import folder_classes
from harken.labels.contents import LabelOptions, Labels
from harken.labels.reading import read_labels

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recording:
    """`events` and `tags` are None where nobody has said, and empty where nothing was found."""

    name: str
    path: Path
    events: tuple[Event, ...] | None = None
    tags: frozenset[str] | None = None
    # The classes that were looked for, or None for all of them.
    annotated: frozenset[str] | None = None
    # Where it was checked, or None for everywhere. Outside these and its events, nothing is known.
    checked: tuple[Checked, ...] | None = None

    @property
    def classes(self) -> set[str]:
        return {event.label for event in self.events or ()} | set(self.tags or ())

    @property
    def bands(self) -> list[Band]:
        return [event.band for event in self.events or () if event.band]

    def renamed(self, classes: Mapping[str, str]) -> Self:
        """The same recording, with new names for those of its classes that the mapping has."""

        def new(label: str) -> str:
            return classes.get(label, label)

        recording = self
        if self.events:
            events = [replace(event, label=new(event.label)) for event in self.events]
            recording = replace(recording, events=tuple(events))
        if self.tags:
            recording = replace(recording, tags=frozenset(map(new, self.tags)))
        if self.annotated:
            recording = replace(recording, annotated=frozenset(map(new, self.annotated)))
        if self.checked:
            spans = [replace(span, label=span.label and new(span.label)) for span in self.checked]
            recording = replace(recording, checked=tuple(spans))
        return recording


def read_set(
    source: Path, audio: Path | None = None, options: LabelOptions | None = None
) -> list[Recording]:
    """The recordings of a label file or folder.

    A folder's recordings that have no labels come as unlabelled.
    """
    labels = read_labels(source, options)
    if not labels.names:
        raise LabelError(f"{source}: holds no labels")
    paths = naming.locate_audio(labels.names, source, audio)
    if not paths:
        places = " or ".join(map(str, naming.audio_folders(source, audio)))
        if labels.names == [naming.namesake(source.name)]:
            raise LabelError(
                f"{source}: found no recording named {labels.names[0]!r} in {places}; "
                "give the label file its recording's name, and put it beside that"
            )
        raise LabelError(
            f"{source}: none of its recordings, such as {labels.names[0]!r}, is in {places}"
        )
    missing = [name for name in labels.names if name not in paths]
    if missing:
        log.warning(
            "%s: skipping %d of %d recordings that have no audio: %s",
            source,
            len(missing),
            len(labels.names),
            some_of(missing),
        )
    recordings = [labelled_recording(labels, name, path) for name, path in paths.items()]
    if source.is_dir() and audio is None:
        recordings += _without_labels(source, labelled=set(paths.values()))
    return recordings


def labelled_recording(labels: Labels, name: str, path: Path) -> Recording:
    """What the labels say of one of their recordings, whose audio is at `path`."""
    if name not in labels.events:
        return Recording(name, path, tags=frozenset(labels.tags[name]))
    checked = tuple(labels.checked[name]) if name in labels.checked else None
    return Recording(name, path, events=tuple(labels.events[name]), checked=checked)


def read_unlabelled(folder: Path) -> list[Recording]:
    if not folder.is_dir():
        raise LabelError(f"{folder}: no such folder")
    recordings = _recordings_in(folder)
    if not recordings:
        raise LabelError(f"{folder}: holds no audio files")
    return recordings


def read_clips(folder: Path) -> list[Recording]:
    """Isolated sounds, each tagged with the classes that its subfolder's name gives.

    A negative, such as a clip in `noise/`, has no tags. One in `-dog/` says only that it is no dog.
    """
    clips = read_unlabelled(folder)
    loose = [clip.name for clip in clips if "/" not in clip.name]
    if loose:
        raise LabelError(
            f"{folder}: put each clip in a folder named after its class; "
            f"{some_of(loose)} is in none"
        )
    return [_tagged_by_folder(clip) for clip in clips]


def _recordings_in(folder: Path) -> list[Recording]:
    return [
        Recording(path.relative_to(folder).as_posix(), path) for path in find_recordings(folder)
    ]


def _without_labels(folder: Path, labelled: set[Path]) -> list[Recording]:
    bare = [recording for recording in _recordings_in(folder) if recording.path not in labelled]
    if bare:
        log.warning(
            "%s: %d recordings have no label file, so nothing is known of them: %s",
            folder,
            len(bare),
            some_of(recording.name for recording in bare),
        )
    return bare


def _tagged_by_folder(clip: Recording) -> Recording:
    present, absent = folder_classes(clip.name.partition("/")[0])
    annotated = frozenset(absent) if absent and not present else None
    return replace(clip, tags=frozenset(present), annotated=annotated)
