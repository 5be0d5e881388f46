"""How a model's scores are cleaned and cut into events."""

from collections.abc import Collection
from typing import Any, Literal, get_args

from pydantic import Field, PositiveFloat

from harken.settings import Fraction, Settings

Method = Literal["none", "median", "maximum", "boxes", "hysteresis", "edges"]
METHODS: tuple[Method, ...] = get_args(Method)
LONGEST_FILTER = 60.0


class Calibration(Settings):
    """A logistic regression from an event's scores to the chance that it is right."""

    bias: float = 0.0
    """The constant term, in log odds."""
    peak: float = 1.0
    """The weight of the logit of the event's highest score."""
    mean: float = 0.0
    """The weight of the logit of the mean of its scores above `low`."""
    duration: float = 0.0
    """The weight of the natural logarithm of its seconds above `low`."""


class Rule(Settings):
    """One class's post-processing."""

    method: Method = "median"
    """A median or maximum filter, bounding boxes, two thresholds (`hysteresis`), paired onsets and
    offsets (`edges`), or `none`."""
    length: float = Field(default=0.32, gt=0, le=LONGEST_FILTER)
    """The filter's length in seconds. `hysteresis` starts with a median filter of this length."""
    threshold: Fraction = 0.5
    """The score, from 0 to 1, that a frame must exceed. With `boxes`, `hysteresis` and `edges`, it
    is the confidence that a whole event must exceed."""
    merge_difference: PositiveFloat | None = None
    """For `boxes`: a gap is closed only if the score dips there by less than this."""
    merge_ratio: PositiveFloat | None = None
    """For `boxes`: a gap is closed only if the score dips there by less than this factor. It is 2
    if neither limit is given."""
    longest: float = Field(default=60.0, gt=0, le=3600)
    """The most seconds that a stream waits for an event to end. A longer event gets its confidence
    from this much of its start."""
    low: Fraction = 0.2
    """For `hysteresis`: an event runs while the score, from 0 to 1, is above this."""
    gap: float = Field(default=0.0, ge=0, le=LONGEST_FILTER)
    """For `hysteresis`: gaps of up to this many seconds are closed."""
    calibration: Calibration | None = None
    """For `hysteresis`: how an event's confidence follows from its scores. Left out, it is their
    peak."""
    margin: float = Field(default=2.0, gt=0, le=LONGEST_FILTER)
    """For `edges`: a sound of up to this many seconds is judged whole. A stream's rows come up to
    three times as late."""


class Postprocessing(Settings):
    """The rules of all of a model's classes."""

    weak_mask: bool = False
    """Multiply frame scores by their window's clip score, which damps classes that are never
    confident there."""
    default: Rule = Rule()
    """The rule of each class that has none of its own."""
    classes: dict[str, Rule] = Field(default_factory=dict)
    """Rules by class name."""

    def rule(self, label: str) -> Rule:
        return self.classes.get(label, self.default)

    def for_classes(self, labels: Collection[str]) -> "Postprocessing":
        """The same without the rules of other classes."""
        kept = {label: rule for label, rule in self.classes.items() if label in labels}
        return self.model_copy(update={"classes": kept})

    def overridden(
        self, method: Method | None = None, threshold: float | None = None
    ) -> "Postprocessing":
        """The same with one method or threshold for every class. `none` drops the mask too."""
        changes: dict[str, Any] = {}
        if method is not None:
            changes["method"] = method
        if threshold is not None:
            changes["threshold"] = threshold
        # Validating one rule checks the changes for all.
        default = Rule.model_validate(self.default.model_dump() | changes)
        classes = {label: rule.model_copy(update=changes) for label, rule in self.classes.items()}
        weak_mask = self.weak_mask and method != "none"
        return Postprocessing(weak_mask=weak_mask, default=default, classes=classes)
