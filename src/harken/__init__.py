"""Sound event detection: which sounds are in a recording, and from when to when."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harken.api import import_checkpoint, load, train
    from harken.detection.detector import Detector
    from harken.detection.model import EXAMPLE
    from harken.errors import HarkenError
    from harken.events import Event, Scores

__all__ = ["EXAMPLE", "Detector", "Event", "HarkenError", "Scores", "import_checkpoint", "load", "train"]

_HOMES = {
    "EXAMPLE": "detection.model",
    "Detector": "detection.detector",
    "Event": "events",
    "HarkenError": "errors",
    "Scores": "events",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that `harken --help` loads neither NumPy nor ONNX Runtime.
    if name not in __all__:
        raise AttributeError(f"module 'harken' has no attribute {name!r}")
    return getattr(importlib.import_module(f"harken.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
