"""What a label file holds, whatever its format."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import PositiveFloat

from harken.events import Band, Checked, Event
from harken.labels.delimited import Row
from harken.settings import Options

# Stands for the recording in a file that names none, such as Audacity's.
UNNAMED = ""
# The class of an event that was marked and not named.
NAMELESS_CLASS = "event"

Marked = Literal["all", "until-last", "only"]


class LabelOptions(Options):
    """Answers to what a label file can leave open."""

    label_column: str | None = None
    """The column that holds the class, where several could."""

    point_width: PositiveFloat | None = None
    """Seconds to give a label that has no length, half on each side of its time."""

    annotator: str | None = None
    """Whose annotation to take, where a Label Studio task has several."""

    marked: Marked | None = None
    """How much of each recording was checked: all of it, up to the last mark of each class, or
    only the marks. The rest is unknown, and not absent."""

    confidences: Literal["soft", "ignore"] | None = None
    """Whether a table's confidences are soft labels, or the scores of detections that were kept."""


class DetectionOptions(LabelOptions):
    """For a file of detections, where Label Studio's predictions count before its annotations."""


@dataclass(frozen=True)
class Labels:
    """A recording with an empty entry was checked and holds nothing. One without an entry was never annotated."""

    events: dict[str, list[Event]] = field(default_factory=dict)
    # Weak labels: the classes heard somewhere in a recording.
    tags: dict[str, set[str]] = field(default_factory=dict)
    # Where each partly labelled recording was checked. The others were checked throughout.
    checked: dict[str, list[Checked]] = field(default_factory=dict)
    repairs: Counter[str] = field(default_factory=Counter)
    # False for a file such as Audacity's, whose one recording is known only by the file's name.
    names_recordings: bool = True

    @property
    def names(self) -> list[str]:
        return [*self.events, *self.tags]

    def add(
        self,
        row: Row,
        name: str,
        label: str,
        span: tuple[float, float],
        options: LabelOptions,
        confidence: float = 1,
    ) -> None:
        """Check an event, and add it to a recording."""
        onset, offset = span
        if not label:
            label = NAMELESS_CLASS
            self.repairs[f"events without a label, put in the class {label!r}"] += 1
        where = f"{label!r} in {name!r}" if name else repr(label)
        if onset == offset >= 0:
            if options.point_width is None:
                raise row.error(
                    f"{where} has no length; give such points a width with --point-width SECONDS"
                )
            onset, offset = (
                max(0, onset - options.point_width / 2),
                offset + options.point_width / 2,
            )
            self.repairs["points given a width"] += 1
        if not 0 <= confidence <= 1:
            raise row.error(f"the confidence {confidence} of {where} is not between 0 and 1")
        try:
            self.events.setdefault(name, []).append(Event(label, onset, offset, confidence))
        except ValueError as cause:
            raise row.error(f"{where}: {cause}") from cause

    def add_band(self, name: str, low: float, high: float) -> None:
        if 0 <= low < high and self.events.get(name):
            self.events[name][-1] = replace(self.events[name][-1], band=Band(low, high))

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
