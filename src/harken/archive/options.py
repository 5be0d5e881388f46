"""The options of every command that lists events."""

from harken.audio.clock import ClockOptions
from harken.detection.options import AudioOptions
from harken.labels.detected import WriterOptions
from harken.labels.formats import FormatName


class OutputOptions(AudioOptions, WriterOptions, ClockOptions):
    """How recordings are read, and how their events are written."""

    format: FormatName | None = None
    """If left out, the output's suffix decides, and otherwise it is tsv."""

    overwrite: bool = False
    """Also replace files that harken did not write, or that have been changed since."""

    progress: bool = False
    """Show a progress bar even where there is no terminal, as in a notebook."""
