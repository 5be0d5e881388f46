"""What a timeline shows: a spectrogram, and a lane of scores and events for each class worth a look."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from harken.audio import Mono, Samples
from harken.detection.detector import Detector
from harken.errors import AudioError
from harken.events import Event, Scores

SIGNATURE = "harken timeline"
LONGEST_HOURS = 4
ROWS = 160
MOST_LANES = 40
_FFT_SIZE, _RANGE_DECIBELS = 512, 70
# The spectrogram keeps up to this many columns, and a longer recording gets wider ones.
_MOST_COLUMNS = 1 << 17
# A class that never scores this share of its threshold gets no lane.
_WORTH_A_LANE = 0.5
_FEW_CLASSES = 12

Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Lane:
    label: str
    threshold: float
    scores: Bytes  # 255 stands for 1.
    events: list[Event]
    reference: list[Event]


@dataclass(frozen=True)
class Timeline:
    name: str
    duration: float
    frame: float
    lanes: list[Lane]
    hidden_lanes: int
    has_reference: bool
    # (ROWS, columns), from low to high. Frequency rises with the square of the row.
    spectrogram: Bytes
    column: float
    highest_frequency: float
    mp3: bytes
    # How many times slower than life the sound plays. Ultrasound is slowed as it is for the model.
    slowed: float


def build_timeline(
    detector: Detector, mono: Mono, name: str, reference: Sequence[Event] | None, playable: bool
) -> Timeline:
    timing = detector.description.timing
    rate = timing.sample_rate
    picture, sound = (
        _Spectrogram(min(timing.frame // 2, 160) or 1),
        _Mp3(rate) if playable else None,
    )

    def heard() -> Iterator[tuple[int, Samples]]:
        samples = 0
        for block in mono.at(rate):
            if (samples := samples + len(block)) > LONGEST_HOURS * 3600 * rate:
                raise AudioError(
                    f"{mono.name}: is longer than a timeline's limit of {LONGEST_HOURS} hours"
                )
            picture.feed(block)
            if sound:
                sound.feed(block)
            yield rate, block

    levels, duration = [], 0.0

    def kept(pieces: Iterator[Scores]) -> Iterator[Scores]:
        nonlocal duration
        for piece in pieces:
            levels.append(np.round(piece.values.clip(0, 1) * 255).astype(np.uint8))
            duration = float(piece.times[-1])
            yield piece

    found, labelled = defaultdict[str, list[Event]](list), defaultdict[str, list[Event]](list)
    for events, by_class in (
        (detector.cut(kept(detector.score_stream(Mono(mono.name, heard())))), found),
        (reference or (), labelled),
    ):
        for event in events:
            by_class[event.label].append(event)
    scores, thresholds = (
        dict(zip(detector.classes, np.concatenate(levels).T, strict=True)),
        detector.thresholds,
    )

    def evidence(label: str) -> tuple[bool, float, int]:
        total = sum(
            event.confidence * (event.offset - event.onset) for event in found.get(label, ())
        )
        return label in labelled, total, int(scores[label].max()) if label in scores else 0

    few = len(scores) <= _FEW_CLASSES
    worthy = [
        label
        for label in scores
        if few or scores[label].max() > 255 * _WORTH_A_LANE * thresholds[label]
    ]
    ranked = sorted(dict.fromkeys([*worthy, *labelled]), key=evidence, reverse=True)
    # Those with events in order of first appearance, so that the lanes read like a score.
    shown = sorted(
        ranked[:MOST_LANES],
        key=lambda label: min(
            (each.onset for each in found[label] + labelled[label]), default=np.inf
        ),
    )
    silence = np.zeros(sum(map(len, levels)), np.uint8)
    lanes = [
        Lane(
            label,
            thresholds.get(label, 0.5),
            scores.get(label, silence),
            found[label],
            labelled[label],
        )
        for label in shown
    ]
    return Timeline(
        name=name,
        duration=duration,
        frame=timing.frame_seconds,
        lanes=lanes,
        hidden_lanes=len(ranked) - len(lanes),
        has_reference=reference is not None,
        spectrogram=picture.finish(),
        column=picture.step / rate,
        highest_frequency=rate / 2,
        mp3=sound.finish() if sound else b"",
        slowed=rate / sound.rate if sound else 1.0,
    )


class _Spectrogram:
    def __init__(self, hop: int) -> None:
        self._hop, self._merged = hop, 1  # Spectra to a column.
        self._samples = np.zeros(max(0, _FFT_SIZE - hop) // 2, np.float32)
        self._columns: list[NDArray[np.float16]] = []
        self._count = 0
        self._window = np.hanning(_FFT_SIZE).astype(np.float32)
        self._bins = (np.linspace(0, 1, ROWS, endpoint=False) ** 2 * _FFT_SIZE / 2).astype(int)

    @property
    def step(self) -> int:
        return self._hop * self._merged

    def feed(self, block: Samples) -> None:
        self._samples = np.concatenate([self._samples, block])
        if (count := (len(self._samples) - _FFT_SIZE) // self.step) > 0:
            frames = sliding_window_view(self._samples, _FFT_SIZE)[: count * self.step : self._hop]
            # The loudest of whatever shares a pixel, so that a click stays visible.
            peaks = (
                np.abs(np.fft.rfft(frames * self._window))
                .reshape(count, self._merged, -1)
                .max(axis=1)
            )
            self._columns.append(
                (20 * np.log10(np.maximum.reduceat(peaks, self._bins, axis=1) + 1e-7)).astype(
                    np.float16
                )
            )
            self._samples, self._count = self._samples[count * self.step :], self._count + count
        if self._count > _MOST_COLUMNS and self._count % 2 == 0:
            self._columns = [np.concatenate(self._columns).reshape(-1, 2, ROWS).max(axis=1)]
            self._merged, self._count = 2 * self._merged, self._count // 2

    def finish(self) -> Bytes:
        self.feed(np.zeros(_FFT_SIZE + 2 * self.step, np.float32))
        decibels = np.concatenate(self._columns).T
        floor = max(float(decibels.max()), -40) - _RANGE_DECIBELS
        return ((decibels - floor).clip(0, _RANGE_DECIBELS) * (255 / _RANGE_DECIBELS)).astype(
            np.uint8
        )


class _Mp3:
    """At a constant bit rate, which every browser plays and seeks in exactly."""

    def __init__(self, rate: int) -> None:
        self.rate = rate if rate in (8_000, 16_000, 32_000, 48_000) else 16_000
        self._file = io.BytesIO()
        self._container = av.open(self._file, "w", format="mp3")
        self._track = self._container.add_stream(
            "mp3", rate=self.rate, layout="mono", options={"compression_level": "7"}
        )
        self._track.bit_rate = 2 * self.rate

    def feed(self, block: Samples) -> None:
        frame = av.AudioFrame.from_ndarray(block.clip(-1, 1)[None], format="fltp", layout="mono")
        frame.sample_rate = self.rate
        self._container.mux(self._track.encode(frame))

    def finish(self) -> bytes:
        self._container.mux(self._track.encode(None))
        self._container.close()
        return self._file.getvalue()
