"""What a general detector must get right. Each measure gives one line of text."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.everyday.recordings import Recording
from benchmarks.everyday.sources import RATE
from harken import Event
from harken.audio import Samples

Detect = Callable[[Samples], Sequence[Event]]

_STEADY_SAMPLES = 120 * RATE
_MUSIC_UNDER_SPEECH = -15  # Decibels.
_NOISE_SAMPLES = 120 * RATE
_NOISE_PEAKS = (-70, -55, -40, -25, -12, -1)  # Decibels from full scale.
# The exponent of frequency by which the amplitude falls.
_NOISE_SLOPES = {"white": 0, "pink": 0.5, "brown": 1}
_MOST_MOVE = 0.1  # Seconds.
_PLANTED_IN_SAMPLES = 15 * RATE
_PLANTED_AT_SAMPLE = 6 * RATE
# Decibels from a background's mean power to the loudest tenth of a second of the sound on it.
_PLANTED_LEVEL = 15
_CONFIDENCE_BINS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.01)


def wrong_rows(detect: Detect, recordings: Sequence[Recording]) -> str:
    """Rows of classes that a recording does not hold, and whether its main sound has a row."""
    wrong: Counter[str] = Counter()
    rows = 0
    missed = []
    for recording in recordings:
        labels = [event.label for event in detect(recording.samples)]
        rows += len(labels)
        wrong.update(label for label in labels if label not in recording.allowed)
        if recording.main and recording.main.isdisjoint(labels):
            missed.append(recording.name)
    minutes = sum(recording.minutes for recording in recordings)
    line = (
        f"{wrong.total() / minutes:.2f} wrong rows a minute: {wrong.total()} of {rows} rows "
        f"in {minutes:.1f} minutes {dict(wrong.most_common(6))}"
    )
    with_main = sum(bool(recording.main) for recording in recordings)
    if with_main:
        line += f"; main sound found in {with_main - len(missed)} of {with_main}, not in {missed}"
    return line


def top_1(detect: Detect, clips: Sequence[Recording]) -> str:
    """How often the most confident row has the clip's class. A clip with no row is wrong."""
    missed: Counter[str] = Counter()
    silent = 0
    for clip in clips:
        surest = max(detect(clip.samples), key=lambda event: event.confidence, default=None)
        silent += surest is None
        if surest is None or surest.label not in clip.main:
            missed.update(clip.main)
    right = len(clips) - missed.total()
    return (
        f"{right} of {len(clips)} right ({right / len(clips):.1%}), {silent} with no row; "
        f"most missed {dict(missed.most_common(10))}"
    )


def planted(detect: Detect, clips: Sequence[Recording], backgrounds: Sequence[Recording]) -> str:
    """How many clips get a row of their class, when each is added to another recording.

    A model that reports only a recording's main sound would do well on the other measures.
    """
    rng = np.random.default_rng(0)
    found = 0
    for clip in clips:
        without_it = [each for each in backgrounds if clip.main.isdisjoint(each.allowed)]
        background = without_it[rng.integers(len(without_it))].samples
        samples = np.resize(background / background.std(), _PLANTED_IN_SAMPLES)
        tenths = np.array_split(clip.samples, 10 * len(clip.samples) // RATE)
        loudest = max(tenth.std() for tenth in tenths)
        sound = clip.samples * 10 ** (_PLANTED_LEVEL / 20) / loudest
        samples[_PLANTED_AT_SAMPLE : _PLANTED_AT_SAMPLE + len(sound)] += sound
        found += any(event.label in clip.main for event in detect(_at_peak(samples, -6)))
    return f"{found} of {len(clips)} found ({found / len(clips):.1%})"


def pieces(detect: Detect, recordings: Sequence[Recording], speech: Samples) -> str:
    """The rows that two minutes of rain give, and two minutes of music under speech."""
    speech = np.resize(speech / speech.std(), _STEADY_SAMPLES)
    found: dict[str, list[str]] = {"rain": [], "music": []}
    for label, results in found.items():
        for recording in recordings:
            if recording.main != {label}:
                continue
            samples = np.resize(recording.samples / recording.samples.std(), _STEADY_SAMPLES)
            if label == "music":
                samples = speech + samples * 10 ** (_MUSIC_UNDER_SPEECH / 20)
            rows = [event for event in detect(_at_peak(samples, -6)) if event.label == label]
            seconds = sum(event.offset - event.onset for event in rows)
            results.append(f"{len(rows)} ({seconds:.0f} s)")
    return "; ".join(f"{label} in {', '.join(results)}" for label, results in found.items())


def noise_rows(detect: Detect) -> str:
    """The rows in each kind of noise, at each level."""
    rng = np.random.default_rng(0)
    found: Counter[str] = Counter()
    minutes = 0.0
    for kind in (*_NOISE_SLOPES, "mains"):
        for peak in _NOISE_PEAKS:
            events = detect(_at_peak(_noise(kind, rng), peak))
            found.update(f"{event.label} in {kind} at {peak} dB" for event in events)
            minutes += _NOISE_SAMPLES / RATE / 60
    return f"{found.total()} rows in {minutes:.0f} minutes {dict(found)}"


def level_change(detect: Detect, clips: Sequence[Recording]) -> str:
    """How many of the rows at full level are still there 20 dB lower, with both of their ends."""
    kept = 0
    loud_rows = 0
    quiet_rows = 0
    for clip in clips:
        loud = detect(_at_peak(clip.samples, 0))
        quiet = detect(_at_peak(clip.samples, -20))
        loud_rows += len(loud)
        quiet_rows += len(quiet)
        kept += sum(any(_are_alike(event, other) for other in quiet) for event in loud)
    return f"{kept} of {loud_rows} rows kept, and {quiet_rows - kept} others"


def reliability(detect: Detect, recordings: Sequence[Recording]) -> str:
    """The share of rows that are right, for each range of confidence."""
    rows = [
        (event.confidence, event.label in recording.allowed)
        for recording in recordings
        for event in detect(recording.samples)
    ]
    confidences, right = np.array(rows).T
    totals, _ = np.histogram(confidences, _CONFIDENCE_BINS)
    hits, _ = np.histogram(confidences, _CONFIDENCE_BINS, weights=right)
    return "; ".join(
        f"from {low}: {hit:.0f} of {total}"
        for low, hit, total in zip(_CONFIDENCE_BINS, hits, totals, strict=False)
    )


def _are_alike(event: Event, other: Event) -> bool:
    move = max(abs(event.onset - other.onset), abs(event.offset - other.offset))
    return event.label == other.label and move <= _MOST_MOVE


def _at_peak(samples: np.ndarray, decibels: float) -> Samples:
    """As a 16-bit file would hold it."""
    scaled = samples * 10 ** (decibels / 20) / np.abs(samples).max()
    return (np.round(scaled * 32767) / 32768).astype(np.float32)


def _noise(kind: str, rng: np.random.Generator) -> np.ndarray:
    if kind == "mains":
        phase = 2 * np.pi * rng.choice([50, 60]) * np.arange(RATE) / RATE
        orders = range(1, rng.integers(2, 12))
        second = sum(np.sin(order * phase + rng.uniform(0, 2 * np.pi)) / order for order in orders)
        return np.resize(second, _NOISE_SAMPLES)
    spectrum = np.fft.rfft(rng.standard_normal(_NOISE_SAMPLES))
    return np.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** _NOISE_SLOPES[kind])
