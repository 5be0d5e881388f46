"""From a recipe's data to streams of examples, with the validation audio kept apart from them."""

import hashlib
import logging
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harken.audio import recording_id
from harken.detection.model import Timing
from harken.errors import LabelError, RecipeError, UsageError, some_of, suggestion
from harken.labels.sets import Recording, read_clips, read_set, read_unlabelled
from harken.training.examples import Crops, Source
from harken.training.mixing import BACKGROUND, SceneMixer
from harken.training.recipe import Data, Recipe, Stream
from harken.training.recipe import Source as Table
from harken.training.store import Decoded, decode_all
from harken.training.validation import Validation, mixed_validation

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sets:
    classes: tuple[str, ...]
    streams: dict[Stream, list[Source]]
    validation: Validation | None
    test: Validation | None
    # The training recordings that decode.
    audio: list[Path]
    # Changes whenever the audio or the labels do.
    fingerprint: str


def list_recordings(data: Data) -> dict[str, list[Recording]]:
    """The recordings in each role, before any audio is read, so that a wrong path shows at once."""

    def read(*tables: Table | None) -> list[Recording]:
        sets = (
            read_set(data.root / table.labels, table.audio and data.root / table.audio) for table in tables if table
        )
        return [recording for recordings in sets for recording in recordings]

    if not (data.labelled or data.synthetic or data.clips):
        raise UsageError("there are no labels to learn from; pass --labelled or --clips")
    labelled = read(*data.labelled)
    roles = {
        "strong": [recording for recording in labelled if recording.events is not None],
        "synthetic": read(*data.synthetic),
        "weak": [recording for recording in labelled if recording.events is None],
        "unlabelled": [each for folder in data.unlabelled for each in read_unlabelled(data.root / folder)],
        "clips": [each for folder in data.clips for each in read_clips(data.root / folder)],
        "validation": read(data.validation),
        "test": read(data.test),
    }
    for role, table in (("validation", data.validation), ("test", data.test)):
        if table and not any(recording.events for recording in roles[role]):
            raise LabelError(f"{data.root / table.labels}: a {role} set needs events with onsets and offsets")
    return roles


def prepare_sets(roles: dict[str, list[Recording]], recipe: Recipe, timing: Timing, cache: Path) -> Sets:
    decoded = {role: decode_all(recordings, timing.sample_rate, cache) for role, recordings in roles.items()}
    for role, recordings in roles.items():
        if recordings and not decoded[role]:
            raise LabelError(f"none of the {role} recordings could be decoded, such as {recordings[0].path}")
    contents = [
        (role, each.digest, each.recording.events, sorted(each.recording.classes))
        for role in decoded
        for each in decoded[role]
    ]
    validation, test = decoded.pop("validation"), decoded.pop("test")
    held_clips: list[Decoded] = []
    if not validation:
        for role in ("strong", "synthetic"):
            validation = validation or _hold_out(decoded[role], recipe.data.held_out)
            decoded[role] = [each for each in decoded[role] if each not in validation]
    if not validation:
        held_clips = _hold_out(decoded["clips"], recipe.data.held_out)
        decoded["clips"] = [each for each in decoded["clips"] if each not in held_clips]
    training = _without_leaks(decoded, [*validation, *test, *held_clips])

    clips = training.pop("clips")
    streams: dict[Stream, list[Source]] = defaultdict(list)
    names: tuple[Stream, ...] = ("strong", "synthetic", "weak", "unlabelled")
    for number, name in enumerate(names):
        if training[name]:
            streams[name].append(Crops(training[name], timing, recipe.augmentation, (recipe.seed, number)))
    found = {label for recordings in training.values() for each in recordings for label in each.recording.classes}
    if clips and (mixer := SceneMixer(clips, timing, recipe.scenes)).classes:
        streams["synthetic"].append(mixer)
        found |= set(mixer.classes)
    classes = tuple(sorted(found))
    _check_classes(classes, recipe, [*validation, *test])
    for role, recordings in (training | {"clips": clips, "validation": validation or held_clips, "test": test}).items():
        if recordings:
            minutes = sum(each.length for each in recordings) / timing.sample_rate / 60
            log.info("%s: %d recordings, %.1f minutes", role, len(recordings), minutes)
    if long := sum(each.length > 1.1 * timing.window for each in training["weak"]):
        log.warning("%d weakly labelled recordings outlast the window; a crop may miss the tagged sound", long)

    if held_clips:
        backgrounds = [each for each in clips if BACKGROUND in each.recording.classes]
        validation = mixed_validation(SceneMixer(held_clips + backgrounds, timing, recipe.scenes), cache)
    return Sets(
        classes,
        dict(streams),
        Validation(validation, timing) if validation else None,
        Validation(test, timing) if test else None,
        [each.recording.path for recordings in (*training.values(), clips) for each in recordings],
        hashlib.sha256(repr(contents).encode()).hexdigest(),
    )


