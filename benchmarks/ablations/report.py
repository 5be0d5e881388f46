"""The ESC Scenes tables of docs/ablations.md, from the ablations' results."""

import json
from pathlib import Path

import numpy as np

import harken
from benchmarks.ablations.variants import ABLATIONS, RESULTS
from benchmarks.measuring import print_headings, print_row
from harken.detection.ensemble import fit_weights
from harken.events import frame_targets
from harken.labels.sets import read_set
from harken.postprocess.cleaning import cleaned
from harken.postprocess.settings import Rule

METRICS = ("psds1", "psds2")


def report(scenes: Path, work: Path) -> None:
    print_runs()
    recordings = read_set(scenes / "validation.tsv")
    reference = {recording.name: list(recording.events) for recording in recordings}
    print_filters_and_ensembles(reference, work)


def results(name: str) -> list[dict]:
    return [json.loads(path.read_text()) for path in sorted(RESULTS.glob(f"{name}-?.json"))]


def print_runs() -> None:
    print_headings("Run", "Seeds", "PSDS1", "PSDS2", "Processor minutes")
    for name in ABLATIONS:
        runs = results(name)
        if runs:
            figures = [_spread([run[metric] for run in runs]) for metric in METRICS]
            minutes = min(run["processor_seconds"] for run in runs) / 60
            print_row(f"`{name}`", len(runs), *figures, f"{minutes:.1f}")


def print_filters_and_ensembles(reference: dict, work: Path) -> None:
    print_headings("Scores", "PSDS1", "PSDS2")
    first = np.load(work / "mat-sed-0.npz")
    for method, length in (("median", 0.4), ("maximum", 0.4), ("maximum", 3.0)):
        figures = _figures(reference, first, first["values"], Rule(method=method, length=length))
        print_row(f"`mat-sed`, {method} of {length} s", *figures)
    members = [np.load(path) for path in sorted(work.glob("mat-sed-?.npz"))]
    if len(members) > 1:
        figures = _figures(reference, first, _ensembled(members, reference), Rule(length=0.4))
        print_row(f"Ensemble of {len(members)} `mat-sed`", *figures)


def _spread(values: list[float]) -> str:
    if len(values) == 1:
        return f"{values[0]:.3f}"
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"


def _figures(reference: dict, stored, values: np.ndarray, rule: Rule) -> list[str]:
    """Score (clips, frames, classes) values, whose names and times are those of a stored run."""
    classes = tuple(stored["classes"].tolist())
    scores = {
        name: cleaned(harken.Scores(clip, stored["times"], classes), [rule] * len(classes))
        for name, clip in zip(stored["names"].tolist(), values, strict=True)
    }
    durations = dict.fromkeys(scores, 10.0)
    result = harken.evaluate(
        reference, scores=scores, durations=durations, metrics=METRICS, intervals=False
    )
    return [f"{result.psds1:.3f}", f"{result.psds2:.3f}"]


def _ensembled(members: list, reference: dict) -> np.ndarray:
    """Each half of the clips under the weights that the other half gives."""
    # (clips, frames, classes, members)
    values = np.stack([member["values"] for member in members], axis=-1)
    times = members[0]["times"]
    classes = members[0]["classes"].tolist()
    targets = np.stack(
        [
            frame_targets(reference[name], classes, len(times) - 1, times[1])
            for name in members[0]["names"].tolist()
        ]
    )
    even = slice(0, None, 2)
    odd = slice(1, None, 2)
    mean = np.empty_like(values[..., 0])
    for own, other in ((even, odd), (odd, even)):
        weights = fit_weights(values[other].reshape(-1, len(members)), targets[other].ravel())
        mean[own] = values[own] @ weights
    return mean
