"""The named models, and the files that come with harken."""

from pathlib import Path
from typing import Literal, NamedTuple

from harken.files import cache_folder

PACKAGE_DATA = Path(__file__).parent.parent / "data"
EXAMPLE = PACKAGE_DATA / "example.ogg"

CheckpointKind = Literal["passt", "mat-sed", "dcase2024", "beats-strong", "frame-mn"]

DEFAULT_MODEL = "everyday"

# Each name, with a line for `harken info`.
NAMED_MODELS = {
    DEFAULT_MODEL: "Household, animal, human and outdoor sounds. Bundled. Non-commercial.",
    "everyday-small": "The same classes, faster and less accurate. Bundled. Non-commercial.",
    "audioset": "447 AudioSet classes: BEATs_strong_1 by Schmid et al., a 364 MB download. MIT.",
    "audioset-small": "The same classes from the far smaller frame_mn10, a 16 MB download. MIT.",
}


class Release(NamedTuple):
    """The published checkpoint that a named model is converted from."""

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


def named_folder(name: str) -> Path:
    return cache_folder() / "models" / name if name in RELEASES else PACKAGE_DATA / name
