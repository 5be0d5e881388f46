"""The outcome of an evaluation."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harken.metrics.psds import Roc

Figures = dict[str, float | None]

HEADLINES = {
    "psds1": "PSDS1",
    "psds2": "PSDS2",
    "event_f1": "Event F1",
    "segment_f1": "Segment F1",
    "intersection_f1": "Intersection F1",
    "mpauc": "mpAUC",
}


@dataclass(frozen=True)
class Evaluation:
    """Each of `figures` is also an attribute, as in `result.psds1`. What cannot be computed is None."""

    figures: Figures
    # The 95 % bootstrap intervals of the headline figures, over recordings.
    intervals: dict[str, tuple[float, float] | None]
    per_class: dict[str, Figures]
    protocol: dict[str, Any]
    notes: tuple[str, ...]
    # For `psds1` and `psds2`: the overall curve, and each class's.
    curves: dict[str, tuple["Roc", dict[str, "Roc"]]] = field(repr=False)

    def __getattr__(self, name: str) -> float | None:
        try:
            return vars(self)["figures"][name]
        except KeyError:
            raise AttributeError(name) from None

    def as_dict(self) -> dict[str, Any]:
        """What `harken evaluate --json` prints."""
        rest = {"intervals": self.intervals, "per_class": self.per_class, "protocol": self.protocol}
        return self.figures | rest | {"notes": list(self.notes)}
