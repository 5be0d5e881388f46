"""The ONNX Runtime engine."""

import copy
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from harken.audio import Samples
from harken.detection.engines.base import Engine
from harken.errors import ModelError
from harken.events import Floats
from harken.parallel import usable_cores

# An optional input of a graph with local windows: the first frame of each but the last.
LOCAL_STARTS = "local_starts"
# A small network's steps are too short to share among threads. A large one is too large to load twice.
_LARGEST_SIDE_BY_SIDE = 64_000_000


def open_session(graph: Path, threads: int | None = None) -> onnxruntime.InferenceSession:
    try:
        return _session(graph, threads or usable_cores())
    except Exception as cause:  # ONNX Runtime's errors share no narrower base.
        problem = "is damaged, or needs a newer ONNX Runtime" if graph.is_file() else "is missing"
        raise ModelError(f"{graph}: {problem}") from cause


def _session(graph: Path | bytes, threads: int) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # For Windows, which ignores the variable that `harken` sets.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Or idle threads would go on spinning between windows, on cores that decoding needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # On a CPU, that fused kernel is several times slower than the two that it replaces.
    slower = ["SkipLayerNormFusion"]
    return onnxruntime.InferenceSession(
        graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=slower
    )


class OnnxEngine:
    """Runs one window at a time: int8 takes one scale per tensor, so batched windows would affect each other."""

    def __init__(self, graph: Path, threads: int | None = None) -> None:
        self._threads = threads or usable_cores()
        # Held, and not read again later, when the folder may hold another model.
        small = (
            self._threads > 1 and graph.is_file() and graph.stat().st_size <= _LARGEST_SIDE_BY_SIDE
        )
        self._contents = graph.read_bytes() if small else None
        self._session = open_session(graph, self._threads)
        self.takes_starts = LOCAL_STARTS in {
            each.name for each in self._session.get_overridable_initializers()
        }

    def __call__(
        self, window: Samples, local_starts: Sequence[int] | None = None
    ) -> tuple[Floats, Floats]:
        starts = {} if local_starts is None else {LOCAL_STARTS: np.array(local_starts, np.int64)}
        frames, clip = self._session.run(
            ["frame_scores", "clip_scores"], {"waveform": window[None], **starts}
        )
        return frames[0], clip[0]

    def side_by_side(self) -> tuple[Engine, int]:
        return self._on_one_thread if self._contents else (self, 1)

    @cached_property
    def _on_one_thread(self) -> tuple[Engine, int]:
        assert self._contents
        engine = copy.copy(self)
        engine._session = _session(self._contents, 1)
        return engine, self._threads
