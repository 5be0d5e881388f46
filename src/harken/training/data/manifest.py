"""Listing a recipe's recordings, before any audio is read, so that a wrong path shows at once."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal

from harken.audio import recording_id
from harken.errors import LabelError, RecipeError, UsageError, suggestion
from harken.labels.sets import Recording, read_clips, read_set, read_unlabelled
from harken.training.recipe.settings import Data, Figure, Recipe, Source, Stream

Role = Stream | Literal["clips", "validation", "test"]


@dataclass(frozen=True)
class Listed:
    """Recordings from one set that play one role."""

    name: str
    role: Role
    recordings: list[Recording]
    held_out: float = 0.0
    select_by: Figure | None = None


def list_sets(recipe: Recipe) -> list[Listed]:
    data = recipe.data
    if not (data.labelled or data.synthetic or data.clips):
        raise UsageError("there are no labels to learn from; pass --labelled or --clips")
    soft_apart = any(stage.batch.get("soft") for stage in recipe.stages)
    sets = [
        Listed(str(data.root / folder), "clips", read_clips(data.root / folder))
        for folder in data.clips
    ]
    groups: dict[Role, tuple[Source, ...]] = {
        "strong": data.labelled,
        "synthetic": data.synthetic,
        "unlabelled": data.unlabelled,
        "validation": data.validation,
        "test": data.test,
    }
    for group, source in (
        (group, source) for group, sources in groups.items() for source in sources
    ):
        name, recordings = _read(source, data, labelled=group != "unlabelled")
        timed = [each for each in recordings if each.events is not None]
        tagged = [each for each in recordings if each.tags is not None]
        by_role: dict[Role, list[Recording]] = {group: timed}
        if group in ("validation", "test"):
            if not any(each.events for each in timed):
                raise LabelError(f"{name}: a {group} set needs events with onsets and offsets")
        else:
            if soft_apart and any(
                event.confidence < 1 for each in timed for event in each.events or ()
            ):
                by_role = {"soft": timed}
            by_role |= {
                "weak": tagged,
                "unlabelled": [
                    each for each in recordings if each.events is None and each.tags is None
                ],
            }
        sets += [
            Listed(
                name, role, found, 0 if role == "unlabelled" else source.held_out, source.select_by
            )
            for role, found in by_role.items()
            if found
        ]
    return sets


def _read(source: Source, data: Data, labelled: bool) -> tuple[str, list[Recording]]:
    audio, labels = (path and data.root / path for path in (source.audio, source.labels))
    place = (labels or audio) if labelled else (audio or labels)
    assert place is not None
    recordings = (
        read_set(place, audio if labels else None, data) if labelled else read_unlabelled(place)
    )

    def wanted(recording: Recording) -> bool:
        name = recording_id(PurePosixPath(recording.name).name)
        return name not in source.without and (source.only is None or name in source.only)

    recordings = [
        _with_mapped_classes(recording, source.also)
        for recording in recordings
        if wanted(recording)
    ]
    if not recordings:
        raise RecipeError(f"{place}: `only` and `without` leave none of its recordings")
    occurring = {label for recording in recordings for label in recording.classes}
    if source.classes is not None and (undeclared := occurring - set(source.classes)):
        label = min(undeclared)
        raise LabelError(
            f"{place}: has the class {label!r}, which is not declared for it{suggestion(label, source.classes)}"
        )
    # A set in which nothing was found was checked for everything.
    annotated = frozenset(source.classes or occurring) or None
    return str(place), [replace(recording, annotated=annotated) for recording in recordings]


def _with_mapped_classes(recording: Recording, also: dict[str, str]) -> Recording:
    events, tags = recording.events, recording.tags
    if also and events:
        events += tuple(
            replace(event, label=also[event.label]) for event in events if event.label in also
        )
    if also and tags:
        tags |= {also[label] for label in tags if label in also}
    return replace(recording, events=events, tags=tags)
