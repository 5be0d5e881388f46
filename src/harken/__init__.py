"""Sound event detection: which sounds are in a recording, and from when to when."""

import importlib
import os
from typing import TYPE_CHECKING

# ONNX Runtime reads this as it loads, and otherwise reports to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from harken.api.detection import detect
    from harken.api.ensembles import ensemble
    from harken.api.evaluation import evaluate, tune
    from harken.api.models import import_checkpoint, load
    from harken.api.training import train
    from harken.api.viewing import view
    from harken.detection.detector import Detector
    from harken.detection.model import EXAMPLE
    from harken.errors import HarkenError
    from harken.events import Event, Onset, Scores
    from harken.metrics.result import Evaluation

__all__ = [
    "EXAMPLE",
    "Detector",
    "Evaluation",
    "Event",
    "HarkenError",
    "Onset",
    "Scores",
    "detect",
    "ensemble",
    "evaluate",
    "import_checkpoint",
    "load",
    "train",
    "tune",
    "view",
]

_HOMES = {
    "EXAMPLE": "detection.model",
    "Detector": "detection.detector",
    "Event": "events",
    "HarkenError": "errors",
    "Onset": "events",
    "detect": "api.detection",
    "view": "api.viewing",
    "Scores": "events",
    "Evaluation": "metrics.result",
    "evaluate": "api.evaluation",
    "ensemble": "api.ensembles",
    "tune": "api.evaluation",
    "import_checkpoint": "api.models",
    "load": "api.models",
    "train": "api.training",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that `harken --help` loads neither NumPy nor ONNX Runtime.
    if name not in __all__:
        raise AttributeError(f"module 'harken' has no attribute {name!r}")
    return getattr(importlib.import_module(f"harken.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
