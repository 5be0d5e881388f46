"""How a model's input and output lie in time."""

from typing import Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from harken.networks.settings import EncoderSettings, NetworkSettings
from harken.settings import Settings


class Timing(Settings):
    """How a graph's input and output lie in time, all in samples so that nothing drifts."""

    sample_rate: PositiveInt
    window: PositiveInt
    frame: PositiveInt
    overlap: NonNegativeInt

    @property
    def frames(self) -> int:
        return self.window // self.frame

    @property
    def frame_seconds(self) -> float:
        return self.frame / self.sample_rate

    @model_validator(mode="after")
    def _advances(self) -> Self:
        if self.overlap + self.frame > self.window:
            raise ValueError("the overlap must be at least a frame shorter than the window")
        return self

    @classmethod
    def of(cls, encoder: EncoderSettings | None, network: NetworkSettings) -> Self:
        rate = network.heard_rate(encoder)
        window, frame, overlap = (
            round(rate * time) for time in (network.window, network.frame, network.overlap)
        )
        return cls(
            sample_rate=round(rate * network.time_expansion),
            window=window,
            frame=frame,
            overlap=overlap,
        )
