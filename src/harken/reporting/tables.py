"""Tables for the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TextIO

from rich import box
from rich.console import Console
from rich.table import Table

from harken.metrics.result import CLIP_HEADLINES, HEADLINES, Evaluation, WrongClip
from harken.postprocess.settings import Rule

if TYPE_CHECKING:
    from harken.postprocess.tuning import Tuning


class _Column(NamedTuple):
    figure: str
    title: str
    style: str = ".3f"


_EVENT_COLUMNS = (
    _Column("events", "Sounds", "d"),
    _Column("hits", "Found", "d"),
    _Column("misses", "Missed", "d"),
    _Column("false_alarms", "False", "d"),
    _Column("false_alarms_per_hour", "False/h", ".1f"),
    _Column("precision", "Precision"),
    _Column("recall", "Recall"),
    _Column("event_f1", "Event F1"),
    _Column("psds1", "PSDS1"),
)
_CLIP_COLUMNS = (
    _Column("clips", "Clips", "d"),
    _Column("clip_hits", "Found", "d"),
    _Column("clip_misses", "Missed", "d"),
    _Column("clip_false_alarms", "False", "d"),
    _Column("clip_precision", "Precision"),
    _Column("clip_recall", "Recall"),
    _Column("clip_average_precision", "Average precision"),
)
# A confusion matrix that is wider than a terminal is printed as a list for each label.
_WIDEST_MATRIX = 100
_MOST_WRONG_FILES = 50


def printable(text: str) -> str:
    """A name is text, and never terminal codes."""
    return text if text.isprintable() else repr(text)


def print_table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    file: TextIO | None = None,
    names: int = 1,
) -> None:
    """So many columns of names on the left, and figures to the right of them."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        is_name = index < names
        table.add_column(printable(title), justify="left" if is_name else "right", no_wrap=True)
    for row in rows:
        table.add_row(*map(printable, row))
    # Wide enough for any table, as a cropped figure would be a wrong one.
    console = Console(file=file, markup=False, emoji=False, highlight=False, width=10_000)
    console.print(table)
    console.print()


def print_evaluation(result: Evaluation, file: TextIO | None = None) -> None:
    """The figures for labels with times, and then those for weak labels."""
    has_times = "collar" in result.protocol
    if has_times:
        _print_classes(result, _EVENT_COLUMNS, file)
        _print_means(result, "Mean of classes", HEADLINES, file)
        print(*_explanation(result), sep="\n", file=file)
    if result.confusion:
        if has_times:
            print("\nThe clips that are labelled without times:\n", file=file)
        _print_clips(result, file)


def print_rules(rules: Mapping[str, Rule], file: TextIO | None = None) -> None:
    header = ["Class", "Method", "Length (s)", "Threshold"]
    has_hysteresis = any(rule.method == "hysteresis" for rule in rules.values())
    if has_hysteresis:
        header += ["Low threshold", "Gap (s)"]
    rows = []
    for label, rule in rules.items():
        length = "-" if rule.method in ("none", "edges") else f"{rule.length:g}"
        row = [label, rule.method, length, f"{rule.threshold:g}"]
        if rule.method == "hysteresis":
            row += [f"{rule.low:g}", f"{rule.gap:g}"]
        rows.append(row + ["-"] * (len(header) - len(row)))
    print_table(header, rows, file)


def print_tuning(tuning: "Tuning", file: TextIO | None = None) -> None:
    """How well the tuned rules do, and then the rules."""
    if tuning.cross_validated:
        print("Each recording is scored with settings that were chosen without it.\n", file=file)
        print_evaluation(tuning.cross_validated, file)
    elif tuning.on_same_audio:
        print("These figures flatter, as this one recording also chose the settings.\n", file=file)
        print_evaluation(tuning.on_same_audio, file)
    baseline = tuning.before or tuning.untuned
    setting = "Before tuning" if tuning.before else "With no filter and a threshold of 0.5"
    event_f1 = _figure(baseline.event_f1)
    print(f"{setting}: event F1 {event_f1}, PSDS1 {_figure(baseline.psds1)}.", file=file)
    for note in tuning.notes:
        print(f"Note: {note}.", file=file)
    if tuning.rules:
        print(file=file)
        print_rules(tuning.rules, file)


def confusion_columns(confusion: Mapping[str, Mapping[str, int]]) -> list[str]:
    """The answers that were given. Those that are labels come first, to make a diagonal."""
    answers = {answer for row in confusion.values() for answer in row}
    labels = [label for label in confusion if label in answers]
    return labels + sorted(answers.difference(labels))


