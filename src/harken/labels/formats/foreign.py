"""Formats that harken does not read, so that a refusal can say what the file is."""

import re
from pathlib import Path

from harken.labels.contents import UnknownFormat
from harken.labels.document import Document

_SAVE_AS_TABLE = "save its labels as a table with the columns onset, offset and event_label"
_ELAN = "an ELAN file", "export it as tab-delimited text or as a TextGrid"
_AUDACITY = "an Audacity project", "export its labels as text"
_SUBTITLES = "subtitles", "use results in another format, such as tsv"
_JAMS = "a JAMS file", _SAVE_AS_TABLE

# What each is, and what to do about it.
_BY_SUFFIX = {
    ".eaf": _ELAN,
    ".aup": _AUDACITY,
    ".aup3": _AUDACITY,
    ".srt": _SUBTITLES,
    ".vtt": _SUBTITLES,
    ".jams": _JAMS,
    ".svl": ("a Sonic Visualiser layer", "export it as CSV with a header"),
    ".trs": ("a Transcriber file", _SAVE_AS_TABLE),
    ".mat": ("a MATLAB file", _SAVE_AS_TABLE),
    ".parquet": ("a Parquet file", _SAVE_AS_TABLE),
    ".numbers": ("a Numbers spreadsheet", "export it as .xlsx or CSV"),
}
_BY_OPENING = {
    r"<\?xml[^>]*>\s*<ANNOTATION_DOCUMENT": _ELAN,
    r"<(\?xml|!DOCTYPE|\w+[^<>\n]*>\s*<)": ("XML", _SAVE_AS_TABLE),
    r"WEBVTT|\d+\n[\d:,]+ --> ": _SUBTITLES,
    r"(#.*\n){0,3}# YTID, ?start_seconds": (
        "AudioSet's list of segments",
        "its times are not those of events, so use the strong labels",
    ),
}

SUFFIXES = tuple(_BY_SUFFIX)


def check_suffix(path: Path) -> None:
    known = _BY_SUFFIX.get(path.suffix.lower())
    if known and path.is_file():
        raise _refusal(path, *known)


def check_opening(document: Document) -> None:
    opening = document.text[:1000].lstrip()
    if not opening and document.path.suffix.lower() in (".json", ".textgrid"):
        raise UnknownFormat(f"{document.path}: is empty, which a file of its format never is")
    for pattern, known in _BY_OPENING.items():
        if re.match(pattern, opening):
            raise _refusal(document.path, *known)


def unknown(document: Document) -> UnknownFormat:
    """The refusal of a file that no reader knows."""
    if document.json_items is None and document.path.suffix.lower() in (".json", ".jsonl"):
        return UnknownFormat(f"{document.path}:1: is not valid JSON: expected a list or an object")
    if document.json_items is None:
        return UnknownFormat(
            f"{document.path}: is not a label file in a format that harken reads; a table needs "
            "the columns onset, offset and event_label, or filename and event_labels"
        )
    first = document.json_items[0]
    if isinstance(first, dict) and "file_metadata" in first:
        return _refusal(document.path, *_JAMS)
    what = "JSON that is neither harken's nor Label Studio's"
    return _refusal(document.path, what, _SAVE_AS_TABLE)


def _refusal(path: Path, what: str, advice: str) -> UnknownFormat:
    return UnknownFormat(f"{path}: is {what}, a format that harken does not read; {advice}")
