"""Which recording a name means.

Labels, results, scores and files spell one recording's name in different ways: with or without
its suffix and folders, or as an annotation tool has renamed it.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from harken.audio import find_recordings, is_audio_name, recording_id
from harken.errors import LabelError, some_of

# What tools add to a recording's name when they name a file of labels or results after it.
_TOOL_ENDING = re.compile(
    r"(\.birdnet\..*|[._ -]+(table\.\d+|selections?|audacity|raven|labels?|annotations?|annot"
    r"|results?|detections?|predictions?|events|scores))$",
    re.IGNORECASE,
)
_FORMAT_ENDING = re.compile(
    r"(\.Table\.\d+)?(\.(selections|audacity|labels?))?\.\w+$", re.IGNORECASE
)
# Label Studio puts eight hex digits before an upload's name. Older versions put seven after it.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_UPLOAD_SUFFIX = re.compile(r"_(?=.*[a-z])(?=.*[A-Z])[a-zA-Z0-9]{7}$")
# A YouTube video's id, and the milliseconds into it at which AudioSet's excerpt starts.
_AUDIOSET_ID = re.compile(r"([\w-]{11})_(0|[1-9]\d*000)")
_AUDIOSET_SECONDS = 10

# Gives the ways in which a file's name may be spelt.
Spell = Callable[[str], set[str]]


def recording_key(name: str) -> str:
    """A name with forward slashes and without its audio suffix."""
    return recording_id(_tidy(name))


def recording_stem(name: str) -> str:
    """A name without its folders and its audio suffix."""
    return recording_key(name).rpartition("/")[2]


def namesake(label_file: str) -> str:
    """The recording that a label file is named after: `a` for `a.Table.1.selections.txt`."""
    return _FORMAT_ENDING.sub("", label_file)


def recording_beside(label_file: str, recordings: Collection[str]) -> str | None:
    """The longest of `recordings` that a label file's name starts with, up to a dot.

    The recordings are listed both with and without their suffixes.
    """
    start = label_file
    while "." in start:
        start = start.rpartition(".")[0]
        for spelling in (start, _without_tool_ending(start)):
            if spelling in recordings:
                return spelling
    return None


def match_names(names: Iterable[str], candidates: Iterable[str]) -> dict[str, str]:
    """The candidate that each name means. A name that means none is left out.

    Strict readings come first, and a looser one takes only candidates that are still free.
    """
    matching = _Matching(names, candidates)
    matching.pair_equal(_tidy)
    matching.pair_equal(recording_key)
    matching.pair_by_file(any_folder=False)
    if not matching.found:
        # The two sides are arranged differently, as `labels/a.txt` and `audio/a.wav` are.
        matching.pair_by_file(any_folder=True)
    return {name: matching.found[name] for name in matching.names if name in matching.found}


def audio_folders(source: Path, audio: Path | None = None) -> list[Path]:
    """Where the audio of a label file or folder may be, in the order of looking."""
    if audio:
        return [audio]
    if source.is_dir():
        return [source]
    return [source.with_suffix(""), source.parent]


def locate_audio(names: Iterable[str], source: Path, audio: Path | None = None) -> dict[str, Path]:
    """The audio of each recording that `source` names, in the first folder that has any.

    Folders are not mixed, because two sets may use the same file names.
    """
    listed = list(names)
    for folder in audio_folders(source, audio):
        if not folder.is_dir():
            continue
        # The folder around a label file may hold other sets, so it is not searched in depth.
        in_depth = audio is not None or folder != source.parent or source.is_dir()
        try:
            found = _locate_in(folder, listed, in_depth)
        except LabelError as cause:
            raise LabelError(f"{source}: {cause}") from cause
        if found:
            return found
    return {}


def spelling_on_disk(folder: Path, name: str) -> str | None:
    """A path from the folder as the disk spells it, or None if no such recording is there."""
    tidy = _tidy(name)
    # Files from a Mac have their accents as characters of their own.
    for spelling in (tidy, unicodedata.normalize("NFD", tidy)):
        path = folder / spelling
        # Unlike `Path.is_file`, this answers for a name that is too long.
        if path.suffix and os.path.isfile(path):  # noqa: PTH113
            return spelling
    return None


def name_of(path: Path, names: Iterable[str], source: Path) -> str | None:
    """Which of the recordings that `source` names is the audio at `path`."""
    listed = list(names)
    located = locate_audio(listed, source)
    for name, place in located.items():
        if path.exists() and place.samefile(path):
            return name
    # A file that names no recording, such as Audacity's, is about the one that it is given with.
    if len(listed) == 1 and source.name.startswith(f"{listed[0]}."):
        return listed[0]
    whole_path = path.absolute().as_posix()
    try:
        return match_names([whole_path], listed).get(whole_path)
    except LabelError as cause:
        raise LabelError(f"{source}: {cause}") from cause


class _Matching:
    """Names being paired with candidates, one reading after another."""

    def __init__(self, names: Iterable[str], candidates: Iterable[str]) -> None:
        self.names = list(dict.fromkeys(names))
        self.candidates = list(dict.fromkeys(candidates))
        self.found: dict[str, str] = {}
        self.owners: dict[str, str] = {}

    def pair_equal(self, key: Callable[[str], str]) -> None:
        """Pair names and candidates that have the same key."""
        waiting = self._waiting()
        if not waiting:
            return
        by_key = defaultdict(list)
        for candidate in self.candidates:
            by_key[key(candidate)].append(candidate)
        for name in waiting:
            self._pair(name, by_key.get(key(name), []))

    def pair_by_file(self, any_folder: bool) -> None:
        """Pair by the file's own name, as it is and then as it was before a tool renamed it."""
        self._pair_spellings(_own_spelling, _own_spelling, any_folder)
        # One side at a time: two excerpts of a video share a spelling, and are not one recording.
        self._pair_spellings(_earlier_spellings, _uploaded_spelling, any_folder)
        self._pair_spellings(_uploaded_spelling, _earlier_spellings, any_folder)
        self._pair_spellings(_bare_spelling, _bare_spelling, any_folder)

    def _pair_spellings(self, of_name: Spell, of_candidate: Spell, any_folder: bool) -> None:
        """Pair files that share a spelling, if one side's folders are the last of the other's."""
        waiting = self._waiting()
        if not waiting:
            return
        whole = defaultdict(list)  # Candidates by their whole path.
        ending = defaultdict(list)  # Candidates by each ending of their path.
        for candidate in self.candidates:
            if candidate in self.owners:
                continue
            folders = () if any_folder else _folders(candidate)
            for file in of_candidate(recording_stem(candidate)):
                whole[folders, file].append(candidate)
                for first in range(len(folders) + 1):
                    ending[folders[first:], file].append(candidate)

        for name in waiting:
            folders = () if any_folder else _folders(name)
            files = of_name(recording_stem(name))
            # The more folders agree, the better the match.
            lookups = [(whole, folders), (ending, folders)]
            lookups += [(whole, folders[first + 1 :]) for first in range(len(folders))]
            for index, shared in lookups:
                matches = {each for file in files for each in index.get((shared, file), ())}
                if matches:
                    self._pair(name, sorted(matches))
                    break

    def _waiting(self) -> list[str]:
        return [name for name in self.names if name not in self.found]

    def _pair(self, name: str, matches: list[str]) -> None:
        if len(matches) > 1:
            suffix = Path(name).suffix.lower()
            matches = [each for each in matches if Path(each).suffix.lower() == suffix] or matches
        if len(matches) > 1:
            raise LabelError(f"{name!r} could be any of {some_of(matches)}")
        if not matches:
            return
        owner = self.owners.setdefault(matches[0], name)
        if owner != name:
            raise LabelError(f"{owner!r} and {name!r} both mean {matches[0]!r}")
        self.found[name] = matches[0]


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _folders(name: str) -> tuple[str, ...]:
    folders = _tidy(name).casefold().split("/")[:-1]
    return tuple(folder for folder in folders if folder not in ("", ".", ".."))


