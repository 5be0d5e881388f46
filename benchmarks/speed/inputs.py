"""Seeded audio, labels and scores to time. Each is made once, and then found in its place."""

import sys
import wave
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import harken
from harken.audio import stream
from harken.files import replacing, write_text

CONFORMANCE = Path(__file__).parents[2] / "tests" / "conformance"
sys.path.append(str(CONFORMANCE))
import seeded as seeded  # noqa: E402

RATE = 44_100
HEADER = "filename\tonset\toffset\tevent_label\n"
CLIP_SECONDS = 10
FRAMES_PER_SECOND = 25


def recording(work: Path, seconds: int, rate: int = RATE) -> Path:
    path = work / f"{seconds}s.wav"
    if not path.exists():
        _write_wav(path, _clips(seconds // CLIP_SECONDS, rate), rate)
    return path


def labelled_folder(work: Path, files: int) -> Path:
    """Files of 10 s with the audio of one recording, and beside them a table of their events."""
    folder = work / f"{files}-files"
    table = folder.with_suffix(".tsv")
    if not table.exists():
        for index, clip in enumerate(_clips(files, RATE)):
            _write_wav(folder / f"{index}.wav", [clip], RATE)
        _write_labels(table, harken.detect(folder).events)
    return folder


def scored_clips(clips: int, classes: int) -> tuple[dict, dict]:
    """A reference, and scores that are noise, raised where each clip's four events are."""
    rng = np.random.default_rng(0)
    labels = tuple(f"c{index}" for index in range(classes))
    frames = CLIP_SECONDS * FRAMES_PER_SECOND
    times = np.arange(frames + 1) / FRAMES_PER_SECOND
    reference = {}
    scores = {}
    for index in range(clips):
        values = rng.uniform(0, 0.3, (frames, classes))
        events = []
        for column in rng.choice(classes, 4, replace=False):
            first = rng.integers(200)
            stop = first + rng.integers(5, 50)
            values[first:stop, column] += rng.uniform(0.1, 0.7)
            events.append(harken.Event(labels[column], times[first], times[stop]))
        reference[f"{index}.wav"] = events
        scores[f"{index}.wav"] = harken.Scores(values.astype(np.float32), times, labels)
    return reference, scores


def score_files(work: Path, clips: int, classes: int) -> list[str | Path]:
    """The same on disk, as options for `harken evaluate`."""
    folder = work / f"{clips}x{classes}-scores"
    table = folder.with_suffix(".tsv")
    durations = folder.with_suffix(".durations.tsv")
    if not table.exists():
        folder.mkdir(parents=True, exist_ok=True)
        reference, scores = scored_clips(clips, classes)
        for name, own in scores.items():
            columns = np.column_stack([own.times[:-1], own.times[1:], own.values])
            header = "\t".join(["onset", "offset", *own.classes])
            path = (folder / name).with_suffix(".tsv")
            np.savetxt(path, columns, "%.6f", "\t", header=header, comments="")
        rows = "".join(f"{name}\t{CLIP_SECONDS}\n" for name in scores)
        write_text(durations, f"filename\tduration\n{rows}")
        _write_labels(table, reference)
    return ["--reference", table, "--scores", folder, "--durations", durations]


def label_table(work: Path, rows: int) -> Path:
    """Five events of seven classes to a recording."""
    path = work / f"{rows}-labels.tsv"
    if not path.exists():
        onsets = np.random.default_rng(0).uniform(0, 9, rows)
        lines = (
            f"{row // 5}.wav\t{onset:.3f}\t{onset + 0.8:.3f}\tc{row % 7}\n"
            for row, onset in enumerate(onsets)
        )
        write_text(path, HEADER + "".join(lines))
    return path


def _clips(count: int, rate: int) -> Iterator[bytes]:
    """Stretches of the example at random levels, over faint noise, so that no window is silent."""
    example = np.concatenate(list(stream(harken.EXAMPLE, rate)))
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 3e-4, CLIP_SECONDS * rate)
    for _ in range(count):
        shifted = np.roll(example, rng.integers(len(example)))
        samples = np.resize(shifted, len(noise)) * rng.uniform(0.1, 0.9) + noise
        yield (32767 * samples).astype("<i2").tobytes()


def _write_wav(path: Path, blocks: Iterable[bytes], rate: int) -> None:
    with replacing(path) as draft, wave.open(str(draft), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        for block in blocks:
            file.writeframes(block)


def _write_labels(table: Path, events_by_name: dict) -> None:
    rows = (
        f"{name}\t{event.onset}\t{event.offset}\t{event.label}\n"
        for name, events in events_by_name.items()
        for event in events
    )
    write_text(table, HEADER + "".join(rows))
