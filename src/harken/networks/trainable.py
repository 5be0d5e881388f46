"""What detecting and the one training loop need of a network."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from harken.networks.layers.front_ends import FrontEnd
from harken.networks.settings import Fusion, NetworkSettings

# What a detector's `forward` gives. The names are also those of the exported graph's outputs.
Outputs = dict[str, Tensor]


def named_outputs(
    frame_scores: Tensor, clip_scores: Tensor, embeddings: Tensor, edge_scores: Tensor | None = None
) -> Outputs:
    """The embeddings are (batch, frames, width), and the scores are as in `Prediction`."""
    outputs = {"frame_scores": frame_scores, "clip_scores": clip_scores, "embeddings": embeddings}
    return outputs if edge_scores is None else outputs | {"edge_scores": edge_scores}


class Prediction(NamedTuple):
    """What the losses are computed from."""

    frames: Tensor  # (batch, frames, classes)
    clip: Tensor  # (batch, classes), pooled from the frames
    tags: Tensor | None = None  # (batch, classes), from a tagging head
    edges: Tensor | None = None  # (batch, frames, 2, classes), for onsets and offsets


class ForwardOptions(NamedTuple):
    """How to run a network once."""

    fusion: Fusion | None = None
    temperature: float = 1.0
    # Applied to the spectrogram, given the front end that made it.
    distort: Callable[[Tensor, FrontEnd], Tensor] = lambda mel, _: mel
    # (batch, classes): the classes that each clip's set annotates. Pooling must not see the others.
    annotated: Tensor | None = None
    # The first frames of the local windows before the last, in the place of the fusion's own.
    local_starts: Tensor | None = None


PLAIN = ForwardOptions()


class Trainable(nn.Module, ABC):
    """A network that can be trained.

    A training step runs `prepare`, shifts and mixes the result, runs `encode_frozen` once, and
    then `predict` for the student and for the teacher.
    """

    def __init__(self, settings: NetworkSettings, time_axis: int, steps_per_frame: int) -> None:
        """`time_axis` and `steps_per_frame` describe what `prepare` returns."""
        super().__init__()
        self.settings = settings
        self.time_axis = time_axis
        self.steps_per_frame = steps_per_frame

    @abstractmethod
    def forward(self, waveform: Tensor) -> Outputs:
        """Detect in (batch, samples)."""

    def as_detector(self, fusion: Fusion | None) -> nn.Module:
        """The same weights as a detector that uses these local windows, if it can use any."""
        return self

    def prepare(self, inputs: Tensor, /, jitter: bool = False) -> Tensor:
        """Map a training batch's inputs to what is shifted and mixed."""
        return inputs

    def prepare_audio(self, waveform: Tensor) -> Tensor:
        """The same for (batch, samples), even where training batches hold something else."""
        return self.prepare(waveform)

    def encode_frozen(self, prepared: Tensor) -> Any:
        """The work that is the same for student and teacher."""
        return prepared

    @abstractmethod
    def predict(self, encoded: Any, /, options: ForwardOptions = PLAIN) -> Prediction:
        """Finish from what `encode_frozen` gave."""

    @abstractmethod
    def parts(self) -> dict[str, list[nn.Parameter]]:
        """The parameters that can be trained, in the groups that a stage gives learning rates."""
