"""The `[teacher]` table of a recipe."""

from pydantic import PositiveInt

from harken.settings import Fraction, Settings


class TeacherSettings(Settings):
    """A finished model whose scores the new one learns. This is called distilling."""

    model: str | None = None
    """A model's name or folder. Left out, nothing is distilled."""

    classes: tuple[str, ...] | None = None
    """The classes to learn. Left out, all of the teacher's and all that are labelled."""

    weight: Fraction = 0.5
    """The teacher's share of a frame's target where there is a label too."""

    scenes: PositiveInt = 4000
    """The number of scenes mixed from clips. Each is scored once, and comes back in each pass."""

    keep_rules: bool = True
    """Whether the teacher's post-processing rules take the place of the recipe's default rule."""
