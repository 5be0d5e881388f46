"""The outcome of an evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from harken.errors import import_pandas

if TYPE_CHECKING:
    import pandas

    from harken.metrics.psds import Roc

Figures = dict[str, float | None]

# The figures that tables show, with their titles: for labels with times, and for whole clips.
HEADLINES = {
    "psds1": "PSDS1",
    "psds2": "PSDS2",
    "event_f1": "Event F1",
    "segment_f1": "Segment F1",
    "intersection_f1": "Intersection F1",
    "mpauc": "mpAUC",
}
CLIP_HEADLINES = {
    "clip_accuracy": "Accuracy",
    "clip_f1": "F1",
    "clip_mean_average_precision": "Mean average precision",
}
_IN_REPR = ("event_f1", "psds1", "clip_accuracy")


class Curves(NamedTuple):
    """The curves that one PSDS is the area under."""

    overall: "Roc"
    by_class: dict[str, "Roc"]


class WrongClip(NamedTuple):
    """A clip whose surest detection is not of its class. `found` is None if it has none."""

    filename: str
    expected: str
    found: str | None
    confidence: float | None


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Each of `figures` is also an attribute, as in `result.psds1`.

    What cannot be computed from the input is None.
    """

    figures: Figures
    # The 95 % intervals of the headline figures.
    intervals: dict[str, tuple[float, float] | None]
    per_class: dict[str, Figures]
    protocol: dict[str, Any]
    notes: tuple[str, ...] = ()
    # By the name of the PSDS.
    curves: dict[str, Curves] = field(default_factory=dict)
    # For labels without times: how many clips of each label got each answer, and those that failed.
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)
    wrong_files: tuple[WrongClip, ...] = ()

    def __getattr__(self, name: str) -> float | None:
        try:
            return vars(self)["figures"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __repr__(self) -> str:
        shown = [
            f"{name}={value:.3f}"
            for name in _IN_REPR
            if (value := self.figures.get(name)) is not None
        ]
        return f"<Evaluation {', '.join([f'classes={len(self.per_class)}', *shown])}>"

    def with_clips(self, clips: "Evaluation") -> "Evaluation":
        """The same, with the figures for the recordings of its set that have weak labels."""
        count = clips.protocol["weakly_labelled_clips"]
        note = f"{count} recordings have weak labels, and count only in the figures for clips"
        return replace(
            self,
            figures=clips.figures | self.figures,
            intervals=self.intervals | clips.intervals,
            per_class={
                label: self.per_class.get(label, {}) | clips.per_class.get(label, {})
                for label in self.per_class | clips.per_class
            },
            protocol=self.protocol | clips.protocol,
            notes=(*self.notes, note),
            confusion=clips.confusion,
            wrong_files=clips.wrong_files,
        )

    def to_pandas(self) -> "pandas.DataFrame":
        """A table with a row for each class: `event_label`, and a column for each figure."""
        rows = [{"event_label": label, **figures} for label, figures in self.per_class.items()]
        table = import_pandas().DataFrame(rows)
        # A column of nothing but None would not be numbers.
        return table.astype(dict.fromkeys(table.columns[table.isna().all()], float))

    def as_dict(self) -> dict[str, Any]:
        """What `harken evaluate --json` prints."""
        whole: dict[str, Any] = dict(self.figures)
        whole["intervals"] = self.intervals
        whole["per_class"] = self.per_class
        if self.confusion:
            whole["confusion"] = self.confusion
            whole["wrong_files"] = [clip._asdict() for clip in self.wrong_files]
        whole["protocol"] = self.protocol
        whole["notes"] = list(self.notes)
        return whole


def mean_of_classes(per_class: Mapping[str, Figures], name: str) -> float | None:
    """The mean over the classes that have this figure."""
    values = [figures.get(name) for figures in per_class.values()]
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
