"""`harken report` on an archive whose results exist."""

import os
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from benchmarks.measuring import HARKEN, measure, print_headings, print_row
from benchmarks.speed import inputs
from harken.files import write_text

HEADER = "filename\tonset\toffset\tevent_label\tconfidence\n"
SECONDS = 360
EVENTS_PER_RECORDING = 30
CLASSES = 50


def archive(work: Path) -> None:
    print_headings("Recordings", "Results", "Output", "Command line", "Its size")
    for count, results, suffix in (
        (1000, "found.tsv", ".html"),
        (10_000, "found.tsv", ".html"),
        (10_000, "found", ".html"),
        (10_000, "found.tsv", ".csv"),
        (10_000, "found.tsv", ".png"),
    ):
        folder = _write_archive(work, count)
        output = folder / f"report{suffix}"
        options = ["--events", folder / results, "--output", output]
        run = measure(*HARKEN, "report", folder / "audio", *options)
        kind = "One table" if results.endswith(".tsv") else "A folder"
        print_row(f"{count:,}", kind, f"`{suffix}`", run, f"{output.stat().st_size / 1e6:.1f} MB")


def _write_archive(work: Path, count: int) -> Path:
    """A recording each hour, with a few days missing. All are links to one file."""
    folder = work / f"archive-{count}"
    if (folder / "found.tsv").exists():
        return folder
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    recording = inputs.recording(work, SECONDS)
    rng = np.random.default_rng(0)
    table = [HEADER]
    for index in range(count):
        start = datetime(2027, 1, 2) + timedelta(hours=index, days=3 * (index // 700))
        audio = folder / "audio" / f"SM4_{start:%Y%m%d_%H%M%S}.wav"
        audio.unlink(missing_ok=True)
        os.link(recording, audio)
        rows = _random_rows(audio.name, rng)
        write_text(folder / "found" / f"{audio.stem}.tsv", HEADER + rows)
        table.append(rows)
    write_text(folder / "found.tsv", "".join(table))
    return folder


def _random_rows(name: str, rng: np.random.Generator) -> str:
    rows = []
    for onset in np.sort(rng.uniform(0, SECONDS - 5, EVENTS_PER_RECORDING)):
        offset = onset + rng.uniform(0.2, 5)
        label = f"class_{rng.integers(CLASSES)}"
        rows.append(f"{name}\t{onset:.3f}\t{offset:.3f}\t{label}\t{rng.uniform(0.5, 1):.3f}\n")
    return "".join(rows)
