"""The baseline: spectrogram cross-correlation, with each mark as a template.

It gets find's own spectrogram, in decibels less each band's median, which suits it better than
plain decibels.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harken.audio import stream
from harken.detection.options import AudioOptions
from harken.events import Event, Floats
from harken.labels.sets import Recording
from harken.search.examples import Mark, marks_by_class
from harken.search.front_ends import choose_front_ends
from harken.search.spans import strongest_apart
from harken.search.spectra import FrontEnd


def correlate(examples: Sequence[Recording], paths: Sequence[Path]) -> dict[Path, list[Event]]:
    """The peaks of correlation in each recording, as events with the template's length."""
    marks = marks_by_class(examples)
    found: dict[Path, list[Event]] = {path: [] for path in paths}
    for front_end, extents in choose_front_ends(marks, AudioOptions()).items():
        templates = {
            extent.label: [_template(mark, front_end) for mark in marks[extent.label]]
            for extent in extents
        }
        for path in paths:
            spectrogram = _spectrogram(path, front_end)
            for label, own in templates.items():
                peaks = np.concatenate([_peaks(spectrogram, template) for template in own])
                spans = np.ascontiguousarray(peaks[:, :2])
                for index in strongest_apart(spans, peaks[:, 2], len(spectrogram)):
                    onset, offset = spans[index] * front_end.frame_seconds
                    found[path].append(Event(label, onset, offset, peaks[index, 2]))
    return found


def _spectrogram(path: Path, front_end: FrontEnd) -> Floats:
    samples = np.concatenate(list(stream(path, front_end.rate)))
    lead = (front_end.window - front_end.hop) // 2
    powers = front_end.powers(np.pad(samples, (lead, front_end.window), "symmetric"))
    decibels = 10 * np.log10(powers + 1e-10)
    return decibels - np.median(decibels, axis=0)


def _template(mark: Mark, front_end: FrontEnd) -> Floats:
    first = int(mark.event.onset / front_end.frame_seconds)
    last = int(mark.event.offset / front_end.frame_seconds)
    patch = _spectrogram(mark.recording.path, front_end)[first : last + 1]
    centred = patch - patch.mean()
    return centred / np.linalg.norm(centred)


def _peaks(spectrogram: Floats, template: Floats) -> Floats:
    """(peaks, 3): the first frame, the frame after the last, and Pearson's correlation."""
    length = len(template)
    places = len(spectrogram) - length + 1
    if places < 3:
        return np.zeros((0, 3))
    by_frame = template @ spectrogram.T
    products = sum(by_frame[frame, frame : frame + places] for frame in range(length))
    sums = sliding_window_view(spectrogram.sum(axis=1, dtype=float), length).sum(axis=1)
    squares = sliding_window_view((spectrogram**2).sum(axis=1, dtype=float), length).sum(axis=1)
    correlations = products / np.sqrt(np.maximum(squares - sums**2 / template.size, 1e-3))
    inner = correlations[1:-1]
    peaks = np.flatnonzero((inner > correlations[:-2]) & (inner >= correlations[2:])) + 1
    return np.column_stack([peaks, peaks + length, correlations[peaks]])
