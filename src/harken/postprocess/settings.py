"""How a model's scores are cleaned and cut into events."""

from collections.abc import Collection
from typing import Literal, get_args

from pydantic import Field, PositiveFloat

from harken.settings import Fraction, Settings

Method = Literal["none", "median", "maximum", "boxes"]
METHODS: tuple[Method, ...] = get_args(Method)
LONGEST_FILTER = 60.0


class Rule(Settings):
    """One class's post-processing."""

    method: Method = "median"
    # The filter's length in seconds.
    length: float = Field(default=0.32, gt=0, le=LONGEST_FILTER)
    threshold: Fraction = 0.5
    # For boxes. A gap is closed if the scores dip there by less than this difference and this ratio, unless the box
    # would then last longer than `longest` seconds. With neither limit given, the ratio is 2.
    merge_difference: PositiveFloat | None = None
    merge_ratio: PositiveFloat | None = None
    longest: float = Field(default=60.0, gt=0, le=3600)


class Postprocessing(Settings):
    # Multiply frame scores by their window's clip score, which damps classes that are never confident there.
    weak_mask: bool = False
    default: Rule = Rule()
    classes: dict[str, Rule] = Field(default_factory=dict)

    def rule(self, label: str) -> Rule:
        return self.classes.get(label, self.default)

    def for_classes(self, labels: Collection[str]) -> "Postprocessing":
        return self.model_copy(
            update={
                "classes": {label: rule for label, rule in self.classes.items() if label in labels}
            }
        )

    def overridden(
        self, method: Method | None = None, threshold: float | None = None
    ) -> "Postprocessing":
        """The same with one method or one threshold for every class. The method `none` drops the mask too."""
        changes = {
            key: value
            for key, value in [("method", method), ("threshold", threshold)]
            if value is not None
        }
        return Postprocessing(
            weak_mask=self.weak_mask and method != "none",
            default=Rule.model_validate(self.default.model_dump() | changes),
            classes={
                label: rule.model_copy(update=changes) for label, rule in self.classes.items()
            },
        )
