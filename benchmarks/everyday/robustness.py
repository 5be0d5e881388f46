"""What a general detector must get right: the class, nothing in noise, and the same at another level."""

from collections import Counter
from pathlib import Path

import numpy as np

from harken import Detector
from harken.audio import stream

RATE = 16_000
# Ten minutes at each of these peak levels make an hour.
_NOISE_LEVELS = (-70, -55, -40, -25, -12, -1)
_LONGEST_TEST = 30 * RATE


def _samples(path: Path) -> np.ndarray:
    return np.concatenate(list(stream(path, RATE)))


def first_class(detector: Detector, clips: list[tuple[Path, str]]) -> str:
    """How often the class with the largest sum of confidence times duration is the right one."""
    missed, silent = Counter(), 0
    for path, label in clips:
        evidence = Counter()
        for event in detector.detect(_samples(path)[:_LONGEST_TEST], RATE):
            evidence[event.label] += event.confidence * (event.offset - event.onset)
        silent += not evidence
        if not evidence or evidence.most_common(1)[0][0] != label:
            missed[label] += 1
    right, totals = len(clips) - missed.total(), Counter(label for _, label in clips)
    worst = ", ".join(f"{label} {count}/{totals[label]}" for label, count in missed.most_common(12))
    return f"{right} of {len(clips)} right ({right / len(clips):.1%}), {silent} with no event. Most missed: {worst}"


def _noise(kind: str, rng: np.random.Generator) -> np.ndarray:
    length = 600 * RATE
    if kind == "mains":
        phase = 2 * np.pi * rng.choice([50, 60]) * np.arange(RATE) / RATE
        harmonics = range(1, rng.integers(2, 12))
        return np.resize(
            sum(np.sin(order * phase + rng.uniform(0, 6)) / order for order in harmonics), length
        )
    slope = {"white": 0, "pink": 0.5, "brown": 1}[kind]
    return np.fft.irfft(
        np.fft.rfft(rng.standard_normal(length)) / np.arange(1, length // 2 + 2) ** slope
    )


def false_alarms(detector: Detector) -> str:
    """Events in an hour of each noise, as 16-bit samples."""
    rng, counts = np.random.default_rng(0), {}
    for kind in ("white", "pink", "brown", "mains"):
        counts[kind] = Counter()
        for level in _NOISE_LEVELS:
            noise = _noise(kind, rng)
            samples = np.round(noise * (32767 * 10 ** (level / 20) / np.abs(noise).max())).astype(
                np.int16
            )
            counts[kind].update(event.label for event in detector.detect(samples, RATE))
    return ", ".join(
        f"{kind} {found.total()} {dict(found) or ''}".strip() for kind, found in counts.items()
    )


def speech(detector: Detector, recordings: list[Path]) -> str:
    found, seconds = Counter(), 0.0
    for samples in map(_samples, recordings):
        found.update(event.label for event in detector.detect(samples, RATE))
        seconds += len(samples) / RATE
    return f"in {seconds / 60:.1f} minutes, {dict(found)}"


def level_change(detector: Detector, recordings: list[Path]) -> str:
    """How many of the confident events at full level are still found, in the same place, 20 dB lower."""
    kept = total = 0
    for samples in map(_samples, recordings):
        full = samples[:_LONGEST_TEST] / np.abs(samples).max()
        quiet = detector.detect(np.round(full * 3276.7).astype(np.int16), RATE)
        for event in (event for event in detector.detect(full, RATE) if event.confidence > 0.7):
            total += 1
            kept += any(
                other.label == event.label
                and other.onset < event.offset
                and event.onset < other.offset
                for other in quiet
            )
    return f"{kept} of {total} events kept"
