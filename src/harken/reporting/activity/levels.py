"""How loud each class gets."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from harken.audio import read_excerpt
from harken.detection.options import AudioOptions
from harken.errors import AudioError
from harken.events import Floats, Integers, merge_spans
from harken.reporting.activity.catalogue import Catalogue

# Opening a recording and seeking takes about as long as decoding this many seconds.
_SECONDS_PER_OPENING = 5.0
# At 384 kHz in stereo, this is 92 MB.
_LONGEST_READ = 30.0


@dataclass(frozen=True, eq=False)
class Levels:
    # For each class: the largest sample in its events, as a share of full scale.
    peaks: Floats
    # For each class: in how many of its events that was looked for.
    measured: Integers

    def decibels(self, class_index: int) -> float | None:
        peak = self.peaks[class_index]
        return 20 * math.log10(peak) if peak > 0 else None


def measure_levels(catalogue: Catalogue, options: AudioOptions, most_seconds: float) -> Levels:
    """Read the events' audio, the surest of each class first, for up to `most_seconds` of it."""
    order = catalogue.surest_in_turn()
    costs = _SECONDS_PER_OPENING + (catalogue.offsets - catalogue.onsets)[order]
    chosen = np.sort(order[np.cumsum(costs) - costs < most_seconds])

    peaks = np.zeros(len(catalogue.classes))
    measured = np.zeros(len(catalogue.classes), np.int64)
    for _, group in itertools.groupby(chosen, catalogue.recording_indices.__getitem__):
        events = np.array(list(group))
        # With stored results, this is the first time that damage could show.
        with contextlib.suppress(AudioError):
            event_peaks = _event_peaks(catalogue, events, options)
            np.maximum.at(peaks, catalogue.class_indices[events], event_peaks)
            np.add.at(measured, catalogue.class_indices[events], 1)
    return Levels(peaks, measured)


def _event_peaks(catalogue: Catalogue, events: Integers, options: AudioOptions) -> Floats:
    """The largest sample of each of these events, which are all in one recording."""
    recording = catalogue.recordings[catalogue.recording_indices[events[0]]]
    onsets = catalogue.onsets[events]
    offsets = np.minimum(catalogue.offsets[events], recording.seconds)
    peaks = np.zeros(len(events))
    for start, end in _reads(onsets, offsets):
        excerpt = read_excerpt(recording.path, start, end, options.salvage)
        samples = excerpt.samples  # (samples, channels)
        if options.channel:
            samples = samples[:, options.channel - 1 : options.channel]
        for index in np.flatnonzero((onsets < end) & (offsets > start)):
            first = max(0, round((onsets[index] - start) * excerpt.rate))
            stop = round((offsets[index] - start) * excerpt.rate)
            peaks[index] = np.abs(samples[first:stop]).max(initial=peaks[index])
    return peaks


def _reads(onsets: Floats, offsets: Floats) -> Iterator[tuple[float, float]]:
    """Stretches that cover the events. Near events share one, and a long event has several."""
    spans = zip(onsets.tolist(), offsets.tolist(), strict=True)
    for start, end in merge_spans(spans, gap=_SECONDS_PER_OPENING):
        for part in np.arange(start, end, _LONGEST_READ).tolist():
            yield part, min(part + _LONGEST_READ, end)
