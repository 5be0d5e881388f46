"""Detecting in standard input, as the audio arrives."""

import io
import itertools
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TextIO

from pydantic import PositiveFloat, PositiveInt

from harken.archive.destination import Destination
from harken.archive.summary import Summary
from harken.audio import Encoding, RawFormat, from_pipe
from harken.detection.detector import Detector
from harken.errors import OutputError, UsageError
from harken.labels.detected import Detected
from harken.labels.formats import FORMATS
from harken.settings import Options

NAME = "stdin"
_FORMATS_WITH_ONSETS = ("tsv", "csv", "json", "jsonl")


class LiveOptions(Options):
    """For audio from a pipe."""

    onsets: bool = False
    """For a pipe: also announce each sound as it begins, in a row without an offset."""

    hop: PositiveFloat = 0.5
    """For a pipe: the seconds between looks for onsets."""

    raw: Encoding | None = None
    """For a pipe: the encoding of samples that have no header. s16le, if only a rate is given."""

    rate: PositiveInt | None = None
    """For a pipe: the sample rate of samples that have no header."""

    channels: PositiveInt = 1
    """For a pipe: their number of channels."""


def detect_live(detector: Detector, destination: Destination, live: LiveOptions) -> Summary:
    """Write each event as soon as it has ended, until the pipe closes or Ctrl-C is pressed."""
    _check(destination, live)
    options = destination.options
    raw = RawFormat(live.raw or "s16le", live.rate, live.channels) if live.rate else None
    summary = Summary(done=1)
    with _ending_on_interrupt(summary):
        pipe = _Interruptible(sys.stdin.fileno(), closefd=False)
        mono = from_pipe(pipe, NAME, raw, options.channel)
        # Read before anything is written, so that what is not audio leaves no file behind.
        rate, samples = next(mono.pieces)
        start = datetime.now().astimezone() - timedelta(seconds=len(samples) / rate)
        mono = replace(mono, pieces=itertools.chain([(rate, samples)], mono.pieces))
        detected = Detected(
            name=NAME,
            events=detector.follow(mono, live.hop if live.onsets else None),
            channel=options.channel,
            highest_frequency=min(rate, detector.description.timing.sample_rate) / 2,
            start=start if options.wants_clock else None,
        )
        with _opened(destination) as file:
            for piece in FORMATS[destination.format].write([detected], options):
                file.write(piece)
                file.flush()
    return summary


def _check(destination: Destination, live: LiveOptions) -> None:
    if sys.stdin.isatty():
        raise UsageError(
            "- reads audio from a pipe, as in: arecord -f S16_LE -r 16000 | harken detect -"
        )
    if live.raw and live.rate is None:
        raise UsageError("`raw=` needs `rate=`")
    format = destination.format
    if not FORMATS[format].live or (live.onsets and format not in _FORMATS_WITH_ONSETS):
        what = "onsets" if live.onsets else "live events"
        raise UsageError(f"the {format} format cannot hold {what}; use tsv, csv, json or jsonl")
    if destination.table:
        try:
            destination.table.check()
        except OutputError as cause:
            raise OutputError(f"{cause}. To add to a log, use the shell's >>") from cause


@contextmanager
def _opened(destination: Destination) -> Iterator[TextIO]:
    if destination.table is None:
        yield sys.stdout
        return
    # Written in place, as there is no end to wait for. It gets no record: live audio cannot be
    # had again, so its log is never replaced unasked.
    path = destination.table.path
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        yield file


@contextmanager
def _ending_on_interrupt(summary: Summary) -> Iterator[None]:
    """Let the first Ctrl-C end the audio, so that the events in the last window still come out."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Only the main thread gets signals.
        return

    def end_input(*_: object) -> None:
        summary.interrupted = True
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        signal.signal(signal.SIGINT, earlier_handler)

    earlier_handler = signal.signal(signal.SIGINT, end_input)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier_handler)


class _Interruptible(io.FileIO):
    def read(self, size: int | None = -1, /) -> bytes:
        # Signal handlers run only in Python code. Without any here, a Ctrl-C during decoding would
        # wait for more audio.
        return super().read(size)
