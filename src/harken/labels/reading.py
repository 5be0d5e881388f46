"""Reading labels in any format that harken knows, from one file or a folder of them."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from pathlib import Path, PureWindowsPath

from harken.audio import is_audio_name, recording_id
from harken.errors import LabelError, some_of
from harken.labels import naming
from harken.labels.classes import respellings
from harken.labels.confidences import settle_confidences
from harken.labels.contents import UNNAMED, DetectionOptions, LabelOptions, Labels, UnknownFormat
from harken.labels.formats import LABEL_SUFFIXES, checked, foreign, read_file
from harken.labels.label_columns import is_named, no_such_column
from harken.listing import find_files

log = logging.getLogger(__name__)

# Files that mark a folder as a model's, whose tables are no labels.
_MODEL_MARKS = ("model.json", "training/unfinished")
_NOTES = ("readme", "license", "licence")


def read_labels(path: Path, options: LabelOptions | None = None) -> Labels:
    """A label file, or a folder of them.

    A file that names no recording is about the one that it is named after.
    """
    options = options or LabelOptions()
    if path.is_dir():
        files = _read_folder(path, options)
    else:
        contents = read_file(path, options)
        contents.names_recordings = UNNAMED not in contents.events
        _rename_recordings(contents, lambda name: name or naming.namesake(path.name))
        files = {path: contents}

    are_labels = not isinstance(options, DetectionOptions)
    if are_labels:
        settle_confidences(files, options)
    labels = _join(path, files) if path.is_dir() else files[path]
    if are_labels:
        check_label_column(path, labels, options)
        _unify_spellings(labels)
        labels.limit_to_marks(options.marked)
    for repair, count in labels.repairs.items():
        log.warning("%s: %d %s", path, count, repair)
    return labels


def check_label_column(path: Path, labels: Labels, options: LabelOptions) -> None:
    """Raise `NoSuchColumn` if the option names a column that no file has.

    Detections are not checked as they are read, since the option may be meant for the reference.
    """
    if options.label_column and not any(is_named(title, options) for title in labels.columns):
        raise no_such_column(path, options, labels.columns)


def _read_folder(folder: Path, options: LabelOptions) -> dict[Path, Labels]:
    """Each label file's contents, with the recordings named by their paths from the folder."""
    names = _list_folder(folder)
    audio = [name for name in names if is_audio_name(name)]
    recordings = {*audio, *map(recording_id, audio)}
    files = {}
    unknown: dict[str, UnknownFormat] = {}
    for name in names:
        if not name.lower().endswith(LABEL_SUFFIXES + foreign.SUFFIXES):
            continue
        try:
            contents = read_file(folder / name, options)
        except UnknownFormat as error:
            unknown[name] = error
        else:
            _place_in_folder(contents, name, recordings)
            files[folder / name] = contents
    _pass_over(unknown, files, recordings)
    return files


def _list_folder(folder: Path) -> list[str]:
    """The folder's files, less a model's, a review's exports and a spreadsheet's lock files."""
    depth = len(folder.parts)
    names = ["/".join(path.parts[depth:]) for path in find_files(folder)]
    skipped = []
    for name in names:
        for mark in _MODEL_MARKS:
            if name.endswith(f"/{mark}"):
                skipped.append(name.removesuffix(mark))
        if f"/{name}".endswith(f"/{checked.FILE}"):
            skipped.append(f"{name.removesuffix(checked.FILE)}{checked.EXPORTS}/")
    prefixes = tuple(skipped)
    return [name for name in names if not name.startswith(prefixes) and "/~$" not in f"/{name}"]


def _place_in_folder(contents: Labels, file: str, recordings: Collection[str]) -> None:
    beside = naming.recording_beside(file, recordings)
    subfolder = file[: file.rfind("/") + 1]
    is_bare = not contents.names and not contents.repairs and not file.endswith(checked.FILE)
    if is_bare and (beside or not recordings):
        contents.events[UNNAMED] = []  # A header alone says that nothing was found.
    is_about_one = len(contents.names) == 1

    def from_folder(name: str) -> str:
        if name == UNNAMED:
            return beside or naming.namesake(file)
        if name.startswith("/") or name[1:2] == ":":
            # A path on the labeller's computer. The recording has often moved with its labels.
            here = subfolder + PureWindowsPath(name).name
            return here if is_about_one and here in recordings else name
        return name if name.startswith(subfolder) else subfolder + name

    _rename_recordings(contents, from_folder)


def _rename_recordings(labels: Labels, new: Callable[[str], str]) -> None:
    names = {name: new(name) for name in labels.names}
    if len(set(names.values())) < len(names):
        return  # Two names would become one, and one's labels would be lost.
    labels.events = {names[name]: events for name, events in labels.events.items()}
    labels.tags = {names[name]: tags for name, tags in labels.tags.items()}
    labels.checked = {names[name]: spans for name, spans in labels.checked.items()}


def _pass_over(
    unknown: dict[str, UnknownFormat], files: dict[Path, Labels], recordings: Collection[str]
) -> None:
    """Warn of the files that hold no labels, or refuse one that was surely meant to."""
    labelled = {recording_id(name) for contents in files.values() for name in contents.names}
    strays = [name for name in unknown if not Path(name).name.lower().startswith(_NOTES)]
    for name in strays:
        beside = naming.recording_beside(name, recordings)
        is_needed = recording_id(beside) not in labelled if beside else not recordings
        if not files or (is_needed and name.lower().endswith(LABEL_SUFFIXES)):
            raise unknown[name]
    if strays:
        others = f"; so are {some_of(strays[1:])}" if len(strays) > 1 else ""
        log.warning("%s. It is passed over%s", unknown[strays[0]], others)


def _join(folder: Path, files: dict[Path, Labels]) -> Labels:
    labels = Labels()
    columns: dict[str, None] = {}
    sources = defaultdict(list)
    for path, contents in files.items():
        labels.events.update(contents.events)
        labels.tags.update(contents.tags)
        labels.checked.update(contents.checked)
        labels.repairs.update(contents.repairs)
        columns.update(dict.fromkeys(contents.columns))
        for name in contents.names:
            sources[recording_id(name)].append((path, name))
    labels.columns = list(columns)

    for recording, entries in sources.items():
        paths = {path for path, _ in entries}
        if len(paths) > 1 and not _are_distinct([name for _, name in entries]):
            listed = some_of(sorted(path.relative_to(folder).as_posix() for path in paths))
            raise LabelError(
                f"{folder}: {recording!r} is labelled in {listed}; keep one, or join them"
            )
    return labels


def _are_distinct(names: list[str]) -> bool:
    """Whether names of one id are different recordings, as `a.wav` and `a.mp3` are."""
    return len(set(names)) == len(names) and all(map(is_audio_name, names))


def _unify_spellings(labels: Labels) -> None:
    """Make `Dog` and `dog` one class."""
    counts = Counter(event.label for events in labels.events.values() for event in events)
    counts.update(tag for tags in labels.tags.values() for tag in sorted(tags))
    counts.update(span.label for spans in labels.checked.values() for span in spans if span.label)
    usual = respellings(counts)
    for rare, common in usual.items():
        labels.repairs[f"labels {rare!r} read as {common!r}"] += counts[rare]
    if usual:
        labels.rename_classes(usual)
