"""Band powers of a recording, in overlapping chunks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harken.audio import Samples
from harken.events import Band, Floats

BANDS = 48
# The bands are evenly spaced below this share of the top frequency, and widen above it.
_KNEE = 1 / 8
# So many samples are transformed at once, which keeps them in the processor's cache.
_BATCH_SAMPLES = 1 << 17
_SHORTEST_CORE_FRAMES = 12_000


@dataclass(frozen=True)
class FrontEnd:
    """A spectrogram in which frame `t` is centred on the samples from `t * hop` to the next hop."""

    rate: int
    hop: int
    window: int
    band: Band
    # In frames: how much audio on each side can bear on what is found at one place.
    margin: int

    @property
    def frame_seconds(self) -> float:
        return self.hop / self.rate

    @cached_property
    def edges(self) -> Floats:
        """In Hz: band `b` rises from `edges[b]`, peaks at the next edge and ends at the third."""
        knee = self.band.high * _KNEE
        low, high = np.log1p(np.array(self.band) / knee)
        return knee * np.expm1(np.linspace(low, high, BANDS + 2))

    def powers(self, samples: Samples) -> Floats:
        """(frames, bands), for each whole window in the samples."""
        windows = sliding_window_view(samples, self.window)[:: self.hop]
        batch = max(1, _BATCH_SAMPLES // self.window)
        bins = len(self._filters)
        powers = np.empty((len(windows), BANDS), np.float32)
        for first in range(0, len(windows), batch):
            spectra = np.fft.rfft(windows[first : first + batch] * self._taper, norm="ortho")
            spectra = spectra[:, :bins]
            powers[first : first + batch] = (spectra.real**2 + spectra.imag**2) @ self._filters
        return powers

    @cached_property
    def _taper(self) -> Floats:
        # A periodic Hann window keeps a constant offset within the two lowest bins.
        return np.hanning(self.window + 1)[:-1].astype(np.float32)

    @cached_property
    def _filters(self) -> Floats:
        """(bins, bands): triangles, each wide enough to hold a bin."""
        spacing = self.rate / self.window
        frequencies = np.fft.rfftfreq(self.window, 1 / self.rate)
        frequencies = frequencies[frequencies < self.band.high + spacing]
        distance = frequencies[:, None] - self.edges[1:-1]
        widths = np.maximum(np.diff(self.edges), spacing)
        filters = np.maximum(0, 1 - np.maximum(-distance / widths[:-1], distance / widths[1:]))
        return (filters / filters.sum(axis=0)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Chunk:
    """A stretch of a recording: a core, which no other chunk has, between two margins."""

    front_end: FrontEnd
    powers: Floats  # (frames, bands)
    # All in seconds of the recording.
    start: float
    core_start: float
    core_end: float


def read_chunks(
    blocks: Iterable[Samples], front_ends: Sequence[FrontEnd], start: float = 0.0
) -> Iterator[Chunk]:
    """Each front end's chunks, from one pass over samples that begin at `start` seconds."""
    cutters = [_Cutter(front_end, start) for front_end in front_ends]
    for block in blocks:
        for cutter in cutters:
            yield from cutter.add(block)
    for cutter in cutters:
        yield from cutter.finish()


class _Cutter:
    def __init__(self, front_end: FrontEnd, start: float) -> None:
        self._front_end = front_end
        self._start = start
        self._core = max(_SHORTEST_CORE_FRAMES, 4 * front_end.margin)
        self._samples: Samples | None = None  # Those that later frames still need.
        self._powers: list[Floats] = []
        # Counted in frames from the start.
        self._first_held = 0
        self._end_held = 0
        self._core_start = 0

    def add(self, block: Samples) -> Iterator[Chunk]:
        front_end = self._front_end
        if self._samples is None:
            # Mirrored, as zeros would make a click where the samples have an offset.
            lead = (front_end.window - front_end.hop) // 2
            self._samples = np.pad(block, (lead, 0), "symmetric")
        else:
            self._samples = np.concatenate([self._samples, block])
        self._transform(self._samples)
        while self._end_held >= self._core_start + self._core + front_end.margin:
            yield self._cut(self._core_start + self._core)

    def finish(self) -> Iterator[Chunk]:
        if self._samples is not None:
            self._transform(np.pad(self._samples, (0, self._front_end.window // 2), "symmetric"))
        if self._end_held > self._core_start:
            yield self._cut(self._end_held)

    def _transform(self, samples: Samples) -> None:
        if len(samples) >= self._front_end.window:
            powers = self._front_end.powers(samples)
            self._powers.append(powers)
            self._end_held += len(powers)
            self._samples = samples[len(powers) * self._front_end.hop :]

    def _cut(self, core_end: int) -> Chunk:
        front_end = self._front_end
        held = np.concatenate(self._powers)
        powers = held[: core_end + front_end.margin - self._first_held]
        frames = (self._first_held, self._core_start, core_end)
        times = [self._start + frame * front_end.frame_seconds for frame in frames]

        next_first = max(0, core_end - front_end.margin)
        self._powers = [held[next_first - self._first_held :].copy()]
        self._first_held = next_first
        self._core_start = core_end
        return Chunk(front_end, powers, *times)
