"""`harken detect -`: events from standard input, as they happen."""

import io
import itertools
import os
import signal
import sys
from contextlib import nullcontext
from pathlib import Path

from harken.archive.results import check_table
from harken.audio import Mono, RawFormat, from_pipe
from harken.detection.detector import Detector
from harken.errors import UsageError
from harken.labels.writers import FORMATS, Detected, FormatName

NAME = "stdin"


class _Interruptible(io.FileIO):
    def read(self, size: int | None = -1, /) -> bytes:
        # Signal handlers run only in Python code. Without any here, Ctrl-C during decoding would wait for more audio.
        return super().read(size)


def detect_live(
    detector: Detector,
    output: Path | None,
    format: FormatName,
    raw: RawFormat | None,
    channel: int | None,
    hop: float | None,
    overwrite: bool,
) -> int:
    if sys.stdin.isatty():
        raise UsageError(
            "- reads audio from a pipe, as in: arecord -f S16_LE -r 16000 | harken detect -"
        )
    if not FORMATS[format].live or (hop and format not in ("tsv", "csv", "json")):
        raise UsageError(
            f"the {format} format cannot hold {'onsets' if hop else 'live events'}; use tsv, csv or json"
        )
    if output:
        check_table(output, FORMATS[format], [], overwrite)
    interrupted = False

    def end_input(*_: object) -> None:
        # The first Ctrl-C ends the audio, so that the events still waiting in the last window come out.
        nonlocal interrupted
        interrupted = True
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, end_input)
    mono = from_pipe(_Interruptible(sys.stdin.fileno(), closefd=False), NAME, raw, channel)
    first = next(mono.pieces)  # So that what is not audio fails before anything is written.
    events = detector.follow(Mono(NAME, itertools.chain([first], mono.pieces)), hop)
    highest = detector.description.timing.sample_rate / 2
    # Written in place and line by line, as there is no end to wait for.
    with (
        output.open("w", encoding="utf-8", newline="")
        if output
        else nullcontext(sys.stdout) as file
    ):
        for piece in FORMATS[format].write(
            [Detected(NAME, events, channel=channel, highest_frequency=highest)]
        ):
            file.write(piece)
            file.flush()
    return 130 if interrupted else 0