def _print_classes(result: Evaluation, columns: Sequence[_Column], file: TextIO | None) -> None:
    classes = {
        label: figures
        for label, figures in result.per_class.items()
        if columns[0].figure in figures
    }
    shown = [
        column
        for column in columns
        if any(figures.get(column.figure) is not None for figures in classes.values())
    ]
    rows = [
        [label, *(_figure(figures.get(column.figure), column.style) for column in shown)]
        for label, figures in classes.items()
    ]
    if rows:
        print_table(["Class", *(column.title for column in shown)], rows, file)


def _print_means(
    result: Evaluation, heading: str, titles: Mapping[str, str], file: TextIO | None
) -> None:
    names = [name for name in titles if result.figures[name] is not None]
    header = [heading, "Score"]
    rows = [[titles[name], _figure(result.figures[name])] for name in names]
    if any(result.intervals.get(name) for name in names):
        header.append("95 % interval")
        for name, row in zip(names, rows, strict=True):
            row.append(" to ".join(map(_figure, result.intervals.get(name) or [None])))
    print_table(header, rows, file)


def _explanation(result: Evaluation) -> list[str]:
    """What the counts mean, which figure to read, and what was scored."""
    protocol = result.protocol
    lines = []
    if result.event_f1 is not None:
        lines.append(
            f"A sound is found if a detection starts within {protocol['collar']:g} s of it, "
            "and ends about where it does."
        )
        lines.append(
            "Read event F1 to count or time sounds, and segment F1 if the right second is enough."
        )
    if protocol["clips_partly_checked"]:
        lines.append("Only checked audio is scored. A detection elsewhere counts neither way.")
    if not protocol["enough_for_intervals"]:
        lines.append("This is too little to tell how well it does on other recordings.")

    parts = [protocol["name"], _plural(protocol["clips"], "recording")]
    if protocol["chunks_joined"]:
        joined = _plural(protocol["recordings"], "recording")
        parts[-1] = f"{protocol['clips']} chunks, joined into {joined} for the segment metrics"
    if protocol["name"] == "challenge":
        parts.append(f"{protocol['clips_without_events_dropped']} without events dropped")
    if result.psds1 is not None:
        parts.append("PSDS over all thresholds")
    return [*lines, f"Protocol: {'; '.join(parts)}."]


def _print_clips(result: Evaluation, file: TextIO | None) -> None:
    _print_classes(result, _CLIP_COLUMNS, file)
    _print_confusion(result.confusion, file)
    if result.wrong_files:
        _print_wrong_files(result.wrong_files, file)
    _print_means(result, "All clips", CLIP_HEADLINES, file)
    clips = result.protocol["weakly_labelled_clips"]
    right = clips - len(result.wrong_files)
    print(
        f"In {right} of {_plural(clips, 'clip')}, the surest detection fits the label.", file=file
    )
    if any(clip.found and clip.found not in result.per_class for clip in result.wrong_files):
        print("Classes without clips competed too. --classes names those that should.", file=file)
    if result.intervals["clip_accuracy"] is None:
        print("This is too little to tell how well it does on other clips.", file=file)


def _print_confusion(confusion: Mapping[str, Mapping[str, int]], file: TextIO | None) -> None:
    answers = confusion_columns(confusion)
    header = ["Label \\ surest detection", *answers]
    if len("  ".join(header)) <= _WIDEST_MATRIX:
        rows = [
            [label, *(str(counts.get(answer, 0)) for answer in answers)]
            for label, counts in confusion.items()
        ]
        print_table(header, rows, file)
        return
    rows = [
        [label, ", ".join(f"{answer} {count}" for answer, count in counts.items())]
        for label, counts in confusion.items()
    ]
    print_table(["Label", "Clips by their surest detection"], rows, file, names=2)


def _print_wrong_files(wrong: Sequence[WrongClip], file: TextIO | None) -> None:
    """The surest mistakes come first, as those are often mistakes in the labels."""
    surest = sorted(wrong, key=lambda clip: -(clip.confidence or 0))
    rows = [
        [clip.filename, clip.expected, clip.found or "-", _figure(clip.confidence)]
        for clip in surest[:_MOST_WRONG_FILES]
    ]
    print_table(["Wrong file", "Label", "Surest detection", "Confidence"], rows, file, names=3)
    if len(wrong) > len(rows):
        print(f"{len(wrong) - len(rows)} more are wrong. --json lists them all.\n", file=file)


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _figure(value: float | None, style: str = ".3f") -> str:
    return "-" if value is None else format(value, style)
