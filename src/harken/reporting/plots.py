"""Plots of an evaluation and of a training run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from harken.errors import UsageError
from harken.metrics.psds import MOST_FALSE_PER_HOUR, Roc
from harken.metrics.result import HEADLINES, Evaluation
from harken.outputs import Output
from harken.reporting.figures import save_figure
from harken.reporting.tables import confusion_columns, printable

# With more classes than this, their curves are grey and have no legend.
_MOST_NAMED_CLASSES = 20
# A curve with fewer points than this gets a dot at each.
_FEW_POINTS = 20
_CELL_INCHES = 0.3
_LARGEST_MATRIX_INCHES = 40

# One step of a run: its "stage" and "step", and its "losses" and "validation" scores by name.
Entry = Mapping[str, Any]


def plot_evaluation(result: Evaluation, output: Output) -> None:
    """The PSDS curves, or else the confusion matrix of weakly labelled clips."""
    scenarios = [name for name in HEADLINES if name in result.curves]
    if scenarios:
        save_figure(_rocs(result, scenarios), output)
    elif result.confusion:
        save_figure(_confusion_matrix(result.confusion), output)
    else:
        raise UsageError("`plot=` needs a PSDS, from `model=` or `scores=`, or else weak labels")


def _rocs(result: Evaluation, scenarios: Sequence[str]) -> Figure:
    """The PSD-ROC of each scenario, over those of its classes."""
    figure = Figure(figsize=(5 * len(scenarios) + 2.5, 4.8), layout="constrained")
    (panels,) = figure.subplots(1, len(scenarios), squeeze=False)
    for axes, scenario in zip(panels, scenarios, strict=True):
        overall, by_class = result.curves[scenario]
        lines = _draw_scenario(axes, overall, by_class)
        axes.set_title(f"{HEADLINES[scenario]} = {overall.area():.3f}")
    legend = figure.legend(
        [line for _, line in lines],
        [printable(name) for name, _ in lines],
        loc="outside right center",
        frameon=False,
        fontsize=9,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # A class may have dollar signs in its name.
    return figure


def _confusion_matrix(confusion: Mapping[str, Mapping[str, int]]) -> Figure:
    """Each label's clips by their answers. The darker a cell, the larger its share of the row."""
    answers = confusion_columns(confusion)
    counts = np.array([[row.get(answer, 0) for answer in answers] for row in confusion.values()])
    shares = counts / counts.sum(axis=1, keepdims=True)
    cell = min(_CELL_INCHES, _LARGEST_MATRIX_INCHES / max(counts.shape))
    size = (cell * len(answers) + 3, cell * len(confusion) + 2.5)
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    text: dict[str, Any] = {"fontsize": 9 * cell / _CELL_INCHES, "parse_math": False}
    for row, column in np.argwhere(counts).tolist():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, **text)
    axes.set_xticks(range(len(answers)), map(printable, answers), rotation=90, **text)
    axes.set_yticks(range(len(confusion)), map(printable, confusion), **text)
    axes.set(xlabel="Surest detection", ylabel="Label")
    return figure


def plot_history(history: Sequence[Entry], output: Output) -> None:
    """Each stage's training losses, over its validation scores."""
    stages = list(dict.fromkeys(entry["stage"] for entry in history))
    figure = Figure(figsize=(4.5 * len(stages) + 1, 6), layout="constrained")
    upper, lower = figure.subplots(2, len(stages), squeeze=False, sharex="col")
    for stage, losses, validation in zip(stages, upper, lower, strict=True):
        entries = [entry for entry in history if entry["stage"] == stage]
        _draw_curves(losses, entries, "losses")
        _draw_curves(validation, entries, "validation")
        losses.set_title(stage)
        validation.set_xlabel("Step")
    save_figure(figure, output)


def _draw_scenario(
    axes: Axes, overall: Roc, by_class: Mapping[str, Roc]
) -> list[tuple[str, Line2D]]:
    """Returns the lines that belong in the legend, with their names."""
    colours = colormaps["tab10" if len(by_class) <= 10 else "tab20"]
    named = []
    for index, (label, roc) in enumerate(by_class.items()):
        if len(by_class) <= _MOST_NAMED_CLASSES:
            named.append((label, _draw_roc(axes, roc, color=colours(index), linewidth=1)))
        else:
            _draw_roc(axes, roc, color="0.8", linewidth=1)
    thick = _draw_roc(axes, overall, color="black", linewidth=2.5)
    axes.set(xlim=(0, MOST_FALSE_PER_HOUR), xlabel="Effective false positives per hour")
    axes.set(ylim=(0, 1.01), ylabel="Share of events found")
    axes.grid(alpha=0.25)
    return [("Mean less deviation", thick), *named]


def _draw_roc(axes: Axes, roc: Roc, **style: Any) -> Line2D:
    # The last step runs on to the right edge.
    rates = np.append(roc.rates, MOST_FALSE_PER_HOUR)
    heights = np.append(roc.heights, roc.heights[-1])
    return axes.step(rates, heights, where="post", **style)[0]


def _draw_curves(axes: Axes, entries: Sequence[Entry], kind: str) -> None:
    names = dict.fromkeys(name for entry in entries for name in entry[kind])
    for name in names:
        measured = [entry for entry in entries if name in entry[kind]]
        steps = [entry["step"] for entry in measured]
        values = [entry[kind][name] for entry in measured]
        axes.plot(steps, values, label=name, marker="o" if len(steps) < _FEW_POINTS else None)
    axes.set_ylabel(kind.capitalize())
    axes.grid(alpha=0.25)
    if names:
        axes.legend(frameon=False)
