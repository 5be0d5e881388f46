"""What runs a network on one window, and the ONNX Runtime engine."""

import os
from pathlib import Path
from typing import Protocol

import onnxruntime

from harken.audio import Samples
from harken.errors import ModelError
from harken.events import Floats


class Engine(Protocol):
    def __call__(self, window: Samples, /) -> tuple[Floats, Floats]:
        """Map one window of samples to (frames, classes) frame scores and (classes,) clip scores."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_session(graph: Path, threads: int | None = None) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # For Windows, which ignores the variable that `harken` sets.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or usable_cores()
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as cause:  # ONNX Runtime's errors share no narrower base.
        problem = "is damaged, or needs a newer ONNX Runtime" if graph.is_file() else "is missing"
        raise ModelError(f"{graph}: {problem}") from cause


class OnnxEngine:
    """Runs one window at a time: int8 takes one scale per tensor, so batched windows would affect each other."""

    def __init__(self, graph: Path, threads: int | None = None) -> None:
        self._session = open_session(graph, threads)

    def __call__(self, window: Samples) -> tuple[Floats, Floats]:
        frames, clip = self._session.run(["frame_scores", "clip_scores"], {"waveform": window[None]})
        return frames[0], clip[0]
