"""The options of `evaluate`, `tune` and `ensemble`."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from harken.detection.options import AudioOptions, DetectorOptions, RunOptions
from harken.labels.contents import LabelOptions
from harken.metrics.evaluation import ALL_METRICS, Protocol
from harken.metrics.matching import DEFAULT_COLLAR
from harken.metrics.tally import Metric
from harken.postprocess.settings import METHODS, Method
from harken.settings import Names


class ReferenceOptions(LabelOptions):
    audio: Path | None = None
    """The folder of the reference's recordings, if they are not beside it."""


class EvaluateOptions(ReferenceOptions, DetectorOptions):
    classes: Names | None = None
    """Score only these classes."""

    threshold: float | None = None
    """One threshold for all classes, in place of the model's own, or of 0.5 for score files."""

    plot: Path | None = None
    """A .png, .svg or .pdf file for the PSDS curves, or for the confusion matrix of clips."""

    overwrite: bool = False
    """Replace the plot's file, even if harken did not write it or it was changed."""

    collar: PositiveFloat = DEFAULT_COLLAR
    """Seconds by which an onset or offset may miss, for a sound to count as found."""

    protocol: Protocol = "standard"
    """challenge drops clips without events and keeps 11 of MAESTRO's classes, as DCASE does."""

    metrics: Annotated[tuple[Metric, ...], Field(min_length=1)] = ALL_METRICS
    """Compute only these, for labels that have times."""


class FittingOptions(LabelOptions, AudioOptions, RunOptions):
    """For the commands that fit a model to labelled audio, and write it."""

    methods: tuple[Method, ...] = METHODS
    """Try only these methods of post-processing."""

    overwrite: bool = False
    """Replace a model that is in the output folder."""


class TuneOptions(ReferenceOptions, FittingOptions):
    classes: Names | None = None
    """Tune only these classes."""

    collar: PositiveFloat | None = None
    """Seconds by which an onset or offset may miss. If left out: 0.2, or less for short sounds."""

    false_alarms_per_hour: NonNegativeFloat | None = None
    """Find the most sounds with at most this many false alarms an hour, for each class."""
