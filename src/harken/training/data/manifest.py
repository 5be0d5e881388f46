"""Listing a recipe's recordings before any audio is read, so that a wrong path shows at once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Literal

from harken.audio import recording_id
from harken.errors import LabelError, RecipeError, UsageError, suggestion
from harken.labels.classes import match_classes
from harken.labels.contents import NoSuchColumn
from harken.labels.sets import Recording, read_clips, read_set, read_unlabelled
from harken.training.recipe.data import Data, Figure, SetSettings, Stream
from harken.training.recipe.settings import Recipe

Role = Stream | Literal["clips", "validation", "test"]
SCORED_ROLES: tuple[Role, ...] = ("validation", "test")


@dataclass(frozen=True)
class Listed:
    """Recordings from one set that play one role."""

    name: str
    role: Role
    recordings: list[Recording]
    held_out: float = 0.0
    select_by: Figure | None = None
    # Classes that it has only because its own also count as them.
    borrowed: frozenset[str] = frozenset()


def recordings_of(sets: Iterable[Listed]) -> list[Recording]:
    return [recording for each in sets for recording in each.recordings]


def list_sets(recipe: Recipe, teacher_classes: Sequence[str] = ()) -> list[Listed]:
    data = recipe.data
    if not (data.labelled or data.synthetic or data.clips):
        if not recipe.teacher.model:
            raise UsageError(
                "nothing to learn from; pass `labelled=SET`, `clips=DIR` or `teacher=MODEL`"
            )
        if not data.unlabelled:
            raise UsageError("a teacher needs audio to teach with; pass `unlabelled=DIR`")

    sets = []
    for folder in data.clips:
        sets.append(Listed(str(data.root / folder), "clips", read_clips(data.root / folder)))
    groups: dict[Role, tuple[SetSettings, ...]] = {
        "strong": data.labelled,
        "synthetic": data.synthetic,
        "unlabelled": data.unlabelled,
        "validation": data.validation,
        "test": data.test,
    }
    soft_apart = any(stage.batch.get("soft") for stage in recipe.stages)
    for whole in _read_all(groups, data):
        if whole.role in SCORED_ROLES:
            sets.append(_scored(whole))
        else:
            sets += _by_kind_of_labels(whole, soft_apart)
    return list(_spelt_alike(sets, [*(data.classes or ()), *teacher_classes]))


def _read_all(groups: dict[Role, tuple[SetSettings, ...]], data: Data) -> list[Listed]:
    """`label_column` is for the sets that have such a column, and one of them must."""
    wanted = [(role, settings) for role, group in groups.items() for settings in group]
    sets: dict[int, Listed] = {}
    missing_column = None
    for index, (role, settings) in enumerate(wanted):
        try:
            sets[index] = _read(settings, role, data)
        except NoSuchColumn as cause:
            missing_column = missing_column or cause
    if missing_column and all(listed.role == "unlabelled" for listed in sets.values()):
        raise missing_column
    without_column = data.model_copy(update={"label_column": None})
    return [
        sets.get(index) or _read(settings, role, without_column)
        for index, (role, settings) in enumerate(wanted)
    ]


def _scored(whole: Listed) -> Listed:
    timed = [recording for recording in whole.recordings if recording.events is not None]
    if not any(recording.events for recording in timed):
        raise LabelError(f"{whole.name}: a {whole.role} set needs events with onsets and offsets")
    return replace(whole, recordings=timed)


def _by_kind_of_labels(whole: Listed, soft_apart: bool) -> list[Listed]:
    timed = []
    tagged = []
    bare = []
    for recording in whole.recordings:
        if recording.tags is not None:
            tagged.append(recording)
        elif recording.events is None or (recording.checked == () and not recording.events):
            bare.append(replace(recording, events=None, checked=None))
        else:
            timed.append(recording)
    soft = any(event.confidence < 1 for recording in timed for event in recording.events or ())
    parts = [
        replace(whole, role="soft" if soft and soft_apart else whole.role, recordings=timed),
        replace(whole, role="weak", recordings=tagged),
        replace(whole, role="unlabelled", recordings=bare, held_out=0.0),
    ]
    return [part for part in parts if part.recordings]


def _spelt_alike(sets: Iterable[Listed], classes: Sequence[str]) -> Iterator[Listed]:
    """A class that differs only in letter case from an earlier one gets that one's name."""
    known = list(classes)
    for listed in sets:
        labels = {label for recording in listed.recordings for label in recording.classes}
        matches = match_classes(sorted(labels), known)
        known += sorted(labels - matches.keys())
        recordings = [recording.renamed(matches) for recording in listed.recordings]
        yield replace(listed, recordings=recordings)


def _read(settings: SetSettings, role: Role, data: Data) -> Listed:
    start = _starting_folder(settings, data.root)
    audio = settings.audio and start / settings.audio
    labels = settings.labels and start / settings.labels
    if role == "unlabelled":
        place = audio or labels
        assert place is not None
        recordings = read_unlabelled(place)
    else:
        place = labels or audio
        assert place is not None
        recordings = read_set(place, audio if labels else None, data)

    recordings = [recording for recording in recordings if _is_wanted(recording, settings)]
    if not recordings:
        raise RecipeError(f"{place}: `only` and `without` leave none of its recordings")
    own_classes = {label for recording in recordings for label in recording.classes}
    recordings = [_with_mapped_classes(recording, settings.also) for recording in recordings]
    annotated = _annotated(recordings, settings, place)
    return Listed(
        name=str(place),
        role=role,
        recordings=[replace(recording, annotated=annotated) for recording in recordings],
        held_out=settings.held_out,
        select_by=settings.select_by,
        borrowed=frozenset(settings.also.values()) - own_classes,
    )


def _starting_folder(settings: SetSettings, root: Path) -> Path:
    folders = [root / folder for folder in settings.within] or [root]
    wanted = settings.labels or settings.audio or Path()
    return next((folder for folder in folders if (folder / wanted).exists()), folders[0])


def _is_wanted(recording: Recording, settings: SetSettings) -> bool:
    name = recording_id(PurePosixPath(recording.name).name)
    return name not in settings.without and (settings.only is None or name in settings.only)


def _annotated(
    recordings: Sequence[Recording], settings: SetSettings, place: Path
) -> frozenset[str] | None:
    """The classes that were looked for in a set. One that holds none was checked for all."""
    occurring = {label for recording in recordings for label in recording.classes}
    if settings.classes is None:
        # A reviewed set may have nothing but rejections of a class.
        for recording in recordings:
            occurring |= {span.label for span in recording.checked or () if span.label}
        return frozenset(occurring) or None
    if undeclared := occurring - set(settings.classes):
        label = min(undeclared)
        hint = suggestion(label, settings.classes)
        raise LabelError(f"{place}: has the class {label!r}, which is not declared for it{hint}")
    return frozenset(settings.classes) or None


def _with_mapped_classes(recording: Recording, also: dict[str, str]) -> Recording:
    if recording.events:
        mapped = [event for event in recording.events if event.label in also]
        copies = [replace(event, label=also[event.label]) for event in mapped]
        recording = replace(recording, events=(*recording.events, *copies))
    if recording.tags:
        tags = {also[label] for label in recording.tags if label in also}
        recording = replace(recording, tags=recording.tags | tags)
    return recording
