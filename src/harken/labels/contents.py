"""What a label file holds, whatever its format."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import PositiveFloat

from harken.errors import LabelError
from harken.events import Band, Checked, Event
from harken.labels.tables.delimited import Place
from harken.settings import Options

# Stands for the recording in a file that names none, such as Audacity's.
UNNAMED = ""
# The class of an event that was marked and not named.
NAMELESS_CLASS = "event"

Marked = Literal["all", "until-last", "only"]


class LabelOptions(Options):
    """Answers to what a label file can leave open."""

    label_column: str | None = None
    """The column or tier that holds the class, where several could."""

    point_width: PositiveFloat | None = None
    """Seconds to give a label that has no length, half on each side of its time."""

    annotator: str | None = None
    """Whose annotation to take, where a Label Studio task has several."""

    marked: Marked | None = None
    """How much of each recording was checked. The rest counts as unknown, and not as absent."""

    confidences: Literal["soft", "ignore"] | None = None
    """Whether a table's confidences are soft labels, or the scores of checked detections."""


class DetectionOptions(LabelOptions):
    """For a file of detections: confidences are kept, and Label Studio's predictions count."""


class UnknownFormat(LabelError):
    """A file is in no format that harken reads. In a folder, it may be no label file at all."""


class NoSuchColumn(LabelError):
    """No file of a set has the column that `label_column` names."""


@dataclass
class Labels:
    """A recording with an empty entry was checked and holds nothing.

    One without an entry was never annotated.
    """

    events: dict[str, list[Event]] = field(default_factory=dict)
    # Weak labels: the classes heard somewhere in a recording.
    tags: dict[str, set[str]] = field(default_factory=dict)
    # Where each partly labelled recording was checked. The others were checked throughout.
    checked: dict[str, list[Checked]] = field(default_factory=dict)
    repairs: Counter[str] = field(default_factory=Counter)
    # False for a file such as Audacity's, whose one recording is known only by the file's name.
    names_recordings: bool = True
    # The columns, tiers or controls that `label_column` could name.
    columns: list[str] = field(default_factory=list)
    # What the events' confidences can be, going by the format alone.
    confidences: Literal["scores", "soft on a grid", "either"] = "scores"

    @property
    def names(self) -> list[str]:
        return [*self.events, *self.tags]

    def add(
        self,
        place: Place,
        name: str,
        label: str,
        span: tuple[float, float],
        options: LabelOptions,
        confidence: float = 1.0,
        band: Band | None = None,
    ) -> None:
        """Check an event, and add it to a recording."""
        onset, offset = span
        if not label:
            label = NAMELESS_CLASS
            self.repairs[f"events without a label, put in the class {label!r}"] += 1
        if onset == offset >= 0:
            if options.point_width is None:
                raise place.error(
                    f"{_describe(label, name)} has no length; "
                    "give such points a width with `point_width=SECONDS`"
                )
            onset = max(0.0, onset - options.point_width / 2)
            offset += options.point_width / 2
            self.repairs["points given a width"] += 1
        if not 0 <= confidence <= 1:
            raise place.error(
                f"the confidence {confidence} of {_describe(label, name)} is not between 0 and 1"
            )
        try:
            event = Event(label, onset, offset, confidence, band)
        except ValueError as cause:
            raise place.error(f"{_describe(label, name)}: {cause}") from cause
        self.events.setdefault(name, []).append(event)

    def rename_classes(self, new_names: Mapping[str, str]) -> None:
        def new(label: str) -> str:
            return new_names.get(label, label)

        for name, events in self.events.items():
            self.events[name] = [replace(event, label=new(event.label)) for event in events]
        for name, tags in self.tags.items():
            self.tags[name] = set(map(new, tags))
        for name, spans in self.checked.items():
            self.checked[name] = [
                replace(span, label=span.label and new(span.label)) for span in spans
            ]

    def limit_to_marks(self, marked: Marked | None) -> None:
        """Note how far each recording was checked, unless its labels say so themselves."""
        if marked in (None, "all"):
            return
        for name, events in self.events.items():
            spans = _until_last(events) if marked == "until-last" else []
            self.checked.setdefault(name, spans)


def _until_last(events: list[Event]) -> list[Checked]:
    """Each class from the start to its own last mark.

    Somebody who marks five sounds of each class stops early for a common class, and goes on for a
    rare one. One span for all classes would call the rest of the common class absent.
    """
    ends: dict[str, float] = {}
    for event in events:
        ends[event.label] = max(event.offset, ends.get(event.label, 0))
    return [Checked(0, end, label) for label, end in ends.items()]


def _describe(label: str, name: str) -> str:
    return f"{label!r} in {name!r}" if name else repr(label)
