"""Gathering what a timeline shows, in one pass over the recording."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harken.audio import Mono, Samples
from harken.detection.detector import Detector
from harken.errors import AudioError
from harken.events import Floats, Integers, Scores
from harken.reporting.sound import MP3_RATES, Mp3Encoder
from harken.reporting.spectrogram import Levels, Spectrogram, sharpened, without_empty_top
from harken.reporting.timeline.lanes import Lane, Reference, build_lanes
from harken.reporting.timeline.sweep import SLIDER_THRESHOLDS

_LONGEST_HOURS = 4
LONGEST_SECONDS = _LONGEST_HOURS * 3600
_FFT_SIZE = 512
_LONGEST_HOP = 160  # 10 ms at 16 kHz.
_ROWS = 160
# A longer recording gets wider columns.
_MOST_COLUMNS = 1 << 17
_SLOWED_RATE = 16_000


@dataclass(frozen=True)
class Timeline:
    name: str
    model: str
    duration: float
    frame_seconds: float
    lanes: list[Lane]
    has_reference: bool
    spectrogram: Levels  # (rows, columns)
    column_seconds: float
    highest_frequency: float
    # How far up both the recording and the model reach, which Raven's tables state.
    heard_frequency: float
    mp3: bytes
    # How many times slower than life the sound plays.
    slowed: float


def check_length(name: str, seconds: float) -> None:
    if seconds > LONGEST_SECONDS:
        raise AudioError(f"{name}: is longer than a timeline's limit of {_LONGEST_HOURS} hours")


def build_timeline(
    detector: Detector, mono: Mono, name: str, reference: Reference | None, interactive: bool
) -> Timeline:
    """An `interactive` timeline also has the sound, and the events at each step of the slider."""
    timing = detector.description.timing
    rate = timing.sample_rate
    hop = max(1, min(timing.frame // 2, _LONGEST_HOP))
    spectrogram = Spectrogram(_FFT_SIZE, hop, _ROWS, _MOST_COLUMNS)
    playing_rate = _playing_rate(rate)
    encoder = Mp3Encoder(playing_rate) if interactive else None

    own_rates: set[int] = set()

    def own_blocks() -> Iterator[tuple[int, Samples]]:
        for own_rate, block in mono.pieces:
            own_rates.add(own_rate)
            yield own_rate, block

    def tapped_blocks() -> Iterator[tuple[int, Samples]]:
        samples = 0
        for block in Mono(mono.name, own_blocks()).at(rate):
            samples += len(block)
            check_length(mono.name, samples / rate)  # A header may understate the length.
            spectrogram.feed(block)
            if encoder:
                encoder.feed(block)
            yield rate, block

    pieces = detector.score_stream(Mono(mono.name, tapped_blocks()))
    lowest_threshold = min(SLIDER_THRESHOLDS[0], *detector.thresholds.values())
    scores = _SparseScores(pieces, lowest_threshold)
    thresholds = SLIDER_THRESHOLDS if interactive else ()
    levels, highest_frequency = without_empty_top(spectrogram.finish(), rate / 2)
    return Timeline(
        name=name,
        model=detector.name,
        duration=float(scores.times[-1]),
        frame_seconds=timing.frame_seconds,
        lanes=build_lanes(detector, scores.by_class(detector.classes), reference, thresholds),
        has_reference=reference is not None,
        spectrogram=sharpened(levels),
        column_seconds=spectrogram.column_samples / rate,
        highest_frequency=highest_frequency,
        heard_frequency=min(rate, max(own_rates)) / 2,
        mp3=encoder.finish() if encoder else b"",
        slowed=rate / playing_rate,
    )


def _playing_rate(rate: int) -> int:
    """A model for ultrasound hears what people cannot, so its samples are played more slowly."""
    return rate if rate <= max(MP3_RATES) else _SLOWED_RATE


class _SparseScores:
    """A recording's scores above a floor. Hours of hundreds of classes would not fit otherwise."""

    def __init__(self, pieces: Iterable[Scores], floor: float) -> None:
        frames: list[Integers] = []
        columns: list[Integers] = []
        values: list[Floats] = []
        times: list[Floats] = [np.zeros(1)]
        elapsed_frames = 0
        for piece in pieces:
            piece_frames, piece_columns = np.nonzero(piece.values > np.float64(floor))
            frames.append((piece_frames + elapsed_frames).astype(np.int32))
            columns.append(piece_columns.astype(np.int32))
            values.append(piece.values[piece_frames, piece_columns])
            times.append(piece.times[1:])
            elapsed_frames += len(piece.values)
        self.times = np.concatenate(times)
        self._frames = np.concatenate(frames)
        self._columns = np.concatenate(columns)
        self._values = np.concatenate(values)

    def by_class(self, classes: Sequence[str]) -> Iterator[Scores]:
        """The scores of one class after another. A stretch under the floor is one frame of 0."""
        frame_count = len(self.times) - 1
        for column, label in enumerate(classes):
            chosen = self._columns == column
            frames = self._frames[chosen]
            edges = np.unique(np.concatenate([[0, frame_count], frames, frames + 1]))
            values = np.zeros((len(edges) - 1, 1), self._values.dtype)
            values[edges.searchsorted(frames), 0] = self._values[chosen]
            yield Scores(values, self.times[edges], (label,))
