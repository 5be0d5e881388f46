"""Which column of a table, or tier of a file, holds the class."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from harken.errors import LabelError, suggestion
from harken.labels.contents import LabelOptions, NoSuchColumn
from harken.labels.tables.columns import Column, title_key
from harken.labels.tables.delimited import Table

# Numbers, dates, clock times and lists of numbers.
_FIGURES = re.compile(r"[-+\d.,;:/ ]*\d[-+\d.,;:/ eE%]*|-?inf(inity)?|nan?", re.IGNORECASE)
# As `label_column`, this takes every tier of a file.
ALL_TIERS = "all"


def find_label_column(
    table: Table, others: Sequence[Column], options: LabelOptions
) -> Column | None:
    """The column that the user named, or else the only one of `others` that could hold classes."""
    named = table.titled(options.label_column) if options.label_column else None
    if named:
        return named
    if len(others) == 1 and others[0].role:
        return others[0]
    filled = [column for column in others if table.values(column)]
    # Classes may be numbered, but text is likelier, and fractions are measurements.
    candidates = [column for column in filled if column.role or not holds_figures(table, column)]
    if not candidates:
        candidates = [column for column in filled if all(map(str.isdigit, table.values(column)))]
    if len(candidates) > 1:
        raise undecided(table, candidates, options)
    return candidates[0] if candidates else None


def last_resort(table: Table) -> Column | None:
    """A column that is a remark beside a class, but may well be the class where none other is."""
    for column in table.with_role("remark"):
        is_vague = column.key in ("id", "description")
        if is_vague and table.values(column) and not holds_figures(table, column):
            return column
    return None


def holds_figures(table: Table, column: Column) -> bool:
    values = table.values(column)
    return bool(values) and all(map(_FIGURES.fullmatch, values))


def undecided(table: Table, candidates: Sequence[Column], options: LabelOptions) -> LabelError:
    if options.label_column:
        return no_such_column(table.path, options, [column.title for column in table.columns])
    titles = ", ".join(column.title for column in candidates[:10])
    return table.error(
        f"has no event_label column; say which of {titles} holds the class with `label_column=NAME`"
    )


def choose_tiers(path: Path, tiers: dict[str, set[str]], options: LabelOptions) -> list[str]:
    """Which tiers to read, given the different texts on each."""
    named = [tier for tier in tiers if is_named(tier, options)]
    if named:
        return named
    filled = [tier for tier, texts in tiers.items() if texts]
    # Sounds that overlap are often given a tier for each class.
    classes = {text for texts in tiers.values() for text in texts}
    one_class_each = all(len(texts) < 2 for texts in tiers.values()) and len(classes) == len(filled)
    if len(filled) < 2 or one_class_each or is_named(ALL_TIERS, options):
        return filled
    if options.label_column:
        raise no_such_column(path, options, filled)
    raise LabelError(
        f"{path}: has the tiers {', '.join(filled)}; say which holds the classes with "
        f"`label_column=NAME`, or take them all with `label_column={ALL_TIERS}`"
    )


def is_named(title: str, options: LabelOptions) -> bool:
    return options.label_column is not None and title_key(title) == title_key(options.label_column)


def no_such_column(path: Path, options: LabelOptions, titles: Collection[str]) -> NoSuchColumn:
    wanted = options.label_column or ""
    titles = list(filter(None, titles))
    hint = suggestion(wanted, titles) or (f"; it has {', '.join(titles[:20])}" if titles else "")
    return NoSuchColumn(f"{path}: has no column {wanted!r} for `label_column=`{hint}")
