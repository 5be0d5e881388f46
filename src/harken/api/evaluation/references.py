"""Reading a reference, and spelling its recordings and classes as the other side does."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from harken.errors import LabelError, some_of, suggestion
from harken.events import Checked, Event
from harken.labels.classes import match_classes
from harken.labels.contents import LabelOptions, Labels
from harken.labels.naming import locate_audio, match_names
from harken.labels.reading import read_labels
from harken.labels.sets import Recording, labelled_recording, read_set

Value = TypeVar("Value")
EventsByName = Mapping[str, Sequence[Event]]

# The path of a recording whose audio is not at hand. Scores and events are judged without it.
NO_AUDIO = Path()


def read_with_audio(source: Path, audio: Path | None, options: LabelOptions) -> list[Recording]:
    """The labelled recordings whose audio is found."""
    recordings = read_set(source, audio, options)
    return [each for each in recordings if each.events is not None or each.tags is not None]


def read_timed(source: Path, audio: Path | None, options: LabelOptions) -> list[Recording]:
    """The same, if their labels have times."""
    recordings = [each for each in read_set(source, audio, options) if each.events is not None]
    if not recordings:
        raise LabelError(f"{source}: has weak labels, and tuning needs onsets and offsets")
    return recordings


def read_all(
    source: Path, audio: Path | None, options: LabelOptions, find_audio: bool
) -> list[Recording]:
    """Every labelled recording, with or without its audio."""
    labels = read_labels(source, options)
    if not labels.names:
        raise LabelError(f"{source}: holds no labels")
    paths = locate_audio(labels.names, source, audio) if find_audio else {}
    return [labelled_recording(labels, name, paths.get(name, NO_AUDIO)) for name in labels.names]


def from_events(reference: EventsByName, options: LabelOptions) -> list[Recording]:
    labels = Labels({name: list(events) for name, events in reference.items()})
    labels.limit_to_marks(options.marked)
    return [labelled_recording(labels, name, NO_AUDIO) for name in labels.names]


def events_of(recordings: Iterable[Recording], classes: Collection[str] = ()) -> EventsByName:
    """Each recording's events: all of them, or those of some classes."""
    return {
        each.name: [event for event in each.events or () if not classes or event.label in classes]
        for each in recordings
    }


def checked_of(recordings: Iterable[Recording]) -> dict[str, tuple[Checked, ...] | None]:
    return {each.name: each.checked for each in recordings}


def classes_of(recordings: Iterable[Recording]) -> list[str]:
    """The classes that occur."""
    return sorted({label for recording in recordings for label in recording.classes})


def respelt(recordings: Sequence[Recording], classes: Collection[str]) -> list[Recording]:
    """The recordings, with each class in the letter case that it has among `classes`."""
    mentioned = set(classes_of(recordings))
    for recording in recordings:
        mentioned |= recording.annotated or set()
        mentioned |= {span.label for span in recording.checked or () if span.label}
    spellings = match_classes(mentioned, classes)
    changed = {label: spelling for label, spelling in spellings.items() if label != spelling}
    return [each.renamed(changed) for each in recordings] if changed else list(recordings)


def known_classes(names: Sequence[str], known: Collection[str], lacking: str) -> list[str]:
    """The classes that these names mean. `lacking` leads the error for one that means none."""
    spellings = match_classes(names, known)
    for name in names:
        if name not in spellings:
            raise LabelError(
                f"{lacking} {name!r}{suggestion(name, known) or '.'} "
                "To use only some classes, name them with `classes=`"
            )
    return list(dict.fromkeys(spellings.values()))


def by_reference_name(
    output: Mapping[str, Value], recordings: Sequence[Recording]
) -> dict[str, Value]:
    """A system's output for each recording, under the name that the reference has for it."""
    names = match_names(output, [recording.name for recording in recordings])
    strangers = [name for name in output if name not in names]
    # Partial labels leave whole recordings unknown, as they do stretches of one.
    is_partial = any(recording.checked is not None for recording in recordings)
    if strangers and not (is_partial and names):
        raise LabelError(
            f"the reference does not list {some_of(strangers)}; "
            "a recording without events needs a row with its name"
        )
    return {names[name]: output[name] for name in names}
