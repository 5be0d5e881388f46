"""Turning a user's file into text."""

import math
import unicodedata
from pathlib import Path

from harken.errors import HarkenError, LabelError

LARGEST_FILE = 1 << 30  # AudioSet's strong labels, the largest table in use, take 45 MB.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_bytes(path: Path, error: type[HarkenError] = LabelError) -> bytes:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise error(f"{path}: is larger than the limit of {LARGEST_FILE >> 30} GiB")
        return path.read_bytes()
    except OSError as cause:
        raise error(f"{path}: {(cause.strerror or 'cannot be read').lower()}") from cause


def read_text(path: Path, error: type[HarkenError] = LabelError) -> str:
    """A file in UTF-8, UTF-16 or Windows-1252, with the line ends of Unix."""
    from charset_normalizer import from_bytes

    # A table of numbers is no prose, so the library must not judge how natural the text looks.
    # With a sample of one character, it takes the first encoding in which all bytes are valid.
    match = from_bytes(
        read_bytes(path, error),
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
    ).best()
    if match is None or "\0" in str(match):
        raise error(f"{path}: is not text in UTF-8, UTF-16 or Windows-1252")
    return normalise(str(match))


def normalise(text: str) -> str:
    if "\r" in text:  # A search for one character is many times as quick as one for two.
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\ufeff", "")  # Files that were joined keep their byte order marks.
    # One spelling for each accented letter, or a class typed on two computers would be two.
    return unicodedata.normalize("NFC", text)
