"""What runs a network on one window, and the names of a network's inputs and outputs."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from harken.audio import Samples
from harken.events import Floats

WAVEFORM = "waveform"
# An optional input of a network with local windows: the first frame of each but the last.
LOCAL_STARTS = "local_starts"

FRAME_SCORES = "frame_scores"  # (frames, classes)
CLIP_SCORES = "clip_scores"  # (classes,)
EMBEDDINGS = "embeddings"  # (frames, width)
OUTPUTS = (FRAME_SCORES, CLIP_SCORES, EMBEDDINGS)
# Only of some networks: (frames, 2, classes), for onsets and for offsets.
EDGE_SCORES = "edge_scores"


class Engine(Protocol):
    """A loaded network. Threads may share it, and it can be pickled."""

    @property
    def outputs(self) -> Collection[str]:
        """The names of what it can give."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever the network, or how it is run, could change a score."""

    def run(self, window: Samples, outputs: Sequence[str]) -> Mapping[str, Floats]:
        """The named outputs for one window of samples."""

    def with_local_starts(self, starts: Sequence[int]) -> "Engine":
        """The same network with its local windows at these frames."""

    def with_threads(self, threads: int) -> "Engine":
        """The same network on this many threads."""

    def side_by_side(self) -> tuple["Engine", int]:
        """For a long recording: an engine with the same scores, and how many threads call it."""
