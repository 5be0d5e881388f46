"""The detector: audio in, scores and events out, in memory that does not grow with the recording."""

import functools
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from harken.audio import Audio, Mono, Samples, from_blocks, open_mono
from harken.detection.engines.base import Engine
from harken.detection.ensemble import aligned, finest
from harken.detection.live import with_onsets
from harken.detection.windows import Window, cut_windows, stitch
from harken.errors import AudioError, ModelError, UsageError, suggestion
from harken.events import Event, Floats, Onset, Scores, in_time_order
from harken.model.description import Description
from harken.model.timing import Timing
from harken.networks.settings import MatSedSettings
from harken.parallel import in_order
from harken.postprocess.cleaning import clean
from harken.postprocess.cutting import cut_events
from harken.postprocess.settings import Method, Postprocessing, Rule
from harken.settings import explain

log = logging.getLogger(__name__)

# A recording with no more windows is done before an engine for several at once would have loaded.
_WINDOWS_IN_TURN = 4


@dataclass(frozen=True)
class Detector:
    """A model that is ready to run. Get one from `harken.load`."""

    # None for an ensemble, which has members.
    engine: Engine | None
    description: Description
    # The classes that it reports, which may be fewer than the model has.
    classes: tuple[str, ...]
    members: tuple["Detector", ...] = ()
    # Fewer local windows than the model's own, as the first frame of each but the last.
    local_starts: tuple[int, ...] | None = None

    @classmethod
    def of(cls, engine: Engine, description: Description) -> "Detector":
        return cls(engine, description, description.classes)

    def detect(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        channel: int | None = None,
        salvage: bool = False,
    ) -> list[Event]:
        """The events in a file, or in an array recorded at `sample_rate`, in order of onset.

        A damaged file is an error, unless `salvage` asks for what is left of it.
        """
        return self.cut(self.score_stream(open_mono(audio, sample_rate, channel, salvage)))

    def score(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        channel: int | None = None,
        salvage: bool = False,
    ) -> Scores:
        """The frame scores that events are cut from."""
        return Scores.join(list(self.score_stream(open_mono(audio, sample_rate, channel, salvage))))

    def stream(
        self,
        blocks: Iterable[NDArray[Any]],
        sample_rate: int,
        *,
        channel: int | None = None,
        onsets: bool = False,
        hop: float = 0.5,
    ) -> Iterator[Event | Onset]:
        """Each event in consecutive blocks of samples, once it has ended. They are those of the whole recording.

        With `onsets`, the latest audio is also looked at every `hop` seconds, and each sound announced as it begins.
        """
        return self.follow(from_blocks(blocks, sample_rate, channel), hop if onsets else None)

    def using(
        self,
        *,
        classes: Sequence[str] | None = None,
        threshold: float | None = None,
        postprocess: Method | None = None,
        overlap: float | None = None,
        fast: bool = False,
    ) -> "Detector":
        """A detector on the same loaded network, with some of the model's settings replaced.

        `fast` drops the overlap, unless one is given, and all local windows but those needed to cover a window.
        """
        overlap = 0 if fast and overlap is None else overlap
        known = self.description.classes
        wanted = [classes] if isinstance(classes, str) else list(classes or self.classes)
        for label in wanted:
            if label not in known:
                raise UsageError(f"the model has no class {label!r}{suggestion(label, known)}")
        timing = self.description.timing
        try:
            postprocessing = self.description.postprocessing.overridden(postprocess, threshold)
            if overlap is not None:
                timing = Timing.model_validate(
                    timing.model_dump() | {"overlap": np.round(overlap * timing.sample_rate)}
                )
        except ValidationError as cause:
            raise UsageError(explain(cause)) from cause
        description = self.description.model_copy(
            update={"postprocessing": postprocessing, "timing": timing}
        )
        members = tuple(member.using(overlap=overlap, fast=fast) for member in self.members)
        starts = self._fewest_starts() if fast else self.local_starts
        return Detector(self.engine, description, tuple(dict.fromkeys(wanted)), members, starts)

    def _fewest_starts(self) -> tuple[int, ...] | None:
        network, encoder = self.description.network, self.description.encoder
        starts = (
            network.fewest_starts(encoder.kind)
            if isinstance(network, MatSedSettings) and encoder
            else None
        )
        if starts and self.engine and not self.engine.takes_starts:
            log.warning(
                "This model's graph has fixed local windows; import or train it again to thin them"
            )
            return None
        return starts

    def unfiltered(self) -> "Detector":
        """A detector whose scores are what the filters or boxes would be given."""
        bare = Postprocessing(
            weak_mask=self.description.postprocessing.weak_mask, default=Rule(method="none")
        )
        return replace(
            self, description=self.description.model_copy(update={"postprocessing": bare})
        )

    @property
    def thresholds(self) -> dict[str, float]:
        return {
            label: self.description.postprocessing.rule(label).threshold for label in self.classes
        }

    def follow(self, mono: Mono, hop: float | None = None) -> Iterator[Event | Onset]:
        if hop is None:
            return self._ended(mono)
        timing = self.description.timing
        if not 0 < hop <= timing.window / timing.sample_rate:
            raise UsageError(
                f"the hop must be above 0, and at most the window's {timing.window / timing.sample_rate:g} s"
            )
        return with_onsets(
            mono, timing, hop, self._ended, lambda latest: self.detect(latest, timing.sample_rate)
        )

    def _ended(self, mono: Mono) -> Iterator[Event]:
        return cut_events(
            self.score_stream(replace(mono, live=True)), list(self.thresholds.values())
        )

    def cut(self, pieces: Iterable[Scores]) -> list[Event]:
        """The events in one recording's scores."""
        return in_time_order(cut_events(pieces, list(self.thresholds.values())))

    def score_stream(self, mono: Mono) -> Iterator[Scores]:
        """The same scores as `score`, in consecutive pieces, as they become known."""
        timing, frames, end = self.description.timing, 0, 0.0

        def raw_blocks() -> Iterator[Floats]:
            nonlocal end
            for block, end in self._blended(mono) if self.members else self._stitched(mono):  # noqa: B007 (read below)
                yield block

        rules = [self.description.postprocessing.rule(label) for label in self.classes]
        for values in clean(raw_blocks(), rules, timing.frame_seconds):
            edges = np.arange(frames, frames + len(values) + 1) * timing.frame / timing.sample_rate
            frames += len(values)
            yield Scores(values, np.minimum(edges, end), self.classes)

    def _stitched(self, mono: Mono) -> Iterator[tuple[Floats, float]]:
        """Blocks of the network's scores, each with the seconds of audio read so far."""
        timing, samples = self.description.timing, 0
        columns = [self.description.classes.index(label) for label in self.classes]

        def counted_blocks() -> Iterator[Samples]:
            nonlocal samples
            for block in mono.at(timing.sample_rate):
                samples += len(block)
                yield block

        scored = self._scored(cut_windows(counted_blocks(), timing), mono)
        for block in stitch((window, scores[:, columns]) for window, scores in scored):
            yield block, samples / timing.sample_rate

    def _scored(self, windows: Iterator[Window], mono: Mono) -> Iterator[tuple[Window, Floats]]:
        def score(engine: Engine, window: Window) -> tuple[Window, Floats]:
            return window, self._score_window(engine, window.samples, mono.name)

        assert self.engine is not None
        # Reading ahead in live audio would hold finished scores back until more had come.
        for window in itertools.islice(windows, None if mono.live else _WINDOWS_IN_TURN):
            yield score(self.engine, window)
        if following := next(windows, None):
            engine, threads = self.engine.side_by_side()
            work, rest = functools.partial(score, engine), itertools.chain([following], windows)
            yield from (
                in_order(work, rest, threads, ahead=2 * threads) if threads > 1 else map(work, rest)
            )

    def _blended(self, mono: Mono) -> Iterator[tuple[Floats, float]]:
        method: Method | None = None if self.description.postprocessing.weak_mask else "none"
        members = [
            member.unfiltered().using(classes=self.classes, postprocess=method)
            for member in self.members
        ]
        streams = [
            member.score_stream(copy)
            for member, copy in zip(members, mono.copies(len(members)), strict=True)
        ]
        for stacked, times in aligned(streams, finest(member.description for member in members)):
            yield stacked @ np.array(self.description.members, np.float32), times[-1]

    def _score_window(self, engine: Engine, window: Samples, name: str) -> Floats:
        shape = (self.description.timing.frames, len(self.description.classes))
        if not window.any():
            return np.zeros(
                shape, np.float32
            )  # Digital silence holds no sound, whatever a network makes of it.
        frames, clip = engine(window, self.local_starts)
        if frames.shape != shape:
            raise ModelError(
                f"the network gives scores of shape {frames.shape}, and model.json says {shape}"
            )
        if np.isnan(frames).any():
            raise AudioError(
                f"{name}: the network gave NaN scores, on samples as large as {abs(window).max():.3g}"
            )
        return frames * clip if self.description.postprocessing.weak_mask else frames
