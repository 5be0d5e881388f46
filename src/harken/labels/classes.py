"""Class names: across letter case, and as the names of folders."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

# Song syllables are labelled `a`, `A` or `B1`, so in names this short the case may carry meaning.
_LONGEST_CODE = 2
# Zero-width spaces and marks of direction, which come along with pasted text.
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060]")

# BirdNET's names for a folder of clips that hold none of the classes.
_NEGATIVE_FOLDERS = ("noise", "background", "other", "silence")
# Leads a folder's name that is one class, whatever else it would mean.
_LITERAL = "+"
# What Windows or POSIX forbids in a name, and a percent sign that would pass for an escape.
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|[. ]$|%(?=[0-9a-fA-F]{2})')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_LONGEST_FOLDER_BYTES = 255


def match_classes(labels: Iterable[str], classes: Iterable[str]) -> dict[str, str]:
    """The class that each label means: itself, or the only one that differs in letter case.

    A label that means none is left out.
    """
    given = dict.fromkeys(labels)
    by_key = defaultdict(list)
    for name in dict.fromkeys(classes):
        by_key[_key(name)].append(name)

    matches = {}
    for label in given:
        similar = by_key.get(_key(label), [])
        if label in similar:
            matches[label] = label
        elif len(similar) == 1 and (len(label) > _LONGEST_CODE or similar[0] not in given):
            matches[label] = similar[0]
    return matches


def respellings(counts: dict[str, int]) -> dict[str, str]:
    """The usual spelling for each rarer one, where a class is typed in several letter cases."""
    usual: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label != _key(label))):
        usual.setdefault(_key(label), label)
    return {
        label: usual[_key(label)]
        for label in counts
        if len(label) > _LONGEST_CODE and usual[_key(label)] != label
    }


def class_folder(label: str) -> str:
    """The name of the folder for a class's clips. It cannot lead out of its parent."""
    name = _UNSAFE.sub(lambda unsafe: f"%{ord(unsafe[0]):02X}", label)
    is_plain = folder_classes(name) == ({label}, set())
    if not is_plain or name.startswith(".") or _WINDOWS_DEVICE.fullmatch(name):
        name = _LITERAL + name
    encoded = name.encode(errors="surrogateescape")
    if len(encoded) <= _LONGEST_FOLDER_BYTES:
        return name
    mark = "~" + hashlib.sha256(encoded).hexdigest()[:8]
    return encoded[: _LONGEST_FOLDER_BYTES - len(mark)].decode(errors="ignore") + mark


def folder_classes(name: str) -> tuple[set[str], set[str]]:
    """The classes that a folder's clips hold, and those that they are said not to hold."""
    name = unicodedata.normalize("NFC", name)
    if name.startswith(_LITERAL) and name != _LITERAL:
        return {unquote(name.removeprefix(_LITERAL))}, set()
    present = set()
    absent = set()
    for part in filter(None, map(str.strip, name.split(","))):
        if part.startswith("-"):
            absent.add(unquote(part.removeprefix("-")))
        elif part.casefold() not in _NEGATIVE_FOLDERS:
            present.add(unquote(part))
    return present, absent


def _key(label: str) -> str:
    """Equal for spellings that differ only in case, width, spacing or a full stop at the end."""
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFKC", label))
    return " ".join(visible.casefold().split()).removesuffix(".")
