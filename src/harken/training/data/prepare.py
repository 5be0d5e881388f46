"""From listed recordings to streams of examples, with the validation audio kept apart from them."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harken.errors import LabelError, RecipeError, some_of, suggestion
from harken.model.timing import Timing
from harken.training.data.audio_cache import Decoded, decode_all
from harken.training.data.batches import InTurn
from harken.training.data.crops import Crops, Source
from harken.training.data.hold_out import split, split_clips
from harken.training.data.leaks import shared_with
from harken.training.data.manifest import Listed, Role
from harken.training.data.scenes import BACKGROUND, SceneMixer
from harken.training.recipe.settings import STREAMS, Recipe, Stream
from harken.training.validation import Validation, mixed_validation

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sets:
    classes: tuple[str, ...]
    training: dict[Role, list[Decoded]]
    streams: dict[Stream, Source]
    validation: list[Validation]
    test: list[Validation]
    # Changes whenever the audio or the labels do.
    fingerprint: str


def prepare_sets(listed: Sequence[Listed], recipe: Recipe, timing: Timing, cache: Path) -> Sets:
    fingerprint, rate = hashlib.sha256(), timing.sample_rate
    learning: list[tuple[Listed, list[Decoded]]] = []
    scored: dict[Role, list[tuple[Listed, list[Decoded]]]] = {"validation": [], "test": []}
    for each in listed:
        decoded = decode_all(each.recordings, rate, cache)
        if not decoded:
            raise LabelError(f"{each.name}: none of its recordings could be decoded")
        for item in decoded:
            known = (
                item.recording.events,
                sorted(item.recording.classes),
                sorted(item.recording.annotated or ()),
            )
            fingerprint.update(repr((each.role, item.digest, known)).encode())
        scored.get(each.role, learning).append((each, decoded))

    unseen = [item for sets in scored.values() for _, decoded in sets for item in decoded]
    learning = _hold_out(_without(unseen, learning), scored["validation"], recipe, rate)
    training: dict[Role, list[Decoded]] = {}
    for each, decoded in learning:
        if decoded:
            training.setdefault(each.role, []).extend(decoded)

    sources: dict[Stream, list[Source]] = {
        name: [Crops(training[name], timing, recipe.augmentation, (recipe.seed, number))]
        for number, name in enumerate(STREAMS)
        if name in training
    }
    found = {
        label
        for role in training
        if role != "clips"
        for item in training[role]
        for label in item.recording.classes
    }
    if (mixer := SceneMixer(training.get("clips", ()), timing, recipe.scenes)).classes:
        sources.setdefault("synthetic", []).append(mixer)
        found |= set(mixer.classes)
    classes = _model_classes(found, recipe)

    def validation(each: Listed, decoded: list[Decoded]) -> Validation:
        if each.role == "clips":
            backgrounds = [
                item for item in training["clips"] if BACKGROUND in item.recording.classes
            ]
            decoded = mixed_validation(
                SceneMixer(decoded + backgrounds, timing, recipe.scenes), cache
            )
        return Validation.of(each.name, decoded, classes, timing, each.select_by)

    return Sets(
        classes,
        training,
        {name: InTurn(listed) for name, listed in sources.items()},
        [validation(*pair) for pair in scored["validation"]],
        [validation(*pair) for pair in scored["test"]],
        fingerprint.hexdigest(),
    )


_Pairs = list[tuple[Listed, list[Decoded]]]


def _hold_out(learning: _Pairs, validation: _Pairs, recipe: Recipe, rate: int) -> _Pairs:
    """Move audio from training to `validation`: what the sets ask for, or else some of the best labelled."""
    shares = [each.held_out for each, _ in learning]
    if not validation and not any(shares):
        roles = {each.role for each, _ in learning}
        best = next(
            (role for role in ("strong", "soft", "synthetic", "clips") if role in roles), None
        )
        shares = [recipe.data.held_out * (each.role == best) for each, _ in learning]
    kept, heads, unseen = [], [], []
    for (each, decoded), share in zip(learning, shares, strict=True):
        rest, held = (
            split_clips(decoded, share) if each.role == "clips" else split(decoded, share, rate)
        )
        if held:
            validation.append((each, held))
            log.info(
                "%s: holding out %.1f minutes to validate on",
                each.name,
                sum(item.length for item in held) / rate / 60,
            )
        # The start of a recording is no copy of its own end.
        cut = {item.file for item in held if item.first}
        heads.append([item for item in rest if item.file in cut])
        kept.append((each, [item for item in rest if item.file not in cut]))
        unseen += held
    return [
        (each, decoded + starts)
        for (each, decoded), starts in zip(_without(unseen, kept), heads, strict=True)
    ]


def _without(unseen: Sequence[Decoded], learning: _Pairs) -> _Pairs:
    copies = shared_with(unseen, [item for _, decoded in learning for item in decoded])
    shared = {item.file: item.recording.name for item in copies}
    if shared:
        log.warning(
            "Leaving out of training %d recordings that are also scored on: %s",
            len(shared),
            some_of(shared.values()),
        )
    return [
        (each, [item for item in decoded if item.file not in shared]) for each, decoded in learning
    ]


def _model_classes(found: set[str], recipe: Recipe) -> tuple[str, ...]:
    if not found:
        raise LabelError("no labelled sound is left to train on")
    classes = recipe.data.classes or tuple(sorted(found))
    for setting, labels in (
        ("data.classes", found),
        ("scenes.class_weights", recipe.scenes.class_weights),
    ):
        if unknown := sorted(set(labels) - set(classes)):
            raise RecipeError(
                f"{setting}: {unknown[0]!r} is not one of the model's classes{suggestion(unknown[0], classes)}"
            )
    if len(set(classes)) < len(classes):
        raise RecipeError("data.classes: names a class twice")
    return classes
