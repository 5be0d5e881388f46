"""The tables and the plot of docs/results.md, from the ablations' results."""

import json
from pathlib import Path

import numpy as np
from ablations import ABLATIONS, HERE, PLOTTED, RESULTS
from matplotlib.figure import Figure

import harken
from harken.detection.ensemble import fit_weights
from harken.events import frame_targets
from harken.labels.sets import read_set
from harken.postprocess.cleaning import cleaned
from harken.postprocess.settings import Rule

PLOT = HERE.parent / "docs" / "pre-training.png"


def results(name: str) -> list[dict]:
    return [json.loads(path.read_text()) for path in sorted(RESULTS.glob(f"{name}-?.json"))]


def spread(values: list[float]) -> str:
    return f"{np.mean(values):.3f}" + (
        f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else ""
    )


def plot() -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, title in PLOTTED.items():
        curves = [run["curve"] for run in results(name)]
        steps = [step if stage == "detection" else 0 for stage, step, _ in curves[0]]
        scores = np.array([[score for *_, score in curve] for curve in curves])
        axes.plot(steps, scores.mean(axis=0), marker="o", label=title)
        axes.fill_between(steps, scores.min(axis=0), scores.max(axis=0), alpha=0.2)
    axes.set(xlabel="Steps of the last stage", ylabel="Validation PSDS1", ylim=(0, None))
    axes.legend(frameon=False, title="Mean and range of the seeds")
    axes.grid(alpha=0.25)
    figure.savefig(PLOT, dpi=110)


def report(scenes: Path, work: Path) -> None:
    print("| Run | Seeds | PSDS1 | PSDS2 | Processor minutes |\n|---|---|---|---|---|")
    for name in (name for name in ABLATIONS if results(name)):
        figures = [spread([run[metric] for run in results(name)]) for metric in ("psds1", "psds2")]
        minutes = min(run["processor_seconds"] for run in results(name)) / 60
        print(f"| `{name}` | {len(results(name))} | {' | '.join(figures)} | {minutes:.1f} |")
    plot()

    reference = {each.name: list(each.events) for each in read_set(scenes / "validation.tsv")}

    def scored(stored, values: np.ndarray, rule: Rule) -> str:
        classes = tuple(stored["classes"].tolist())
        scores = {
            name: cleaned(harken.Scores(clip, stored["times"], classes), [rule] * len(classes))
            for name, clip in zip(stored["names"].tolist(), values, strict=True)
        }
        durations, metrics = dict.fromkeys(scores, 10.0), ["psds1", "psds2"]
        result = harken.evaluate(
            reference, scores=scores, durations=durations, metrics=metrics, intervals=False
        )
        return f"{result.psds1:.3f} | {result.psds2:.3f}"

    print("\n| Scores | PSDS1 | PSDS2 |\n|---|---|---|")
    first = np.load(work / "mat-sed-0.npz")
    for method, length in (("median", 0.4), ("maximum", 0.4), ("maximum", 3.0)):
        figures = scored(first, first["values"], Rule(method=method, length=length))
        print(f"| `mat-sed`, {method} of {length} s | {figures} |")
    for name, length in (("mat-sed", 0.4), ("exchanges", 0.32)):
        members = [np.load(path) for path in sorted(work.glob(f"{name}-?.npz"))]
        if len(members) > 1:
            values = ensembled(members, reference)
            print(
                f"| Ensemble of {len(members)} `{name}` | {scored(members[0], values, Rule(length=length))} |"
            )


def ensembled(members: list, reference: dict) -> np.ndarray:
    """Each half of the clips under the weights that the other half gives."""
    values, times = np.stack([member["values"] for member in members], axis=-1), members[0]["times"]
    classes, names = members[0]["classes"].tolist(), members[0]["names"].tolist()
    targets = np.stack(
        [frame_targets(reference[name], classes, len(times) - 1, times[1]) for name in names]
    )
    mean = np.empty_like(values[..., 0])
    for own, other in (
        (slice(0, None, 2), slice(1, None, 2)),
        (slice(1, None, 2), slice(0, None, 2)),
    ):
        mean[own] = values[own] @ fit_weights(
            values[other].reshape(-1, len(members)), targets[other].ravel()
        )
    return mean
