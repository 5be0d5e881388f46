"""The ONNX Runtime engine."""

import copy
import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from harken.audio import Samples
from harken.detection.engines.base import LOCAL_STARTS, WAVEFORM
from harken.detection.engines.scatter import without_adding_scatters
from harken.errors import ModelError
from harken.events import Floats, Integers
from harken.files import digest
from harken.parallel import usable_cores

# In bytes. A smaller network's steps are too short to share among threads, so each thread gets a
# window of its own. A larger one is too large to load a second time for that.
_LARGEST_SMALL_GRAPH = 64_000_000
# A window of a graph this small takes milliseconds, so it is never shared. Sharing can change the
# last bit of a float32 score, as the order of a sum depends on each thread's part.
_LARGEST_TINY_GRAPH = 8_000_000


def open_session(graph: Path | bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    # For Windows, which ignores the environment variable that `harken` sets.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or usable_cores()
    options.log_severity_level = 4  # Only what is fatal.
    # A planned layout is no faster for a large network, and takes memory beside the first run's.
    options.enable_mem_pattern = isinstance(graph, bytes)
    # Or idle threads would go on spinning between windows, on cores that decoding needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(
        graph,
        options,
        providers=["CPUExecutionProvider"],
        # On a CPU, this fused kernel is several times slower than the two that it replaces.
        disabled_optimizers=["SkipLayerNormFusion"],
    )


class OnnxEngine:
    """Runs one window at a time. In a batch, int8's shared scale would mix their scores."""

    def __init__(self, graph: Path, threads: int | None = None) -> None:
        if not graph.is_file():
            raise ModelError(f"{graph}: is missing")
        size = graph.stat().st_size
        self._tiny = size <= _LARGEST_TINY_GRAPH
        self._small = size <= _LARGEST_SMALL_GRAPH
        # A small graph is held, as the folder may have another model by the time it is needed.
        self._graph = graph.read_bytes() if self._small else graph.absolute()
        self._threads = threads or usable_cores()
        self._extra_inputs: dict[str, Integers] = {}
        try:
            self._graph = without_adding_scatters(graph) or self._graph
            self._session = self._open()
        except Exception as cause:  # ONNX Runtime's errors share no narrower base.
            raise ModelError(f"{graph}: is damaged, or needs a newer ONNX Runtime") from cause

    @property
    def outputs(self) -> list[str]:
        return [output.name for output in self._session.get_outputs()]

    @property
    def fingerprint(self) -> str:
        if isinstance(self._graph, Path):
            checksum = digest(self._graph)
        else:
            checksum = hashlib.sha256(self._graph).hexdigest()
        extra = {name: values.tolist() for name, values in self._extra_inputs.items()}
        return f"onnx {checksum} {extra}"

    def run(self, window: Samples, outputs: Sequence[str]) -> dict[str, Floats]:
        batches = self._session.run(outputs, {WAVEFORM: window[None], **self._extra_inputs})
        return {name: batch[0] for name, batch in zip(outputs, batches, strict=True)}

    def with_local_starts(self, starts: Sequence[int]) -> "OnnxEngine":
        engine = self._copy()
        engine._extra_inputs = {LOCAL_STARTS: np.array(starts, np.int64)}
        return engine

    def with_threads(self, threads: int) -> "OnnxEngine":
        if threads == self._threads:
            return self
        engine = self._copy()
        engine._threads = threads
        if not self._tiny:
            engine._session = engine._open()
        return engine

    def side_by_side(self) -> tuple["OnnxEngine", int]:
        if not self._small:
            return self, 1
        return self._on_one_thread, self._threads

    @cached_property
    def _on_one_thread(self) -> "OnnxEngine":
        return self.with_threads(1)

    def _copy(self) -> "OnnxEngine":
        engine = copy.copy(self)
        engine._session = self._session
        return engine

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        # Only an engine that was unpickled comes here.
        return self._open()

    def _open(self) -> onnxruntime.InferenceSession:
        return open_session(self._graph, 1 if self._tiny else self._threads)

    def __getstate__(self) -> dict[str, Any]:
        sessions = ("_session", "_on_one_thread")
        return {name: value for name, value in vars(self).items() if name not in sessions}
