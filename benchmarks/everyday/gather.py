"""The training clips, in one folder for each class, as `harken train --clips` reads them."""

import shutil
import tomllib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from benchmarks.everyday import nature, synthetic
from benchmarks.everyday.sources import RATE, Sources, read
from harken.audio import Samples
from harken.training.data.crops import play_at

FOLDS = {1, 2, 3, 4}
_LISTING = Path(__file__).with_name("training_audio.toml")
_SOUND_FONT = "usr/share/sounds/sf2/FluidR3_GM.sf2"
# Of a long recording, only this many samples from its middle are used. Variety matters more.
_LONGEST = 40 * RATE
# The data sets come as Opus. If the other clips did not, the codec would give their class away.
_OPUS_SHARE = 0.6
_OPUS_COMPRESSION = 0.93  # About 24 kbit/s, on libsndfile's scale.

# For each of UrbanSound8K's folders: its class here, and the most clips from one recording.
_URBAN = {
    "air_conditioner": ("_background", 1),
    "car_horn": ("car_horn", 1),
    "children_playing": ("children_playing", 3),
    "dog": ("dog", 1),
    "drilling": ("drilling", 3),
    "engine": ("engine", 1),
    "gun_shot": ("gun_shot", 2),
    "jackhammer": ("drilling", 2),
    "music": ("music", 3),
    "siren": ("siren", 1),
}
# Events are timed by their energy, so these must stand out from the street by this many decibels.
_BRIEF_CLASSES = {"car_horn", "dog", "gun_shot"}
_LEAST_CONTRAST = 20

# Played this many times slower, voices and calls become sounds that nothing here makes.
_SLOWING = 5
_SLOWED_CLASSES = {
    *("cat", "chirping_birds", "crickets", "crow", "crying_baby", "frog", "hen", "laughing"),
    *("rooster", "sheep", "brushing_teeth", "can_opening", "keyboard_typing", "pouring_water"),
}
_SLOWED_SHARE = 0.35
_SYNTHETIC = (
    ("noise", synthetic.impact, 250),
    ("noise", synthetic.rustle, 300),
    ("noise", synthetic.swell, 60),
    ("noise", synthetic.call, 200),
    ("noise", synthetic.pulses, 50),
    ("_background", synthetic.machine, 40),
    ("_background", synthetic.room_tone, 100),
    ("beep", synthetic.beep, 100),
    ("rain", nature.rain, 16),
    ("pouring_water", nature.stream, 12),
    ("crackling_fire", nature.fire, 16),
    ("wind", nature.wind, 16),
    ("crickets", nature.crickets, 14),
)
_CROWDS = 60


class _Clip(NamedTuple):
    label: str
    name: str
    samples: Samples
    is_opus: bool = False


def gather(sources: Sources, folder: Path, folds: Collection[int]) -> None:
    """Make the folder, with these of ESC-50's folds. It appears only once it is whole."""
    draft = folder.with_suffix(".unfinished")
    shutil.rmtree(draft, ignore_errors=True)
    rng = np.random.default_rng(0)
    for number, clip in enumerate(_clips(sources, folds)):
        start = max(0, len(clip.samples) - _LONGEST) // 2
        samples = clip.samples[start : start + _LONGEST]
        samples = samples / np.abs(samples).max()
        stem = draft / clip.label / f"{number}-{clip.name}"
        stem.parent.mkdir(parents=True, exist_ok=True)
        if not clip.is_opus and rng.random() < _OPUS_SHARE:
            level = _OPUS_COMPRESSION
            soundfile.write(f"{stem}.ogg", samples / 2, RATE, "OPUS", compression_level=level)
        else:
            soundfile.write(f"{stem}.wav", samples, RATE, "FLOAT")
    draft.rename(folder)


def _clips(sources: Sources, folds: Collection[int]) -> Iterator[_Clip]:
    yield from _listed(sources)
    yield from _synthetic(sources)
    yield from _urban(sources, held_out=FOLDS - set(folds))
    rng = np.random.default_rng(0)
    for path, label in sources.esc50(folds):
        samples = read(path)
        yield _Clip(label, path.stem, samples, is_opus=True)
        if label in _SLOWED_CLASSES and rng.random() < _SLOWED_SHARE:
            start = max(0, np.abs(samples).argmax() - RATE // 4)
            excerpt = samples[start : start + RATE * 3 // 4]
            yield _Clip("noise", f"slowed-{path.stem}", play_at(excerpt, 1 / _SLOWING))


def _listed(sources: Sources) -> Iterator[_Clip]:
    for source, folders in tomllib.loads(_LISTING.read_text()).items():
        labels: dict[Path, str] = {}
        for label, patterns in folders.items():
            for path in sources.files(source, patterns):
                labels.setdefault(path, label)
        for path, label in labels.items():
            if label != "unused":
                yield _Clip(label, path.stem, read(path), is_opus=not source.startswith("debian/"))


def _urban(sources: Sources, held_out: Collection[int]) -> Iterator[_Clip]:
    # Both sets name their clips after the Freesound recordings that they were cut from.
    unseen = {path.name.split("-")[1] for path, _ in sources.esc50(held_out)}
    for folder, (label, most) in _URBAN.items():
        taken: Counter[str] = Counter()
        for path in sources.files(f"urban/{folder}", "*"):
            recording = path.name.split("-")[0]
            if recording in unseen or taken[recording] == most:
                continue
            samples = read(path)
            if label not in _BRIEF_CLASSES or _contrast(samples) >= _LEAST_CONTRAST:
                taken[recording] += 1
                yield _Clip(label, path.stem, samples, is_opus=True)


def _contrast(samples: Samples) -> float:
    """Decibels from the quietest tenth of a clip to its loudest moment."""
    step = RATE // 100
    power = samples[: len(samples) // step * step].reshape(-1, step).var(axis=1)
    return 10 * np.log10(power.max() / (np.quantile(power, 0.1) + 1e-12))


def _synthetic(sources: Sources) -> Iterator[_Clip]:
    rng = np.random.default_rng(0)
    for label, make, count in _SYNTHETIC:
        for _ in range(count):
            yield _Clip(label, make.__name__, make(rng))
    voices = [read(path) for path in sources.files("speech", "*")]
    for _ in range(_CROWDS):
        yield _Clip("speech", "crowd", synthetic.crowd(voices, rng))
    sound_font = sources.root("debian/fluid-soundfont-gm") / _SOUND_FONT
    for melody in synthetic.melodies(sound_font, rng):
        yield _Clip("music", "melody", melody)
