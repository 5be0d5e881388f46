"""Cutting a stream of samples into overlapping windows, and stitching their scores back together."""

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
    hop = max(1, timing.frames - round(timing.overlap / timing.frame))
    held: list[Samples] = []
    held_from = seen = start = 0  # `seen` counts samples; the others count frames.

    def window(first: int, settled: int) -> Window:
        nonlocal held, held_from
        samples = np.concatenate(held) if len(held) > 1 else held[0]
        held, held_from = [samples[(first - held_from) * timing.frame :]], first
        samples = held[0][: timing.window]
        return Window(np.pad(samples, (0, timing.window - len(samples))), first, settled)

    for block in blocks:
        held.append(block)
        seen += len(block)
        # A window that ends exactly with the stream is the last, so wait for one sample more.
        while seen > start * timing.frame + timing.window:
            yield window(start, start + hop)
            start += hop
    if seen:
        # A window that is no whole number of frames leaves a sliver, which is not worth a window of its own.
        frames = min(-(-seen // timing.frame), start + timing.frames)
        # The last window moves back to end with the recording, so that it hears audio and not padding.
        yield window(max(0, frames - timing.frames), frames)


def stitch(scored: Iterable[tuple[Window, Floats]]) -> Iterator[Floats]:
    """Blocks of (frames, classes) scores. Overlaps are cross-faded, as a window is least sure at its edges."""
    totals, weights, done = np.zeros((0, 1)), np.zeros((0, 1)), 0
    for window, scores in scored:
        rising = np.arange(1.0, len(scores) + 1)[:, None]
        taper = np.minimum(rising, rising[::-1])[done - window.first_frame :]
        new_totals, new_weights = scores[done - window.first_frame :] * taper, taper
        new_totals[: len(totals)] += totals
        new_weights[: len(weights)] += weights
        ready = window.settled - done
        yield (new_totals[:ready] / new_weights[:ready]).astype(np.float32)
        totals, weights, done = new_totals[ready:], new_weights[ready:], window.settled
