"""The options of every command that runs a model."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from harken.postprocess.settings import Method
from harken.settings import Fraction, Names, Options

EngineName = Literal["onnx", "torch"]
Device = Literal["cpu", "cuda"]


class RunOptions(Options):
    """Where a network runs."""

    engine: EngineName | None = None
    """What runs the network: onnx on a CPU and torch on CUDA, if left out."""

    device: Device = "cpu"
    """Where the network runs."""

    threads: PositiveInt | None = None
    """The number of processor cores to use. All, if left out."""

    @property
    def on_onnx(self) -> bool:
        return self.engine != "torch" and self.device == "cpu"

    @model_validator(mode="after")
    def _engine_suits_device(self) -> Self:
        if self.engine == "onnx" and self.device == "cuda":
            raise ValueError("the onnx engine runs on the CPU only; CUDA needs the torch engine")
        return self


class AudioOptions(Options):
    """How a recording is read."""

    channel: PositiveInt | None = None
    """Use this channel, counted from 1, and not the mix of all."""

    salvage: bool = False
    """Use what is left of a damaged file, though later times may be early."""


class EventOptions(Options):
    """Which events a detector reports. What is left out stays as the model has it."""

    classes: Names | None = None
    """Report only these classes."""

    exclude: Names | None = None
    """Leave these classes out."""

    threshold: Fraction | None = None
    """One threshold from 0 to 1 for all classes, in place of the model's own."""

    merge_gap: NonNegativeFloat | None = None
    """Join events of one class that are at most this many seconds apart."""

    min_duration: NonNegativeFloat | None = None
    """Drop events that are shorter than this many seconds, after joining."""

    postprocess: Method | None = None
    """One method for all classes, in place of the model's own."""

    overlap: NonNegativeFloat | None = None
    """Seconds that consecutive windows share."""

    fast: bool = False
    """Trade a little accuracy for speed: no overlap, and the fewest local windows."""


class DetectorOptions(RunOptions, AudioOptions, EventOptions):
    """All that decides which events a model finds in a recording."""
