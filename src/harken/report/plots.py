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
        axes.set(xlim=(0, MOST_FALSE_PER_HOUR), ylim=(0, 1.01), title=f"{HEADLINES[name]} = {overall.area():.3f}")
        axes.set(xlabel="Effective false positives per hour", ylabel="Share of events found")
        axes.grid(alpha=0.25)
    handles, titles = (lines, list(classes)) if named else ([], [])
    legend = figure.legend(
        [thick, *handles], ["Mean less deviation", *titles], loc="outside right center", frameon=False, fontsize=9
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # A class may have dollar signs in its name.
    _save(figure, path)


def plot_history(history: Sequence[Mapping[str, Any]], path: Path) -> None:
    """Each stage's training losses, over its validation scores."""
    stages = list(dict.fromkeys(entry["stage"] for entry in history))
    figure = Figure(figsize=(4.5 * len(stages) + 1, 6), layout="constrained")
    for stage, pair in zip(stages, figure.subplots(2, len(stages), squeeze=False, sharex="col").T, strict=True):
        entries = [entry for entry in history if entry["stage"] == stage]
        for axes, kind in zip(pair, ("losses", "validation"), strict=True):
            for name in dict.fromkeys(name for entry in entries for name in entry[kind]):
                points = [(entry["step"], entry[kind][name]) for entry in entries if name in entry[kind]]
                axes.plot(*zip(*points, strict=True), label=name, marker="o" if len(points) < 20 else None)
            axes.set_ylabel(kind.capitalize())
            axes.grid(alpha=0.25)
            if axes.lines:
                axes.legend(frameon=False)
        pair[0].set_title(stage)
        pair[1].set_xlabel("Step")
    _save(figure, path)


def _staircase(axes: Axes, roc: Roc, **style: Any) -> Any:
    rates, heights = np.append(roc.rates, MOST_FALSE_PER_HOUR), np.append(roc.heights, roc.heights[-1])
    return axes.step(rates, heights, where="post", **style)[0]


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=130)
