"""The detector: a runner, which gives scores, and the rules that turn them into events."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harken.audio import Audio, Mono, from_blocks, open_mono
from harken.detection.engines.base import Engine
from harken.detection.live import with_onsets
from harken.detection.options import EventOptions
from harken.detection.runner import NetworkRunner, Runner
from harken.errors import UsageError, some_of, suggestion
from harken.events import Band, Embeddings, Event, Events, Floats, Onset, Scores, in_time_order
from harken.model.description import Description
from harken.postprocess.cleaning import clean
from harken.postprocess.cutting import cut_events
from harken.postprocess.settings import Postprocessing, Rule

# So many scores, a quarter of a megabyte, are cleaned and cut together.
_SCORES_AT_ONCE = 1 << 16


@dataclass(frozen=True, repr=False)
class Detector:
    """A model that is ready to run. Get one from `harken.load`."""

    runner: Runner
    postprocessing: Postprocessing
    # The classes that it reports, which may be fewer than the model has.
    classes: tuple[str, ...]
    name: str = "model"
    # In seconds. Events of a class are joined across such gaps, and then dropped if too short.
    merge_gap: float = 0.0
    min_duration: float = 0.0

    @classmethod
    def of(cls, engine: Engine, description: Description) -> "Detector":
        """One network, under its own rules."""
        return cls.of_runner(NetworkRunner(engine, description))

    @classmethod
    def of_runner(cls, runner: Runner) -> "Detector":
        return cls(runner, runner.description.postprocessing, runner.description.classes)

    def __repr__(self) -> str:
        return f"<Detector {self.name!r} of {some_of(self.classes)}>"

    @property
    def description(self) -> Description:
        """The model's description, with this detector's rules in it."""
        return self.runner.description.model_copy(update={"postprocessing": self.postprocessing})

    @property
    def thresholds(self) -> dict[str, float]:
        return {label: self.postprocessing.rule(label).threshold for label in self.classes}

    @property
    def fingerprint(self) -> str:
        """Changes whenever an event could."""
        rules = self.postprocessing.model_dump_json()
        return repr(
            [self.runner.fingerprint, rules, self.classes, self.merge_gap, self.min_duration]
        )

    def detect(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        channel: int | None = None,
        salvage: bool = False,
    ) -> Events:
        """The events in a file, or in an array recorded at `sample_rate`, in order of onset.

        A damaged file is an error, unless `salvage` asks for what is left of it.
        """
        mono = open_mono(audio, sample_rate, channel, salvage)
        return self.cut(self.score_stream(mono))

    def score(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        channel: int | None = None,
        salvage: bool = False,
    ) -> Scores:
        """The frame scores that events are cut from."""
        mono = open_mono(audio, sample_rate, channel, salvage)
        return Scores.join(list(self.score_stream(mono)))

    def embed(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        channel: int | None = None,
        salvage: bool = False,
    ) -> Embeddings:
        """The network's features for each frame, to cluster sounds or to train a classifier on."""
        mono = open_mono(audio, sample_rate, channel, salvage)
        return Embeddings.join(list(self.runner.embeddings(mono)))

    def stream(
        self,
        blocks: Iterable[NDArray[Any]],
        sample_rate: int,
        *,
        channel: int | None = None,
        onsets: bool = False,
        hop: float = 0.5,
    ) -> Iterator[Event | Onset]:
        """The events in consecutive blocks of samples, each once it has ended.

        They are those of the whole recording. With `onsets`, the latest audio is also scored every
        `hop` seconds, and each sound is announced as it begins.
        """
        return self.follow(from_blocks(blocks, sample_rate, channel), hop if onsets else None)

    def using(self, **options: Any) -> "Detector":
        """A detector on the same loaded network, with some of the model's settings replaced.

        The options are `classes`, `exclude`, `threshold`, `merge_gap`, `min_duration`,
        `postprocess`, `overlap` and `fast`, as `harken detect` has them.
        """
        chosen = EventOptions.of(options)
        overlap = chosen.overlap
        if chosen.fast and overlap is None:
            overlap = 0.0
        lengths = chosen.model_dump(include={"merge_gap", "min_duration"}, exclude_none=True)
        return replace(
            self,
            runner=self.runner.using(overlap, chosen.fast, threads=None),
            postprocessing=self.postprocessing.overridden(chosen.postprocess, chosen.threshold),
            classes=self._chosen_classes(chosen.classes or self.classes, chosen.exclude or ()),
            **lengths,
        )

    def with_threads(self, threads: int) -> "Detector":
        return replace(self, runner=self.runner.using(None, fast=False, threads=threads))

    def unfiltered(self) -> "Detector":
        """A detector whose scores are what the post-processing methods would be given."""
        bare = Postprocessing(weak_mask=self.postprocessing.weak_mask, default=Rule(method="none"))
        return replace(self, postprocessing=bare)

    def follow(self, mono: Mono, hop: float | None = None) -> Iterator[Event | Onset]:
        """The events in audio that is still arriving, and with a `hop` also their onsets."""
        if hop is None:
            return self._live_events(mono)
        timing = self.runner.description.timing
        window = timing.window / timing.sample_rate
        if not 0 < hop <= window:
            raise UsageError(f"`hop=` must be above 0, and at most the window's {window:g} s")

        def detect_latest(samples: Floats) -> list[Event]:
            return self.detect(samples, timing.sample_rate)

        return with_onsets(mono, timing, hop, self._live_events, detect_latest)

    def cut(self, pieces: Iterable[Scores]) -> Events:
        """The events in one recording's scores, in order of onset."""
        return Events(in_time_order(self.cut_stream(pieces)))

    def cut_stream(self, pieces: Iterable[Scores]) -> Iterator[Event]:
        """The same events, each as soon as it is certain."""
        thresholds = list(self.thresholds.values())
        bands = self.runner.description.bands
        for event in cut_events(pieces, thresholds, self.merge_gap, self.min_duration):
            band = bands.get(event.label)
            yield replace(event, band=Band(*band)) if band else event

    def score_stream(self, mono: Mono) -> Iterator[Scores]:
        """The same scores as `score`, in consecutive pieces, as they become known."""
        pieces = self.runner.scores(mono, self.classes, self.postprocessing.weak_mask)
        rules = [self.postprocessing.rule(label) for label in self.classes]
        if all(rule.method == "none" for rule in rules):
            yield from pieces  # With any onset and offset scores, which tuning needs.
            return
        timing = self.runner.description.timing
        seconds_scored = 0.0
        frames_done = 0

        def raw_blocks() -> Iterator[Floats]:
            nonlocal seconds_scored
            for piece in pieces if mono.live else _gathered(pieces):
                seconds_scored = float(piece.times[-1])
                yield piece.layers

        for values in clean(raw_blocks(), rules, timing.frame_seconds):
            frames = np.arange(frames_done, frames_done + len(values) + 1)
            frames_done += len(values)
            edges = frames * timing.frame / timing.sample_rate
            yield Scores(values, np.minimum(edges, seconds_scored), self.classes)

    def _live_events(self, mono: Mono) -> Iterator[Event]:
        return self.cut_stream(self.score_stream(replace(mono, live=True)))

    def _chosen_classes(self, wanted: Sequence[str], excluded: Sequence[str]) -> tuple[str, ...]:
        known = self.runner.description.classes
        for label in (*wanted, *excluded):
            if label not in known:
                raise UsageError(f"the model has no class {label!r}{suggestion(label, known)}")
        classes = tuple(label for label in dict.fromkeys(wanted) if label not in excluded)
        if not classes:
            raise UsageError("`exclude=` leaves no class to report")
        return classes


def _gathered(pieces: Iterable[Scores]) -> Iterator[Scores]:
    """Fewer and longer pieces. Cleaning one window's scores can take as long as a small network."""
    held: list[Scores] = []
    size = 0
    for piece in pieces:
        held.append(piece)
        size += piece.values.size
        if size >= _SCORES_AT_ONCE:
            yield Scores.join(held)
            held = []
            size = 0
    if held:
        yield Scores.join(held)
