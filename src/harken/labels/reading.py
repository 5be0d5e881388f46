"""Reading labels in any format that harken knows, from one file or a folder of them."""

import logging
import re
from collections import defaultdict
from pathlib import Path

from harken.audio import is_audio_name, recording_id
from harken.errors import LabelError, some_of
from harken.files import find_files
from harken.labels.contents import UNNAMED, DetectionOptions, LabelOptions, Labels
from harken.labels.delimited import Table
from harken.labels.formats import dcase
from harken.labels.formats.audacity import read_list
from harken.labels.formats.label_studio import read_label_studio
from harken.labels.formats.raven import is_raven, read_raven
from harken.labels.text import read_text

log = logging.getLogger(__name__)

_LABEL_SUFFIXES = (".txt", ".tsv", ".csv", ".json", ".ann", ".lab")
_FORMAT_TAIL = re.compile(r"(\.Table\.\d+)?(\.(selections|audacity|labels?))?\.\w+$", re.IGNORECASE)


def read_labels(path: Path, options: LabelOptions | None = None) -> Labels:
    """A label file, or a folder of them. A file that names no recording is about the one it is named after."""
    options = options or LabelOptions()
    if path.is_dir():
        labels = _read_folder(path, options)
    else:
        contents = _read_file(path, options)
        labels = Labels(names_recordings=UNNAMED not in contents.events)
        _absorb(labels, contents, namesake=_namesake(path.name))
    if not isinstance(options, DetectionOptions):
        labels.limit_to_marks(options.marked)
    for repair, count in labels.repairs.items():
        log.warning("%s: %d %s", path, count, repair)
    return labels


def _read_file(path: Path, options: LabelOptions) -> Labels:
    """Formats are told apart by content: `.txt` alone covers four of them."""
    text = read_text(path)
    if re.match(r'\s*(\[\s*(\{|\]\s*$)|\{\s*")', text):
        return read_label_studio(path, text, options)
    table = Table.find(path, text, dcase.STRONG_COLUMNS, dcase.WEAK_COLUMNS)
    if table is None:
        return read_list(path, text, options)
    if not set(dcase.STRONG_COLUMNS) <= set(table.columns):
        return dcase.read_weak(table)
    return read_raven(table, options) if is_raven(table) else dcase.read_strong(table, options)


def _namesake(name: str) -> str:
    return _FORMAT_TAIL.sub("", name)


def _read_folder(folder: Path, options: LabelOptions) -> Labels:
    names = [path.relative_to(folder).as_posix() for path in find_files(folder)]
    recordings = {
        key for name in names if is_audio_name(name) for key in (name, recording_id(name))
    }
    labels, sources, strays = Labels(), defaultdict(list), []
    for name in (name for name in names if name.lower().endswith(_LABEL_SUFFIXES)):
        # `a.b.BirdNET.txt` belongs to the recording with the longest name that it starts with.
        stems = (name[: dot.start()] for dot in reversed(list(re.finditer(r"\.", name))))
        beside = next((stem for stem in stems if stem in recordings), None)
        try:
            contents = _read_file(folder / name, options)
        except LabelError as error:
            if beside or not recordings or "is not a label file" not in str(error):
                raise
            strays.append(name)
            continue
        if not contents.names and not contents.repairs and (beside or not recordings):
            contents.events[UNNAMED] = []
        prefix = name[: name.rfind("/") + 1]
        for recording in _absorb(labels, contents, beside or _namesake(name), prefix):
            sources[recording_id(recording)].append((name, recording))
    for recording, entries in sources.items():
        if len(files := sorted({name for name, _ in entries})) > 1 and not _distinct(
            [each for _, each in entries]
        ):
            raise LabelError(
                f"{folder}: {recording!r} is labelled in {some_of(files)}; keep one, or join them"
            )
    if strays:
        log.warning("%s: passing over files that hold no labels: %s", folder, some_of(strays))
    return labels


def _distinct(names: list[str]) -> bool:
    """Whether names of one id are different recordings, as `a.wav` and `a.mp3` are."""
    return len(set(names)) == len(names) and all(map(is_audio_name, names))


def _absorb(labels: Labels, contents: Labels, namesake: str, prefix: str = "") -> list[str]:
    """Add one file's contents, and return the names of its recordings."""

    def full(name: str) -> str:
        return namesake if name == UNNAMED else name if name.startswith(prefix) else prefix + name

    labels.events.update({full(name): events for name, events in contents.events.items()})
    labels.tags.update({full(name): tags for name, tags in contents.tags.items()})
    labels.checked.update({full(name): spans for name, spans in contents.checked.items()})
    labels.repairs.update(contents.repairs)
    return [full(name) for name in contents.names]
