"""The named models, and the files that come with harken."""

from pathlib import Path
from typing import Literal, NamedTuple

from harken.files import cache_folder

PACKAGE_DATA = Path(__file__).parent.parent / "data"
EXAMPLE = PACKAGE_DATA / "example.ogg"

CheckpointKind = Literal["passt", "mat-sed", "dcase2024", "beats-strong", "frame-mn"]

DEFAULT_MODEL = "everyday"
BUNDLED = PACKAGE_DATA / DEFAULT_MODEL


class Release(NamedTuple):
    kind: CheckpointKind
    url: str
    sha256: str


_PRETRAINED_SED = "https://github.com/fschmid56/PretrainedSED/releases/download/v0.0.1"
RELEASES = {
    "audioset": Release(
        "beats-strong",
        f"{_PRETRAINED_SED}/BEATs_strong_1.pt",
        "db13a79ae90a0cfd0f9911a6a1d8cdb89324322bee642dcfe32de022123b8b54",
    ),
    "audioset-small": Release(
        "frame-mn",
        f"{_PRETRAINED_SED}/frame_mn10_strong_1.pt",
        "4a0fe320d5369987b772394c51881fb20a602967e6842f72f3e5c8181065ece7",
    ),
}
NAMED_MODELS = (DEFAULT_MODEL, "everyday-small", *RELEASES)


def named_folder(name: str) -> Path:
    return cache_folder() / "models" / name if name in RELEASES else PACKAGE_DATA / name
