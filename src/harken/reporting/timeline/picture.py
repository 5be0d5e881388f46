"""A timeline as a picture."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harken.events import Event
from harken.outputs import Output
from harken.reporting.figures import save_figure
from harken.reporting.palette import SPECTROGRAM_COLOURS, class_colour
from harken.reporting.spectrogram import thinned
from harken.reporting.tables import printable
from harken.reporting.timeline.content import Timeline
from harken.reporting.timeline.lanes import Lane

_WIDTH_INCHES = 11
_SPECTROGRAM_INCHES = 2.0
_LANE_INCHES = 0.5
_MARGIN_INCHES = 0.9
# Beyond this, lanes get thinner. Matplotlib's limit is about 500 inches.
_MOST_LANE_INCHES = 200
_COLUMNS = 2000
_LONGEST_NAME = 40
# The share of a lane's height that a score of 1 takes. Reference bars lie below.
_SCORE_HEIGHT = 0.68
_BAR_HEIGHT = 0.12
# As in base.css.
_INK = "#1d2330"
_BAD = "#c9384e"


def write_picture(timeline: Timeline, output: Output) -> None:
    lanes = [lane for lane in timeline.lanes if lane.always_shown or lane.own_spans()]
    rows = max(1, len(lanes))
    heights = [_SPECTROGRAM_INCHES, min(rows * _LANE_INCHES, _MOST_LANE_INCHES)]
    figure = Figure(figsize=(_WIDTH_INCHES, sum(heights) + _MARGIN_INCHES), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=heights)
    _draw_spectrogram(top, timeline)

    # Lane `n` takes the heights from -n to -n - 1.
    floors = [-index - 0.75 for index in range(len(lanes))]
    bottom.set_yticks(
        [floor + _SCORE_HEIGHT / 2 for floor in floors],
        [_shortened(lane.label) for lane in lanes],
        weight="bold",
        parse_math=False,  # A name may have dollar signs.
    )
    for index, (lane, name) in enumerate(zip(lanes, bottom.get_yticklabels(), strict=True)):
        name.set_color(class_colour(index))
        _draw_lane(bottom, lane, floors[index], class_colour(index), timeline.duration)
    bottom.set(xlim=(0, timeline.duration), ylim=(-rows, 0), xlabel="Seconds")
    bottom.tick_params(left=False)
    bottom.spines[:].set_visible(False)
    if timeline.has_reference:
        bottom.set_title(_tally(lanes), loc="right", fontsize=9)
    save_figure(figure, output)


def _draw_spectrogram(axes: Axes, timeline: Timeline) -> None:
    levels, group = thinned(timeline.spectrogram, _COLUMNS)
    seconds = levels.shape[1] * group * timeline.column_seconds
    colours = SPECTROGRAM_COLOURS[levels]
    axes.imshow(colours, origin="lower", aspect="auto", extent=(0, seconds, 0, 1))
    shares = np.array([1 / 16, 1 / 4, 1 / 2, 1])
    kilohertz = shares * timeline.highest_frequency / 1000
    axes.set_yticks(np.sqrt(shares), [f"{each:.3g} kHz" for each in kilohertz])
    axes.tick_params(bottom=False)
    axes.set_title(printable(timeline.name), loc="left", parse_math=False)


def _draw_lane(axes: Axes, lane: Lane, floor: float, colour: str, duration: float) -> None:
    spans = lane.own_spans()
    detections = [span.event for span in spans if span.outcome != "miss"]
    false_alarms = [span.event for span in spans if span.outcome == "false alarm"]
    misses = [span.event for span in spans if span.outcome == "miss"]
    below = floor - 1.5 * _BAR_HEIGHT
    _draw_bars(axes, detections, floor, _SCORE_HEIGHT, f"{colour}40")
    _draw_bars(axes, lane.reference, below, _BAR_HEIGHT, _INK)
    _draw_bars(axes, misses, below, _BAR_HEIGHT, _BAD)
    middles = [(event.onset + event.offset) / 2 for event in false_alarms]
    height = floor + _SCORE_HEIGHT / 2
    axes.plot(middles, [height] * len(middles), "x", color=_BAD, markersize=4)
    if lane.threshold is None:
        return
    times = np.append(lane.times, duration)
    heights = floor + np.append(lane.levels, lane.levels[-1]) / 255 * _SCORE_HEIGHT
    axes.step(times, heights, where="post", color=colour, linewidth=1)
    axes.axhline(floor + lane.threshold * _SCORE_HEIGHT, color="0.7", linewidth=0.7, ls="--")


def _draw_bars(
    axes: Axes, events: Sequence[Event], bottom: float, height: float, colour: str
) -> None:
    bars = [(event.onset, event.offset - event.onset) for event in events]
    # Without an outline, a bar that is narrower than a pixel may not be drawn at all.
    axes.broken_barh(bars, (bottom, height), color=colour, linewidth=0.6, snap=False)


def _tally(lanes: Sequence[Lane]) -> str:
    counts = Counter(span.outcome for lane in lanes for span in lane.own_spans())
    return (
        f"Bars are labels.   Hits: {counts['hit']}   Misses (red bars): {counts['miss']}   "
        f"False alarms (crosses): {counts['false alarm']}"
    )


def _shortened(label: str) -> str:
    name = printable(label)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
