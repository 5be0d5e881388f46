"""Which files are recordings, and what they are called."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from harken.audio.decoding import decode_file
from harken.errors import AudioError, some_of
from harken.listing import find_files

log = logging.getLogger(__name__)


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


# A file with one of these is a recording, and it is an error if it does not decode.
_ALWAYS_AUDIO = _suffixes(
    "3g2 3ga 3gp 3gpp aac ac3 adts aif aifc aiff amr ape au avi awb bwf caf eac3 flac m4a m4b m4r "
    "m4v mka mkv mov mp2 mp3 mp4 mpg mpga oga ogg ogv opus qta rf64 sph spx tta w64 wav wave weba "
    "webm wma wmv wv"
)
# These are also used for other things, or for video without sound.
_OFTEN_AUDIO = _suffixes("asf dts f4v flv gsm m2t m2ts mpeg mts mxf ra rm snd ts vob voc")
AUDIO_SUFFIXES = _ALWAYS_AUDIO | _OFTEN_AUDIO
# Labels, results and models, which are expected beside recordings.
_COMPANIONS = _suffixes("csv html json jsonl onnx rttm safetensors srt textgrid toml tsv vtt xlsx")
_NOT_WORTH_TRYING = _suffixes("docx gz heic jpeg jpg log md npy npz pdf png pt py txt xml zip")
_ENOUGH_PIECES = 2


def find_recordings(folder: Path) -> list[Path]:
    """The files under a folder that hold audio. A warning counts and names the others."""
    recordings = []
    others = []
    for path in find_files(folder):
        suffix = path.suffix.lower()
        if suffix in _COMPANIONS:
            continue
        if suffix in _ALWAYS_AUDIO or (suffix not in _NOT_WORTH_TRYING and _decodes(path)):
            recordings.append(path)
        else:
            others.append(path)

    stems = {_first_word(path) for path in recordings} if others else set()
    others = [path for path in others if not _is_companion(path, stems)]
    if others:
        count = "1 file that holds" if len(others) == 1 else f"{len(others)} files that hold"
        names = some_of(path.relative_to(folder).as_posix() for path in _likeliest_first(others))
        log.warning("%s: passed over %s no audio that can be read: %s", folder, count, names)
    return recordings


def is_audio_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in AUDIO_SUFFIXES


def recording_id(filename: str) -> str:
    """A file name less its audio suffix. Other dots stay, as in `Yx_30.000_40.000`."""
    return filename.rpartition(".")[0] if is_audio_name(filename) else filename


def _decodes(path: Path) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113 - It also answers for a name that is too long.
        return False
    try:
        # FFmpeg takes some other data for audio, but then soon fails to decode it.
        pieces = decode_file(path, salvage=path.suffix.lower() in _OFTEN_AUDIO, quiet=True)
        return bool(list(zip(range(_ENOUGH_PIECES), pieces, strict=False)))
    except AudioError:
        return False


def _is_companion(path: Path, stems: set[str]) -> bool:
    """Whether text or a picture belongs to a recording, or is a table of labels."""
    suffix = path.suffix.lower()
    if suffix in (".txt", ".png") and _first_word(path) in stems:
        return True
    if suffix == ".txt" and os.path.isfile(path):  # noqa: PTH113
        with suppress(OSError), path.open("rb") as file:
            return b"\t" in file.readline(1024)
    return False


def _first_word(path: Path) -> str:
    return path.name.partition(".")[0].casefold()


def _likeliest_first(paths: list[Path]) -> list[Path]:
    """Only a few are named, and a recording in an unknown format matters more than a photo."""
    return sorted(paths, key=lambda path: path.suffix.lower() in _NOT_WORTH_TRYING)
