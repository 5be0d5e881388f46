"""Tune models and fit their ensemble on one half of a validation set, and score on the other.

python -m benchmarks.esc_scenes.halves VALIDATION.tsv MODEL [MODEL ...]
"""

import sys
import tempfile
from pathlib import Path

import harken
from benchmarks.measuring import print_headings, print_row


def write_halves(table: Path, folder: Path) -> tuple[Path, Path]:
    header, *rows = table.read_text().splitlines(keepends=True)
    names = sorted({row.split("\t")[0] for row in rows})
    middle = len(names) // 2

    def write(path: Path, kept: set[str]) -> Path:
        path.write_text(header + "".join(row for row in rows if row.split("\t")[0] in kept))
        return path

    first = write(folder / "first.tsv", set(names[:middle]))
    second = write(folder / "second.tsv", set(names[middle:]))
    return first, second


def main(table: Path, models: list[str], scratch: Path) -> None:
    audio = table.with_suffix("")
    fitted_on, scored_on = write_halves(table, scratch)

    def report(name: str, model: harken.Detector | Path) -> None:
        metrics = ["psds1", "event"]
        result = harken.evaluate(
            scored_on, model=model, audio=audio, metrics=metrics, intervals=False
        )
        print_row(name, f"{result.psds1:.3f}", f"{result.event_f1:.3f}")

    print_headings("Model", "PSDS1", "Event F1")
    for index, model in enumerate(models):
        name = Path(model).name
        bare = harken.load(model).using(postprocess="none", threshold=0.5)
        report(f"{name}, no filter, threshold 0.5", bare)
        tuned = scratch / str(index)
        harken.tune(model, fitted_on, audio=audio, output=tuned)
        report(f"{name}, tuned", tuned)
    if len(models) > 1:
        ensemble = scratch / "ensemble"
        weights = harken.ensemble(models, fitted_on, ensemble, audio=audio).weights
        shown = " and ".join(f"{weight:.2f}" for weight in weights)
        report(f"ensemble, weights {shown}", ensemble)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), sys.argv[2:], Path(folder))
