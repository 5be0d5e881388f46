"""Progress bars, on standard error."""

import functools
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

Item = TypeVar("Item")


@functools.cache
def _console(forced: bool) -> "Console":
    from rich.console import Console

    # One for all bars, so that a bar inside another shows beneath it.
    return Console(stderr=True, force_terminal=forced or None, force_jupyter=False)


def progress_bar(
    shown: bool = True, counted: str = "{task.completed:.0f}/{task.total:.0f}", forced: bool = False
) -> "Progress":
    """A bar that leaves nothing behind. It shows only on a terminal, unless it is `forced`."""
    from rich import progress
    from rich.table import Column

    return progress.Progress(
        progress.TextColumn(
            "{task.description}", markup=False, table_column=Column(overflow="fold")
        ),
        progress.BarColumn(20),
        progress.TextColumn(counted),
        progress.TimeRemainingColumn(),
        console=_console(forced),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not (shown and (forced or sys.stderr.isatty())),
    )


def tracked(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """The items, under a progress bar if there are several and someone is watching."""
    if total < 2 or not sys.stderr.isatty():
        yield from items
        return
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)
