"""Cutting a stream of samples into overlapping windows, and stitching their outputs together."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from harken.audio import Samples
from harken.events import Floats
from harken.model.timing import Timing


class Window(NamedTuple):
    samples: Samples
    first_frame: int
    # No later window touches the frames before this one.
    settled: int


def cut_windows(blocks: Iterable[Samples], timing: Timing) -> Iterator[Window]:
    """Windows that start on whole frames and together cover the stream."""
    hop = _hop_frames(timing)
    buffer = _Buffer()
    first_frame = 0

    def window(first: int, settled: int) -> Window:
        return Window(buffer.take(first * timing.frame, timing.window), first, settled)

    for block in blocks:
        buffer.append(block)
        # A window that ends exactly with the stream is the last, so wait for one sample more.
        while buffer.end > first_frame * timing.frame + timing.window:
            yield window(first_frame, first_frame + hop)
            first_frame += hop
    if buffer.end:
        # A window that is no whole number of frames leaves a sliver, which gets none of its own.
        frames = min(math.ceil(buffer.end / timing.frame), first_frame + timing.frames)
        # The last window moves back to end with the recording, so that it holds no padding.
        yield window(max(0, frames - timing.frames), frames)


def samples_lacking(samples_read: int, timing: Timing) -> int:
    """How many more samples `cut_windows` needs for its next window."""
    first = timing.window + 1
    if samples_read < first:
        return first - samples_read
    hop = _hop_frames(timing) * timing.frame
    return hop - (samples_read - first) % hop


def _hop_frames(timing: Timing) -> int:
    return max(1, timing.frames - round(timing.overlap / timing.frame))


class _Buffer:
    """The latest samples of a stream. Positions count from the stream's start."""

    def __init__(self) -> None:
        self._blocks: list[Samples] = []
        self._start = 0
        self.end = 0

    def append(self, block: Samples) -> None:
        self._blocks.append(block)
        self.end += len(block)

    def take(self, start: int, length: int) -> Samples:
        """A stretch, padded with zeros. The samples before it are forgotten."""
        held = np.concatenate(self._blocks) if len(self._blocks) > 1 else self._blocks[0]
        held = held[start - self._start :]
        self._blocks = [held]
        self._start = start
        samples = held[:length]
        return samples if len(samples) == length else np.pad(samples, (0, length - len(samples)))


def stitch(outputs: Iterable[tuple[Window, Floats]]) -> Iterator[Floats]:
    """Blocks of (frames, columns). Overlaps are cross-faded: a window is least sure at its ends."""
    # The weighted sums and the weights of the frames that a later window may still touch.
    open_sums = np.zeros((0, 1))
    open_weights = np.zeros((0, 1))
    frames_done = 0
    for window, values in outputs:
        rising = np.arange(1.0, len(values) + 1)[:, None]
        taper = np.minimum(rising, rising[::-1])
        # The last window may reach back into frames that are already out.
        skipped = frames_done - window.first_frame
        weights = taper[skipped:]
        sums = values[skipped:] * weights
        sums[: len(open_sums)] += open_sums
        weights[: len(open_weights)] += open_weights
        ready = window.settled - frames_done
        yield (sums[:ready] / weights[:ready]).astype(np.float32)
        open_sums = sums[ready:]
        open_weights = weights[ready:]
        frames_done = window.settled
