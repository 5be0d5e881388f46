"""Tune models, and fit their ensemble, on one half of a validation set, and score them on the other.

python benchmarks/halves.py VALIDATION.tsv MODEL [MODEL ...]
"""

import sys
import tempfile
from pathlib import Path

import harken


def write_halves(table: Path, folder: Path) -> list[Path]:
    header, *rows = table.read_text().splitlines(keepends=True)
    names = sorted({row.split("\t")[0] for row in rows})
    first = set(names[: len(names) // 2])
    halves = [folder / "first.tsv", folder / "second.tsv"]
    for half, wanted in zip(halves, (True, False), strict=True):
        half.write_text(
            header + "".join(row for row in rows if (row.split("\t")[0] in first) == wanted)
        )
    return halves


def main(table: Path, models: list[str]) -> None:
    audio = table.with_suffix("")
    with tempfile.TemporaryDirectory() as scratch:
        fitted_on, scored_on = write_halves(table, Path(scratch))

        def report(name: str, model: harken.Detector | Path) -> None:
            result = harken.evaluate(
                scored_on, model=model, audio=audio, metrics=["psds1", "event"], intervals=False
            )
            print(f"| {name} | {result.psds1:.3f} | {result.event_f1:.3f} |", flush=True)

        print("| Model | PSDS1 | Event F1 |\n|---|---|---|")
        for index, model in enumerate(models):
            report(
                f"{Path(model).name}, no filter, threshold 0.5",
                harken.load(model).using(postprocess="none", threshold=0.5),
            )
            harken.tune(model, fitted_on, audio=audio, output=Path(scratch, str(index)))
            report(f"{Path(model).name}, tuned", Path(scratch, str(index)))
        if len(models) > 1:
            weights = harken.ensemble(
                models, fitted_on, Path(scratch, "ensemble"), audio=audio
            ).weights
            report(
                f"ensemble, weights {' and '.join(f'{weight:.2f}' for weight in weights)}",
                Path(scratch, "ensemble"),
            )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
