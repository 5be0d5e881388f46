"""Cutting a stream of scores into events."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from harken.events import Event, Scores


def cut_events(pieces: Iterable[Scores], thresholds: Sequence[float]) -> Iterator[Event]:
    """Each run of frames strictly above its class's threshold, once it has ended.

    An event's confidence is the mean score of its frames.
    """
    limits = np.asarray(thresholds, np.float64)
    running: dict[str, tuple[float, float, int]] = {}  # label: onset, sum of scores, frames
    end = 0.0

    def close(label: str, offset: float) -> Event:
        onset, total, count = running.pop(label)
        return Event(label, onset, offset, total / count)

    for piece in pieces:
        active = piece.values > limits
        for label in [label for label in running if not active[0, piece.classes.index(label)]]:
            yield close(label, end)
        columns, edges = np.nonzero(np.diff(active.T, prepend=False, append=False))
        for column, first, stop in zip(
            columns[::2], edges[::2].tolist(), edges[1::2].tolist(), strict=True
        ):
            label = piece.classes[column]
            onset, total, count = running.get(label, (float(piece.times[first]), 0.0, 0))
            total += float(piece.values[first:stop, column].sum(dtype=np.float64))
            running[label] = onset, total, count + stop - first
            if stop < len(active):
                yield close(label, float(piece.times[stop]))
        end = float(piece.times[-1])
    for label in list(running):
        yield close(label, end)
