"""From listed recordings to streams of examples, with the validation audio kept apart."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from harken.errors import LabelError, RecipeError, some_of, suggestion
from harken.model.timing import Timing
from harken.training.data import checks
from harken.training.data.audio_cache import AudioCache, Decoded
from harken.training.data.crops import Crops, InTurn, Source
from harken.training.data.guesses import with_guesses
from harken.training.data.hold_out import Split, split, split_clips
from harken.training.data.leaks import copies_of
from harken.training.data.manifest import SCORED_ROLES, Listed, Role
from harken.training.data.scenes import BACKGROUND, SceneMixer
from harken.training.data.teacher import TaughtScenes, Teacher
from harken.training.recipe.data import STREAMS, Stream
from harken.training.recipe.settings import Recipe
from harken.training.validation import Validation, mixed_scenes

log = logging.getLogger(__name__)

# Without a validation set, a share of the first of these that there is serves as one.
_BEST_LABELLED: tuple[Role, ...] = ("strong", "soft", "synthetic", "clips")
# Of a few marks, each is needed to learn from, and a held-out handful would measure nothing.
_FEWEST_HELD_OUT_MARKS = 10


@dataclass(frozen=True)
class Sets:
    classes: tuple[str, ...]
    sample_rate: int
    training: dict[Role, list[Decoded]]
    streams: dict[Stream, Source]
    validation: list[Validation]
    test: list[Validation]
    # Changes whenever the audio, the labels or the teacher do.
    fingerprint: str

    @property
    def training_recordings(self) -> list[Decoded]:
        return [decoded for recordings in self.training.values() for decoded in recordings]


@dataclass(frozen=True)
class _Set:
    listed: Listed
    recordings: list[Decoded]

    @property
    def role(self) -> Role:
        return self.listed.role


def prepare_sets(
    listed: Sequence[Listed],
    recipe: Recipe,
    timing: Timing,
    cache: AudioCache,
    teacher: Teacher | None = None,
) -> Sets:
    if recipe.shares_of("unlabelled") == {0} and any(each.role == "unlabelled" for each in listed):
        log.warning("The unlabelled audio goes unused, as the recipe gives it a share of 0")
        listed = [each for each in listed if each.role != "unlabelled"]
    decoded = [_decode(each, cache) for each in listed]
    for each in decoded:
        if each.role in ("strong", "validation") and recipe.data.marked is None:
            checks.check_fully_marked(each.listed.name, each.recordings, recipe.data)
    learning = [each for each in decoded if each.role not in SCORED_ROLES]
    validation = [each for each in decoded if each.role == "validation"]
    test = [each for each in decoded if each.role == "test"]
    learning = _without_copies(learning, _recordings(validation + test))
    if teacher:
        learning = [_scored_by(teacher, each, recipe) for each in learning]
        checks.check_teacher_hears(teacher, _recordings(learning))

    shares = [each.listed.held_out for each in learning]
    if not validation and not any(shares):
        shares = _default_shares(learning, recipe)
    learning, held_out = _hold_out(learning, shares, timing.sample_rate, teacher)

    training = _by_role(learning, recipe)
    if "strong" in training and not teacher:
        training["strong"] = with_guesses(
            training["strong"], timing.sample_rate, recipe.targets, recipe.data
        )
    mixer = SceneMixer(training.get("clips", ()), timing, recipe.scenes)
    mixer.check_names()
    classes = _model_classes(training, mixer, recipe, teacher)

    def as_validation(each: _Set) -> Validation:
        recordings = each.recordings
        if each.role == "clips":
            under = [clip for clip in training["clips"] if BACKGROUND in clip.recording.classes]
            recordings = mixed_scenes(SceneMixer(recordings + under, timing, recipe.scenes), cache)
        return Validation.of(each.listed, recordings, classes, timing)

    return Sets(
        classes=classes,
        sample_rate=timing.sample_rate,
        training=training,
        streams=_streams(training, mixer, recipe, timing, teacher),
        validation=[as_validation(each) for each in validation + held_out],
        test=[as_validation(each) for each in test],
        fingerprint=_fingerprint(decoded, teacher),
    )


def sets_for(
    recipe: Recipe, timing: Timing, sets: Sets, cache: AudioCache, teacher: Teacher | None = None
) -> Sets:
    """The same training audio for another network. Its validation is left to the caller."""
    training = {
        role: [cache.convert(decoded, sets.sample_rate) for decoded in recordings]
        for role, recordings in sets.training.items()
    }
    mixer = SceneMixer(training.get("clips", ()), timing, recipe.scenes)
    return replace(
        sets,
        sample_rate=timing.sample_rate,
        training=training,
        streams=_streams(training, mixer, recipe, timing, teacher),
        validation=[],
        test=[],
    )


def _recordings(sets: Sequence[_Set]) -> list[Decoded]:
    return [decoded for each in sets for decoded in each.recordings]


def _decode(listed: Listed, cache: AudioCache) -> _Set:
    recordings = cache.decode(listed.recordings)
    if not recordings:
        raise LabelError(f"{listed.name}: none of its recordings could be decoded")
    return _Set(listed, checks.within_audio(listed.name, recordings, cache.rate))


def _scored_by(teacher: Teacher, each: _Set, recipe: Recipe) -> _Set:
    if each.role == "clips":
        return each  # Their scenes are scored as they are mixed.
    return replace(each, recordings=teacher.with_scores(each.recordings, recipe.data))


def _default_shares(learning: Sequence[_Set], recipe: Recipe) -> list[float]:
    """The share to hold out of each set, when the recipe names nothing to validate on."""
    roles = {each.role for each in learning}
    fallback = None
    if recipe.teacher.model:
        fallback = "unlabelled"
    elif recipe.beside:
        fallback = "weak"  # Tags cannot tune a model, but they can tell if the encoder helps.
    best = next((role for role in _BEST_LABELLED if role in roles), fallback)

    def share(each: _Set) -> float:
        if each.role != best:
            return 0.0
        recordings = [decoded.recording for decoded in each.recordings]
        partial = any(recording.checked is not None for recording in recordings)
        marks = sum(len(recording.events or ()) for recording in recordings)
        if partial and marks * recipe.data.held_out < _FEWEST_HELD_OUT_MARKS:
            log.info("%s: its %d marks are too few to hold any out", each.listed.name, marks)
            return 0.0
        return recipe.data.held_out

    return [share(each) for each in learning]


def _hold_out(
    learning: Sequence[_Set], shares: Sequence[float], rate: int, teacher: Teacher | None
) -> tuple[list[_Set], list[_Set]]:
    """What is left to train on, and what is held out."""
    kept = []
    held_out = []
    for each, share in zip(learning, shares, strict=True):
        parts = _split(each, share, rate, teacher)
        kept.append(replace(each, recordings=parts.kept))
        if parts.held_out:
            held_out.append(replace(each, recordings=parts.held_out))
            minutes = sum(decoded.length for decoded in parts.held_out) / rate / 60
            log.info("%s: holding out %.1f minutes to validate on", each.listed.name, minutes)
    return _without_copies(kept, _recordings(held_out)), held_out


def _split(each: _Set, share: float, rate: int, teacher: Teacher | None) -> Split:
    if each.role == "clips":
        return split_clips(each.recordings, share)
    if each.role == "unlabelled" and teacher and share:
        # The teacher's events are the reference for what is held out.
        parts = split([teacher.with_events(decoded) for decoded in each.recordings], share, rate)
        return parts._replace(kept=[decoded.without_labels() for decoded in parts.kept])
    return split(each.recordings, share, rate)


def _without_copies(learning: Sequence[_Set], unseen: Sequence[Decoded]) -> list[_Set]:
    # The start of a recording is no copy of its own held-out end.
    cuts: dict[str, int] = {}
    for decoded in unseen:
        cuts[decoded.digest] = min(decoded.first, cuts.get(decoded.digest, decoded.first))

    def may_be_copy(decoded: Decoded) -> bool:
        return decoded.length > cuts.get(decoded.digest, 0)

    copies = copies_of(unseen, list(filter(may_be_copy, _recordings(learning))))
    if copies:
        names = dict.fromkeys(decoded.recording.name for decoded in copies)
        log.warning(
            "Leaving out of training %d recordings that are also scored on: %s",
            len(names),
            some_of(names),
        )
    left_out = set(map(id, copies))
    return [
        replace(each, recordings=[item for item in each.recordings if id(item) not in left_out])
        for each in learning
    ]


def _by_role(learning: Sequence[_Set], recipe: Recipe) -> dict[Role, list[Decoded]]:
    uses_unlabelled = any(recipe.shares_of("unlabelled"))
    training: dict[Role, list[Decoded]] = defaultdict(list)
    for each in learning:
        for decoded in each.recordings:
            training[each.role].append(decoded)
            if uses_unlabelled and decoded.recording.checked is not None:
                # Its labelled windows stay near the marks, and most of it may lie elsewhere.
                training["unlabelled"].append(decoded.without_labels())
    return dict(training)


def _streams(
    training: dict[Role, list[Decoded]],
    mixer: SceneMixer,
    recipe: Recipe,
    timing: Timing,
    teacher: Teacher | None,
) -> dict[Stream, Source]:
    sources: dict[Stream, list[Source]] = defaultdict(list)
    for number, name in enumerate(STREAMS):
        if name in training:
            seed = (recipe.seed, number)
            sources[name].append(Crops(training[name], timing, recipe.augmentation, seed))
    if mixer.classes and teacher:
        count = max(recipe.teacher.scenes, recipe.cached_examples)
        sources["synthetic"].append(TaughtScenes(mixer, teacher, timing, count, recipe.seed))
    elif mixer.classes:
        sources["synthetic"].append(mixer)
    return {name: InTurn(own) for name, own in sources.items()}


def _model_classes(
    training: dict[Role, list[Decoded]], mixer: SceneMixer, recipe: Recipe, teacher: Teacher | None
) -> tuple[str, ...]:
    labelled = set(mixer.classes)
    for role, recordings in training.items():
        if role != "clips":
            labelled.update(*(decoded.recording.classes for decoded in recordings))
    found = labelled | set(teacher.detector.classes if teacher else ())
    if not found or not training:
        raise LabelError("no labelled sound is left to train on")
    _check_among(recipe.scenes.class_weights, found, "scenes.class_weights")
    if recipe.teacher.classes:
        _check_among(recipe.teacher.classes, found, "`classes=`")
        return tuple(dict.fromkeys(recipe.teacher.classes))
    classes = recipe.data.classes or tuple(sorted(found))
    _check_among(found, classes, "data.classes")
    if len(set(classes)) < len(classes):
        raise RecipeError("data.classes: names a class twice")
    return classes


def _check_among(labels: Collection[str], classes: Collection[str], setting: str) -> None:
    if unknown := set(labels) - set(classes):
        label = min(unknown)
        hint = suggestion(label, classes)
        raise RecipeError(f"{setting}: {label!r} is not one of the model's classes{hint}")


def _fingerprint(sets: Sequence[_Set], teacher: Teacher | None) -> str:
    checksum = hashlib.sha256(teacher.fingerprint.encode() if teacher else b"")
    for each in sets:
        for decoded in each.recordings:
            recording = decoded.recording
            classes = (sorted(recording.classes), sorted(recording.annotated or ()))
            known = (each.role, decoded.digest, recording.events, recording.checked, classes)
            checksum.update(repr(known).encode())
    return checksum.hexdigest()
