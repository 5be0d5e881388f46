"""The report as a picture: a bar chart for each class, with what was not recorded in grey."""

import math
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from harken.events import Floats, Integers
from harken.reporting.activity.catalogue import Catalogue
from harken.reporting.activity.periods import EPOCH, MILLISECONDS, Tally
from harken.reporting.palette import class_colour

_MOST_CLASSES = 12
# With more, a bar would be thinner than two pixels.
_MOST_BARS = 600
_MOST_FILE_NAMES = 40
_LONGEST_NAME = 40
_NOT_RECORDED = "#dfe3ea"


@dataclass(frozen=True, eq=False)
class _Bars:
    periods_per_bar: int
    # For each period of the tally, its bar.
    indices: Integers
    # (bars + 1,), counted as the tally's numbers are.
    edges: Integers

    def sums(self, periods: Integers, values: Floats | Integers) -> Floats:
        return np.bincount(self.indices[periods], values, len(self.edges) - 1).astype(float)


def activity_figure(catalogue: Catalogue, counts: Tally, title: str) -> Figure:
    heard = catalogue.heard_classes()
    few = len(catalogue.classes) <= _MOST_CLASSES
    silent = [index for index in range(len(catalogue.classes)) if few and index not in heard]
    shown = [*heard, *silent][:_MOST_CLASSES]
    bars = _bars(counts)
    recorded = bars.sums(np.arange(len(counts.numbers)), counts.recorded_seconds) > 0
    edges = _axis_edges(counts, bars.edges)

    panels = max(1, len(shown))
    name_inches = 1.5 if counts.unit == "file" else 0
    figure = Figure((11, 1.4 + name_inches + 1.15 * panels), layout="constrained")
    all_axes = figure.subplots(panels, sharex=True, squeeze=False)[:, 0]
    totals = catalogue.events_by_class()
    for place, axes in enumerate(all_axes):
        _draw_background(axes, edges, recorded)
        if not shown:
            axes.set_title("No events", loc="left", fontsize=10)
            continue
        class_index = shown[place]
        cells = counts.class_indices == class_index
        events = bars.sums(counts.period_indices[cells], counts.events[cells])
        axes.stairs(events, edges, fill=True, color=class_colour(place))
        axes.set_ylim(0, 1.05 * max(1, events.max()))
        heading = f"{catalogue.classes[class_index]}: {totals[class_index]:,} in all"
        axes.set_title(heading, loc="left", fontsize=10, parse_math=False)
    _label_time_axis(all_axes[-1], counts)

    span = counts.unit if bars.periods_per_bar == 1 else f"{bars.periods_per_bar} {counts.unit}s"
    figure.supylabel(f"Events per {span}", fontsize=10)
    if len(heard) > len(shown):
        title += f" (the {len(shown)} commonest of {len(heard)} classes)"
    figure.suptitle(title, x=0.01, ha="left", parse_math=False)
    if not recorded.all():
        key = Patch(color=_NOT_RECORDED, label="Not recorded")
        figure.legend(handles=[key], loc="outside lower right", frameon=False)
    return figure


def _bars(counts: Tally) -> _Bars:
    first = int(counts.numbers[0])
    periods_per_bar = math.ceil((counts.numbers[-1] - first + 1) / _MOST_BARS)
    indices = (counts.numbers - first) // periods_per_bar
    return _Bars(periods_per_bar, indices, first + periods_per_bar * np.arange(indices[-1] + 2))


def _axis_edges(counts: Tally, edges: Integers) -> Floats:
    if not counts.by_clock:
        return edges.astype(float)
    period = timedelta(milliseconds=MILLISECONDS[counts.unit])
    return dates.date2num([EPOCH + number * period for number in edges.tolist()])


def _draw_background(axes: Axes, edges: Floats, recorded: NDArray[np.bool]) -> None:
    whole_height = axes.get_xaxis_transform()
    gaps = np.logical_not(recorded).astype(float)
    axes.stairs(gaps, edges, fill=True, color=_NOT_RECORDED, transform=whole_height)
    axes.set_xlim(edges[0], edges[-1])
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_locator(ticker.MaxNLocator(3, integer=True))
    axes.spines[["top", "right"]].set_visible(False)


def _label_time_axis(axes: Axes, counts: Tally) -> None:
    if counts.by_clock:
        locator = dates.AutoDateLocator(minticks=3)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, show_offset=False))
        days = [counts.names[0][:10], counts.names[-1][:10]]
        axes.set_xlabel(" to ".join(dict.fromkeys(days)))
    elif counts.unit == "file":
        files = range(0, len(counts.names), math.ceil(len(counts.names) / _MOST_FILE_NAMES))
        names = [counts.names[file][-_LONGEST_NAME:] for file in files]
        centres = [file + 0.5 for file in files]
        axes.set_xticks(centres, names, rotation=60, ha="right", fontsize=7, parse_math=False)
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        axes.set_xlabel(f"{counts.unit.capitalize()}s from the recording's start")
