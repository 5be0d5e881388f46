"""Plots, drawn without a window."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harken.files import replacing
from harken.metrics.psds import MOST_FALSE_PER_HOUR, Roc
from harken.metrics.result import HEADLINES, Evaluation
from harken.reporting.page.old import COLOURS, PALETTE
from harken.reporting.tables import printable
from harken.reporting.timeline import SIGNATURE, Bytes, Timeline

_MOST_NAMED_CLASSES = 20


def plot_rocs(result: Evaluation, path: Path) -> None:
    """The PSD-ROC of each scenario, over those of its classes."""
    names = [name for name in HEADLINES if name in result.curves]
    figure = Figure(figsize=(5 * len(names) + 2.5, 4.8), layout="constrained")
    named = len(result.per_class) <= _MOST_NAMED_CLASSES
    colours = colormaps["tab10" if len(result.per_class) <= 10 else "tab20"]
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        overall, classes = result.curves[name]
        lines = [
            _staircase(axes, roc, color=colours(index) if named else "0.8", lw=1)
            for index, roc in enumerate(classes.values())
        ]
        thick = _staircase(axes, overall, color="black", lw=2.5)
        axes.set(
            xlim=(0, MOST_FALSE_PER_HOUR),
            ylim=(0, 1.01),
            title=f"{HEADLINES[name]} = {overall.area():.3f}",
        )
        axes.set(xlabel="Effective false positives per hour", ylabel="Share of events found")
        axes.grid(alpha=0.25)
    handles, titles = (lines, list(classes)) if named else ([], [])
    legend = figure.legend(
        [thick, *handles],
        ["Mean less deviation", *titles],
        loc="outside right center",
        frameon=False,
        fontsize=9,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # A class may have dollar signs in its name.
    _save(figure, path)


def plot_history(history: Sequence[Mapping[str, Any]], path: Path) -> None:
    """Each stage's training losses, over its validation scores."""
    stages = list(dict.fromkeys(entry["stage"] for entry in history))
    figure = Figure(figsize=(4.5 * len(stages) + 1, 6), layout="constrained")
    for stage, pair in zip(
        stages, figure.subplots(2, len(stages), squeeze=False, sharex="col").T, strict=True
    ):
        entries = [entry for entry in history if entry["stage"] == stage]
        for axes, kind in zip(pair, ("losses", "validation"), strict=True):
            for name in dict.fromkeys(name for entry in entries for name in entry[kind]):
                points = [
                    (entry["step"], entry[kind][name]) for entry in entries if name in entry[kind]
                ]
                axes.plot(
                    *zip(*points, strict=True), label=name, marker="o" if len(points) < 20 else None
                )
            axes.set_ylabel(kind.capitalize())
            axes.grid(alpha=0.25)
            if axes.lines:
                axes.legend(frameon=False)
        pair[0].set_title(stage)
        pair[1].set_xlabel("Step")
    _save(figure, path)


def plot_timeline(timeline: Timeline, path: Path) -> None:
    """The page's timeline as a picture."""
    lanes, duration = timeline.lanes, timeline.duration
    heights = [2.0, *[0.5] * len(lanes)]
    figure = Figure(figsize=(11, sum(heights) + 0.9), layout="constrained")
    top, *rest = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[
        :, 0
    ]
    levels, merged = _peaks(timeline.spectrogram)
    extent = (0, levels.shape[1] * merged * timeline.column, 0, 1)
    top.imshow(PALETTE[levels], origin="lower", aspect="auto", extent=extent)
    shares = np.array([1 / 16, 1 / 4, 1 / 2, 1])
    top.set_yticks(
        np.sqrt(shares),
        [f"{share * timeline.highest_frequency / 1000:.3g} kHz" for share in shares],
    )
    top.set_title(printable(timeline.name), loc="left", parse_math=False)
    for index, (axes, lane) in enumerate(zip(rest, lanes, strict=True)):
        colour = COLOURS[index % len(COLOURS)]
        scores, merged = _peaks(lane.scores)
        axes.plot(
            (np.arange(len(scores)) + 0.5) * merged * timeline.frame,
            scores / 255,
            color=colour,
            lw=1.2,
        )
        for events, band, fill in (
            (lane.events, (0, 1), f"{colour}40"),
            (lane.reference, (-0.25, 0.15), "black"),
        ):
            axes.broken_barh(
                [(event.onset, event.offset - event.onset) for event in events],
                band,
                lw=0,
                color=fill,
            )
        axes.axhline(lane.threshold, color="0.7", lw=0.7, ls="--")
        axes.set(ylim=(-0.3 if timeline.has_reference else -0.05, 1.05), yticks=[])
        axes.set_ylabel(
            printable(lane.label),
            rotation=0,
            ha="right",
            va="center",
            color=colour,
            weight="bold",
            parse_math=False,
        )
        axes.spines[:].set_visible(False)
    for axes in figure.axes[:-1]:
        axes.tick_params(bottom=False)
    figure.axes[-1].set(xlim=(0, duration), xlabel="Seconds")
    _save(figure, path, metadata={"Software": SIGNATURE})


def _peaks(levels: Bytes) -> tuple[Bytes, int]:
    """The highest of each group along the last axis, leaving about 2,000, and the size of a group."""
    size = max(1, levels.shape[-1] // 2000)
    return np.maximum.reduceat(levels, np.arange(0, levels.shape[-1], size), axis=-1), size


def _staircase(axes: Axes, roc: Roc, **style: Any) -> Any:
    rates, heights = (
        np.append(roc.rates, MOST_FALSE_PER_HOUR),
        np.append(roc.heights, roc.heights[-1]),
    )
    return axes.step(rates, heights, where="post", **style)[0]


def _save(figure: Figure, path: Path, **options: Any) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=130, **options)
