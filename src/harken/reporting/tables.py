"""Tables for the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TextIO

from rich import box
from rich.console import Console
from rich.table import Table

from harken.metrics.result import HEADLINES, Evaluation
from harken.postprocess.settings import Rule

if TYPE_CHECKING:
    from harken.postprocess.tuning import Tuning

_CLASS_COLUMNS = {
    "events": ("Events", "d"),
    "precision": ("Precision", ".3f"),
    "recall": ("Recall", ".3f"),
    "event_f1": ("Event F1", ".3f"),
    "misses": ("Misses", "d"),
    "misses_per_hour": ("Misses/h", ".1f"),
    "false_alarms_per_hour": ("False alarms/h", ".1f"),
    "psds1": ("PSDS1", ".3f"),
}


def printable(text: str) -> str:
    """A name is text, and never terminal codes."""
    return text if text.isprintable() else repr(text)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], file: TextIO | None = None
) -> None:
    """Names on the left, figures to the right of them."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left", no_wrap=True)
    for row in rows:
        table.add_row(*map(printable, row))
    # Wide enough for any table, as a cropped figure would be a wrong one.
    console = Console(file=file, markup=False, emoji=False, highlight=False, width=1000)
    console.print(table)
    console.print()


def print_evaluation(result: Evaluation, file: TextIO | None = None) -> None:
    classes = result.per_class
    shown = [
        name
        for name in _CLASS_COLUMNS
        if any(figures.get(name) is not None for figures in classes.values())
    ]
    print_table(
        ["Class", *(_CLASS_COLUMNS[name][0] for name in shown)],
        (
            [label, *(_figure(figures.get(name), _CLASS_COLUMNS[name][1]) for name in shown)]
            for label, figures in classes.items()
        ),
        file,
    )
    print_table(
        ["Mean of classes", "Score", "95 % interval"],
        (
            [
                title,
                _figure(result.figures[name]),
                " to ".join(map(_figure, result.intervals[name] or [None])),
            ]
            for name, title in HEADLINES.items()
            if result.figures[name] is not None
        ),
        file,
    )
    protocol = result.protocol
    parts = [f"{protocol['clips']} clips"]
    if protocol["chunks_joined"]:
        parts.append(f"joined into {protocol['recordings']} recordings for the segment metrics")
    if protocol["name"] == "challenge":
        parts.append(f"{protocol['clips_without_events_dropped']} without events dropped")
    parts.append(f"a collar of {protocol['collar']:g} s for precision, recall and event F1")
    if result.figures["psds1"] is not None:
        parts.append("PSDS over all thresholds")
    print(f"Protocol: {protocol['name']}; {'; '.join(parts)}.", file=file)


def print_rules(rules: Mapping[str, Rule], file: TextIO | None = None) -> None:
    print_table(
        ["Class", "Method", "Length (s)", "Threshold"],
        (
            [
                label,
                rule.method,
                "-" if rule.method == "none" else f"{rule.length:g}",
                f"{rule.threshold:g}",
            ]
            for label, rule in rules.items()
        ),
        file,
    )


def print_tuning(tuning: "Tuning", file: TextIO | None = None) -> None:
    print_rules(tuning.rules, file)
    if tuning.cross_validated is None:
        print(
            "One recording is too few to measure the tuned model on audio that the tuning did not see.",
            file=file,
        )
        return
    print("Each recording is scored below with settings that were chosen without it.\n", file=file)
    print_evaluation(tuning.cross_validated, file)
    psds1, event_f1 = (_figure(tuning.untuned.figures[name]) for name in ("psds1", "event_f1"))
    print(f"With no filter and a threshold of 0.5: PSDS1 {psds1}, event F1 {event_f1}.", file=file)


def _figure(value: float | None, style: str = ".3f") -> str:
    return "-" if value is None else format(value, style)
