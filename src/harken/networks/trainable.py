"""What the one training loop needs of a network."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from harken.networks.encoders.base import Encoder
from harken.networks.layers.front_ends import FrontEnd
from harken.networks.settings import Fusion, NetworkSettings


class Prediction(NamedTuple):
    frames: Tensor  # (batch, frames, classes)
    clip: Tensor  # (batch, classes), pooled from the frames
    tags: Tensor | None = None  # (batch, classes), from a tagging head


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
    """Training runs `prepare`, shifts and mixes the result, runs `encode_frozen` once, and `predict` for each model."""

    encoder: Encoder | None

    def __init__(self, settings: NetworkSettings, time_axis: int, steps_per_frame: int) -> None:
        super().__init__()
        self.settings = settings
        # Of what `prepare` returns.
        self.time_axis, self.steps_per_frame = time_axis, steps_per_frame

    @abstractmethod
    def forward(self, waveform: Tensor) -> tuple[Tensor, Tensor]:
        """Detect: map (batch, samples) to frame scores and clip scores."""

    def prepare(self, waveform: Tensor, jitter: bool = False) -> Tensor:
        return waveform

    def encode_frozen(self, prepared: Tensor) -> Any:
        """The work that is the same for student and teacher."""
        return prepared

    @abstractmethod
    def predict(self, shared: Any, /, options: ForwardOptions = PLAIN) -> Prediction: ...

    @abstractmethod
    def parts(self) -> dict[str, list[nn.Parameter]]:
        """The parameters that can be trained, in the groups that a stage sets learning rates for."""
