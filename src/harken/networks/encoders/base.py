"""What every encoder offers: a spectrogram in, and each layer's output in turn."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from torch import Tensor, nn

from harken.networks.layers.front_ends import FrontEnd
from harken.networks.settings import EncoderSettings


class LayerShape(NamedTuple):
    width: int
    # Spectra from one column to the next.
    stride: int


class Encoder(nn.Module, ABC):
    """A layer's output is a grid of tokens, with rows for frequency and columns for time.

    A Transformer holds it as (batch, tokens, width), and a CNN as (batch, rows, columns, width).
    A subclass is built from the settings and the name of the STFT's window.
    """

    # Tokens at the front that stand for the whole input, and have no time.
    untimed = 0

    def __init__(
        self,
        settings: EncoderSettings,
        front_end: FrontEnd,
        blocks: Iterable[nn.Module],
        norm: nn.Module,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.front_end = front_end
        self.blocks = nn.ModuleList(blocks)
        # For the last layer's output.
        self.norm = norm

    @abstractmethod
    def embed(self, mel: Tensor) -> Tensor:
        """Map (batch, bands, spectra) to the first layer's input."""

    @abstractmethod
    def grid(self, tokens: Tensor) -> Tensor:
        """Of a layer's output, the tokens that have a time: (batch, rows, columns, width)."""

    @abstractmethod
    def times(self, tokens: Tensor, layer: int) -> Tensor:
        """The seconds at the middle of each timed token of a layer's output, in the order held."""

    def shape(self, layer: int) -> LayerShape:
        """The width and the stride of a layer, counted from 1."""
        return LayerShape(self.settings.layer_width(layer), self.settings.stride)

    def forward(self, mel: Tensor) -> Iterator[Tensor]:
        """Each layer's output in turn. A layer that is not asked for is not run."""
        return self.run_layers(self.embed(mel))

    def run_layers(self, tokens: Tensor, done: int = 0) -> Iterator[Tensor]:
        """The same from tokens that have been through `done` layers."""
        for block in list(self.blocks)[done:]:
            tokens = block(tokens)
            yield tokens

    def train(self, mode: bool = True) -> Self:
        """A frozen encoder stays in eval mode, so that its features do not change."""
        learns = any(parameter.requires_grad for parameter in self.parameters())
        return super().train(mode and learns)
