"""Running a network over a recording of any length, in memory that does not grow with it."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from harken.audio import Mono, Samples
from harken.detection.engines.base import CLIP_SCORES, EDGE_SCORES, EMBEDDINGS, FRAME_SCORES, Engine
from harken.detection.windows import Window, cut_windows, samples_lacking, stitch
from harken.errors import AudioError, ModelError, UsageError
from harken.events import Embeddings, Floats, Scores
from harken.model.description import Description
from harken.parallel import in_order

# A recording with no more windows is done before an engine for several at once would have loaded.
_WINDOWS_IN_TURN = 4

# Maps one window of samples to (frames, columns).
WindowWork = Callable[[Engine, Samples], Floats]


class Runner(Protocol):
    """A model's outputs for a recording, piece by piece, before any post-processing."""

    @property
    def description(self) -> Description: ...

    @property
    def fingerprint(self) -> str:
        """Changes whenever a score could."""

    @property
    def has_edges(self) -> bool:
        """Whether its scores come with those of onsets and offsets."""

    def scores(self, mono: Mono, classes: Sequence[str], weak_mask: bool) -> Iterator[Scores]:
        """With `weak_mask`, frame scores are multiplied by their window's clip score."""

    def embeddings(self, mono: Mono) -> Iterator[Embeddings]: ...

    def using(self, overlap: float | None, fast: bool, threads: int | None) -> "Runner":
        """The same network, with these settings where they are given."""


@dataclass(frozen=True, eq=False)
class NetworkRunner:
    """Cuts a recording into windows, runs one network on each, and stitches the outputs."""

    engine: Engine
    description: Description

    @property
    def fingerprint(self) -> str:
        settings = self.description.model_dump_json(exclude={"provenance"})
        return f"{self.engine.fingerprint} {settings}"

    @property
    def has_edges(self) -> bool:
        return EDGE_SCORES in self.engine.outputs

    def scores(self, mono: Mono, classes: Sequence[str], weak_mask: bool) -> Iterator[Scores]:
        columns = np.array([self.description.classes.index(label) for label in classes], np.intp)
        has_edges = self.has_edges

        def score(engine: Engine, window: Samples) -> Floats:
            layers = self._score_window(engine, window, has_edges, weak_mask, mono.name)
            return layers.take(columns, axis=2).reshape(len(layers), -1)

        for values, times in self._stream(mono, score):
            layers = values.reshape(len(values), 3 if has_edges else 1, len(columns))
            yield Scores.of_layers(layers, times, classes)

    def embeddings(self, mono: Mono) -> Iterator[Embeddings]:
        if EMBEDDINGS not in self.engine.outputs:
            raise ModelError(
                "this model's graph gives no embeddings; with its weights, `engine=torch` does"
            )

        def embed(engine: Engine, window: Samples) -> Floats:
            return engine.run(window, [EMBEDDINGS])[EMBEDDINGS]

        return itertools.starmap(Embeddings, self._stream(mono, embed))

    def using(self, overlap: float | None, fast: bool, threads: int | None) -> "NetworkRunner":
        runner = self
        if overlap is not None:
            runner = replace(runner, description=with_overlap(self.description, overlap))
        if threads is not None:
            runner = replace(runner, engine=runner.engine.with_threads(threads))
        starts = self.description.fast_starts
        if fast and starts:
            runner = replace(runner, engine=runner.engine.with_local_starts(starts))
        return runner

    def _stream(self, mono: Mono, work: WindowWork) -> Iterator[tuple[Floats, Floats]]:
        """Pieces of (frames, columns), each with its frames' edges in seconds."""
        timing = self.description.timing
        samples_read = 0
        frames_done = 0

        def lacking() -> int:
            return samples_lacking(samples_read, timing)

        def counted_blocks() -> Iterator[Samples]:
            nonlocal samples_read
            for block in mono.at(timing.sample_rate, lacking):
                samples_read += len(block)
                yield block

        windows = cut_windows(counted_blocks(), timing)
        for values in stitch(self._run_windows(windows, work, mono.live)):
            edges = timing.frame * np.arange(frames_done, frames_done + len(values) + 1)
            frames_done += len(values)
            # The last frame ends with the recording.
            yield values, np.minimum(edges, samples_read) / timing.sample_rate

    def _run_windows(
        self, windows: Iterator[Window], work: WindowWork, live: bool
    ) -> Iterator[tuple[Window, Floats]]:
        def run(engine: Engine, window: Window) -> tuple[Window, Floats]:
            return window, work(engine, window.samples)

        # Reading ahead in live audio would hold finished scores back until more had come.
        for window in itertools.islice(windows, None if live else _WINDOWS_IN_TURN):
            yield run(self.engine, window)
        following = next(windows, None)
        if following is None:
            return
        rest = itertools.chain([following], windows)
        engine, threads = self.engine.side_by_side()
        run_on_engine = functools.partial(run, engine)
        if threads == 1:
            yield from map(run_on_engine, rest)
        else:
            yield from in_order(run_on_engine, rest, threads, ahead=2 * threads)

    def _score_window(
        self, engine: Engine, window: Samples, has_edges: bool, weak_mask: bool, name: str
    ) -> Floats:
        """One window's scores, as `Scores.layers`."""
        frames = self.description.timing.frames
        classes = len(self.description.classes)
        if not (window[0] or window.any()):  # The first sample mostly spares the search.
            # Digital silence holds no sound, whatever a network makes of it.
            return np.zeros((frames, 3 if has_edges else 1, classes), np.float32)
        wanted = [FRAME_SCORES, CLIP_SCORES]
        outputs = engine.run(window, [*wanted, EDGE_SCORES] if has_edges else wanted)
        scores = outputs[FRAME_SCORES]
        shape = (frames, classes)
        if scores.shape != shape:
            raise ModelError(
                f"the network gives scores of shape {scores.shape}, and model.json says {shape}"
            )
        if np.isnan(scores).any():
            peak = np.abs(window).max()
            raise AudioError(
                f"{name}: the network gave NaN scores, on samples as large as {peak:.3g}"
            )
        if weak_mask:
            scores = scores * outputs[CLIP_SCORES]
        if has_edges:
            return np.concatenate([scores[:, None], outputs[EDGE_SCORES]], axis=1)
        return scores[:, None]


def with_overlap(description: Description, seconds: float) -> Description:
    """The same model, with windows that share this many seconds."""
    timing = description.timing
    overlap = round(seconds * timing.sample_rate)
    if overlap + timing.frame > timing.window:
        window = timing.window / timing.sample_rate
        raise UsageError(
            f"`overlap=` must be at least a frame shorter than the {window:g} s window"
        )
    timing = timing.model_copy(update={"overlap": overlap})
    return description.model_copy(update={"timing": timing})
