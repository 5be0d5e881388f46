"""Sound event detection: which sounds are in a recording, and from when to when."""

import os

import lazy_loader

# ONNX Runtime reads this as it loads, and otherwise reports to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# The public names are listed in `__init__.pyi`. Each is imported on first use, so that
# `harken --help` loads neither NumPy nor ONNX Runtime.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
