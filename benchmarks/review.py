"""How soon `harken review` shows the next candidate, with 10,000 of them in 500 recordings.

    python -m benchmarks.review

It needs Chromium and ChromeDriver. The time runs in the page, from a key press until the next
candidate has been drawn, and so includes writing the decision to the disk.
"""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import HARKEN, print_headings, print_row
from harken.events import Event
from harken.labels.checked_set import CheckedSet, Mark
from tests.support.audio import write_audio
from tests.support.browser import start_browser, until, visit

RECORDINGS = 500
CANDIDATES_EACH = 20
SECONDS = 60
RATE = 48_000
CLASSES = 10
DECISIONS = 60

# Presses a key, and gives the milliseconds until the frame after the page's work.
TIME_ONE_KEY = """
    const [key, done] = arguments;
    const began = performance.now();
    new MutationObserver((_, observer) => {
        if (document.body.ariaBusy === "true") return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - began)));
    }).observe(document.body, { attributes: true });
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
"""


def write_archive(folder: Path) -> list[tuple[Path, Event]]:
    """Recordings of noise in FLAC, and a table of candidates in them."""
    generator = np.random.default_rng(0)
    noise = generator.normal(0, 0.002, SECONDS * RATE)
    original = write_audio(folder / "original.flac", noise, RATE, "flac")
    (folder / "audio").mkdir()
    candidates = []
    for number in range(RECORDINGS):
        path = folder / "audio" / f"{number}.flac"
        path.hardlink_to(original)
        for onset in range(0, SECONDS, SECONDS // CANDIDATES_EACH):
            label = f"class {generator.integers(CLASSES)}"
            offset = onset + round(generator.uniform(0.1, 2), 3)
            confidence = round(generator.uniform(0.3, 1), 3)
            candidates.append((path, Event(label, onset, offset, confidence)))
    rows = [
        f"{path.name}\t{event.onset}\t{event.offset}\t{event.label}\t{event.confidence}\n"
        for path, event in candidates
    ]
    header = "filename\tonset\toffset\tevent_label\tconfidence\n"
    (folder / "found.tsv").write_text(header + "".join(rows))
    return candidates


@contextmanager
def review(folder: Path) -> Iterator[str]:
    command = [*HARKEN, "review", str(folder / "audio"), "--events", str(folder / "found.tsv")]
    command += ["--output", str(folder / "checked"), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def time_review(browser: Any, folder: Path) -> list[str]:
    began = time.perf_counter()
    with review(folder) as url:
        visit(browser, url)
        until(browser, "document.body.ariaBusy === 'false'")
        start_seconds = time.perf_counter() - began
        keys = "ar" * (DECISIONS // 2)
        seconds = [browser.execute_async_script(TIME_ONE_KEY, key) / 1000 for key in keys]
    return [f"{start_seconds:.1f} s", f"{np.median(seconds):.3f} s", f"{max(seconds):.3f} s"]


def main() -> None:
    browser = start_browser()
    if browser is None:
        raise SystemExit("This benchmark needs Chromium and ChromeDriver.")
    with browser, tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        candidates = write_archive(folder)
        print_headings("Checked before", "Start", "Next candidate, median", "Slowest")
        for count in (0, 9_000):
            shutil.rmtree(folder / "checked", ignore_errors=True)
            with CheckedSet.open(folder / "checked") as checked:
                marks = [Mark(path, event, "accepted", event) for path, event in candidates[:count]]
                checked.add(*marks)
            print_row(f"{count:,} of {len(candidates):,}", *time_review(browser, folder))


if __name__ == "__main__":
    main()