def _hold_out(recordings: Sequence[Decoded], share: float) -> list[Decoded]:
    """About a share of the recordings, chosen so that every class keeps most of its own for training."""
    totals: dict[str, int] = defaultdict(int)
    for each in recordings:
        for label in each.recording.classes:
            totals[label] += 1
    # Isolated clips give up a share of each class. Recordings of several classes cannot be split so evenly.
    isolated = all(each.recording.events is None for each in recordings)
    allowed = {label: int(total * share + 0.5) if isolated else total // 2 for label, total in totals.items()}
    allowed[BACKGROUND] = 0
    wanted = len(recordings) if isolated else int(len(recordings) * share + 0.5)
    held: list[Decoded] = []
    for each in sorted(recordings, key=lambda each: zlib.crc32(each.digest.encode())):
        if len(held) < wanted and all(allowed[label] for label in each.recording.classes):
            held.append(each)
            for label in each.recording.classes:
                allowed[label] -= 1
    return held if any(each.recording.classes for each in held) else []


def _without_leaks(training: dict[str, list[Decoded]], unseen: Sequence[Decoded]) -> dict[str, list[Decoded]]:
    """Leave out of training whatever is also among the recordings that it must not see."""
    digests = {each.digest for each in unseen}
    namesakes: dict[str, list[Decoded]] = defaultdict(list)
    for each in unseen:
        namesakes[recording_id(each.recording.path.name)].append(each)

    def leaks(each: Decoded) -> bool:
        # A name alone proves nothing: DESED's synthetic sets both count their files from 0.
        others = namesakes.get(recording_id(each.recording.path.name), [])
        return each.digest in digests or any(_sound_alike(each, other) for other in others)

    shared = {each.file: each.recording.name for recordings in training.values() for each in recordings if leaks(each)}
    if shared:
        log.warning(
            "Leaving out of training %d recordings that are also scored on: %s", len(shared), some_of(shared.values())
        )
    return {role: [each for each in recordings if each.file not in shared] for role, recordings in training.items()}


def _sound_alike(one: Decoded, other: Decoded) -> bool:
    """Whether two recordings start with the same rises and falls, as two encodings of one recording do."""
    step = 1024
    length = min(one.length, other.length, 1024 * step) // step * step
    if length < 8 * step:
        return False
    first, second = (each.read(0, length).reshape(-1, step).std(axis=1) for each in (one, other))
    first, second = first - first.mean(), second - second.mean()
    return bool(first @ second > 0.95 * np.linalg.norm(first) * np.linalg.norm(second))


def _check_classes(classes: Sequence[str], recipe: Recipe, scored: Sequence[Decoded]) -> None:
    if not classes:
        raise LabelError("no labelled sound is left to train on")
    for each in scored:
        if unknown := each.recording.classes - set(classes):
            label = min(unknown)
            raise LabelError(
                f"{each.recording.path}: is scored on {label!r}, which no training set has{suggestion(label, classes)}"
            )
    for label in recipe.scenes.class_weights:
        if label not in classes:
            raise RecipeError(f"scenes.class_weights: there is no class {label!r}{suggestion(label, classes)}")
