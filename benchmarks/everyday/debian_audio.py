"""Openly licensed recordings from Debian 12's packages, by class. Fetching them needs apt-get and dpkg-deb."""

import subprocess
import tempfile
from pathlib import Path

# Package, class, and patterns for file names. All that is trained on is CC0 or CC BY; see the model's credits.
TRAINING = {
    "naev-data": {
        "music": "automat battlesomething? collective? empire? flf_battle1 intrigue intro nebu_battle? sirius1 "
        "upbeat zalek? ambient2 ambient3 ambiphonic void_sensor"
    },
    "lomiri-sounds": {
        "music": "Wooden?Drive Call?me UBports Entropy Mangor* Time?not?Lost sakenointi"
    },
    "sonic-pi-samples": {
        "music": "guit_* ambi_choir ambi_piano loop_amen_full loop_breakbeat loop_compus loop_garzul loop_mika "
        "loop_safari loop_tabla"
    },
}

# A class follows from the file's name. Nobody has listened to check it.
OUTSIDE = {
    "scratch": {
        "laughing": "Laugh-*",
        "coughing": "Cough-*",
        "sneezing": "Sneeze-*",
        "footsteps": "Footsteps-?",
        "crying_baby": "BabyCry",
        "dog": "Dog?",
        "rooster": "Rooster",
        "chirping_birds": "Bird",
        "crickets": "Cricket Crickets",
        "cat": "Cat Kitten Meow",
        "water_drops": "WaterDrop",
        "keyboard_typing": "Typing",
        "church_bells": "BellToll",
        "door_wood_creaks": "DoorCreak",
        "music": "DripDrop GuitarChords? HipHop Medieval? Techno? Xylo? Trumpet?",
    },
    "tuxpaint-stamps-default": {
        "vacuum_cleaner": "vacuum_cleaner",
        "toilet_flush": "toilet",
        "hand_saw": "saw",
        "fireworks": "fireworks",
        "cat": "blackcat",
        "insects": "bee hornet",
        "frog": "frog",
        "pig": "pig pig_golden",
        "sheep": "sheep sheep_lamb",
        "cow": "cow",
        "dog": "dog",
        "crow": "crow",
        "chirping_birds": "blackbird lark",
        "rooster": "rooster",
        "hen": "hen",
        "siren": "firetruck",
    },
    "minetest-data": {
        "crackling_fire": "fire_fire.? fire_small",
        "glass_breaking": "default_break_glass.?",
    },
    "megaglest-data": {
        "rain": "rain",
        "wind": "wind",
        "rooster": "rooster",
        "cow": "mudchute_cow_1 cow_select1",
        "sheep": "sheep1 sheep2",
        "pig": "pig_select1 pig_ack1",
        "hen": "chicken chicken_select1",
    },
    "lincity-ng-data": {"train": "RailTrain?"},
    "codec2-examples": {
        "speech": "big_dog cross forig hts1a hts2a mmt1 morig vk5qi speech_orig_16k"
    },
    "pocketsphinx-testdata": {"speech": "00? sense_and_sensibility*"},
    "asterisk-moh-opsound-wav": {"music": "*"},
    "fretsonfire-songs-sectoid": {"music": "song"},
}
_SUFFIXES = {".flac", ".mp3", ".ogg", ".wav"}


def recordings(listing: dict[str, dict[str, str]], folder: Path) -> list[tuple[Path, str]]:
    """Each distinct recording with its class. Packages are unpacked into `folder` once."""
    found = {}
    for package, classes in listing.items():
        root = _unpacked(package, folder)
        for label, patterns in classes.items():
            for pattern in patterns.split():
                paths = sorted(
                    path for path in root.rglob(f"{pattern}.*") if path.suffix in _SUFFIXES
                )
                if not paths:
                    raise FileNotFoundError(f"{package} has no recording called {pattern}")
                found |= {path.read_bytes(): (path, label) for path in paths if path.exists()}
    return list(found.values())


def _unpacked(package: str, folder: Path) -> Path:
    if not (folder / package).exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            subprocess.run(["apt-get", "download", "-qq", package], cwd=scratch, check=True)
            subprocess.run(
                ["dpkg-deb", "-x", next(Path(scratch).glob("*.deb")), "files"],
                cwd=scratch,
                check=True,
            )
            Path(scratch, "files").rename(folder / package)
    return folder / package