def _own_spelling(stem: str) -> set[str]:
    return {stem.casefold()}  # Windows and macOS ignore letter case.


def _uploaded_spelling(stem: str) -> set[str]:
    return {_as_uploaded(stem).casefold()}


def _bare_spelling(stem: str) -> set[str]:
    """For two files that are each named after the recording, by different tools."""
    bare = recording_id(_without_tool_ending(stem))
    return {bare.casefold()}


def _earlier_spellings(stem: str) -> set[str]:
    """What a file may have been called before a tool renamed it."""
    spellings = {stem, _UPLOAD_PREFIX.sub("", stem), *_bare_spelling(stem)}
    spellings |= {_UPLOAD_SUFFIX.sub("", each) for each in spellings}
    audioset = _AUDIOSET_ID.fullmatch(stem)
    if audioset:
        video = audioset[1]
        start = int(audioset[2]) / 1000
        end = start + _AUDIOSET_SECONDS
        spellings |= {f"Y{stem}", f"Y{video}_{start:.3f}_{end:.3f}", f"Y{video}", video}
    return {_as_uploaded(each).casefold() for each in spellings}


def _without_tool_ending(stem: str) -> str:
    while True:
        shorter = _TOOL_ENDING.sub("", stem)
        if shorter in (stem, ""):
            return stem
        stem = shorter


def _as_uploaded(stem: str) -> str:
    """Label Studio stores `back yard (1)` as `back_yard_1`."""
    return re.sub(r"[^-\w.]", "", stem.strip().replace(" ", "_")) or stem


def _locate_in(folder: Path, names: list[str], in_depth: bool) -> dict[str, Path]:
    # A name may be a path from the folder, which can lead out of it.
    spellings = (spelling_on_disk(folder, name) for name in names)
    files = [spelling for spelling in spellings if spelling]
    if len(files) < len(names):
        paths = find_recordings(folder) if in_depth else _near(folder, names)
        listed = {path.relative_to(folder).as_posix() for path in paths}
        files = sorted(listed | set(files))
    return {name: folder / file for name, file in match_names(names, files).items()}


def _near(folder: Path, names: list[str]) -> list[Path]:
    """The recordings in a folder, and in those of its subfolders that the names lead to."""
    places = {folder}
    for parents in {tuple(_tidy(name).split("/")[:-1]) for name in names}:
        places |= {folder.joinpath(*parents[first:]) for first in range(len(parents))}
    return [
        path
        for place in places
        if os.path.isdir(place) and place.is_relative_to(folder)  # noqa: PTH112
        for path in place.iterdir()
        if is_audio_name(path.name) and not path.name.startswith(".")
    ]
