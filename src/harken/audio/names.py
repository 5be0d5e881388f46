"""Which files are recordings, and what they are called."""

from pathlib import Path

from harken.listing import find_files

AUDIO_SUFFIXES = frozenset(
    {
        ".3gp",
        ".aac",
        ".ac3",
        ".aif",
        ".aifc",
        ".aiff",
        ".amr",
        ".ape",
        ".au",
        ".avi",
        ".bwf",
        ".caf",
        ".flac",
    }
    | {
        ".m4a",
        ".m4b",
        ".m4v",
        ".mka",
        ".mkv",
        ".mov",
        ".mp2",
        ".mp3",
        ".mp4",
        ".mpg",
        ".oga",
        ".ogg",
        ".ogv",
    }
    | {".opus", ".rf64", ".sph", ".w64", ".wav", ".wave", ".webm", ".wma", ".wmv", ".wv"}
)


def find_recordings(folder: Path) -> list[Path]:
    return [path for path in find_files(folder) if is_audio_name(path.name)]


def is_audio_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in AUDIO_SUFFIXES


def recording_id(filename: str) -> str:
    """A file name less its audio suffix. Other dots stay, as in `Yx_30.000_40.000`."""
    return filename.rpartition(".")[0] if is_audio_name(filename) else filename
