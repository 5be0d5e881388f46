"""MAT-SED's backbone: from a waveform to the encoder's features, of a window or its local ones."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from harken.networks.encoders.base import Encoder
from harken.networks.layers.features import extend, local_features, standardise, to_frames
from harken.networks.layers.loops import traced_for_each
from harken.networks.settings import Fusion, MatSedSettings

# On a CPU. More would outgrow its caches, and fewer would read the weights more often.
_LOCAL_WINDOWS_AT_ONCE = 6

# Maps the tapped layers, each (batch, rows, columns, width), to (batch, columns, any width).
Pool = Callable[[list[Tensor]], Tensor]


@dataclass(frozen=True)
class Backbone:
    """An encoder on a MAT-SED's timing. It is no module, so it adds nothing to weights' keys."""

    encoder: Encoder
    settings: MatSedSettings

    @property
    def width(self) -> int:
        return self.encoder.shape(self.encoder.settings.taps[0]).width

    @property
    def stride(self) -> int:
        """Spectra from one column of the tapped layers to the next."""
        return self.encoder.shape(self.encoder.settings.taps[0]).stride

    @property
    def frozen_layers(self) -> tuple[int, ...]:
        """The layers that the head reads: the taps, and then the last layer if it is no tap."""
        taps = self.encoder.settings.taps
        last = self.encoder.settings.layers
        return taps if taps[-1] == last else (*taps, last)

    def spectrogram(self, waveform: Tensor, jitter: bool = False) -> Tensor:
        """Map (batch, samples) to (batch, bands, spectra), with the spectra of every frame."""
        if self.settings.remove_offset:
            waveform = _without_offset(waveform)
        if self.settings.most_gain:
            faintest_peak = 10 ** (-self.settings.most_gain / 20)
            waveform = waveform / waveform.abs().amax(dim=1, keepdim=True).clamp(min=faintest_peak)
        mel = self.encoder.front_end(waveform, jitter)
        if mel.shape[-1] == self.settings.spectra:
            return mel
        return extend(mel.mT, self.settings.spectra).mT

    def layers_to_last_tap(self, mel: Tensor) -> list[Tensor]:
        return list(itertools.islice(self.encoder(mel), max(self.encoder.settings.taps)))

    def tapped(self, layers: list[Tensor]) -> list[Tensor]:
        """Of each layer's output, the taps, as (batch, rows, columns, width)."""
        return [self.encoder.grid(layers[tap - 1]) for tap in self.encoder.settings.taps]

    def whole_window(self, columns: Tensor) -> Tensor:
        """Map the whole window's (batch, columns, width) to its frames."""
        # Patches do not overhang the spectrogram, so PaSST and BEATs come up short.
        needed = math.ceil(self.settings.spectra / self.stride)
        return self._to_frames(extend(columns, needed))[:, : self.settings.frames]

    def local_windows(
        self, mel: Tensor, pool: Pool, fusion: Fusion, starts: Tensor | None = None
    ) -> Tensor:
        """(batch, frames, width) from local windows, each encoded on its own."""

        def encode_together(windows: Tensor) -> Tensor:
            return self._to_frames(pool(self.tapped(self.layers_to_last_tap(windows))))

        def encode(windows: Tensor) -> Tensor:
            if torch.compiler.is_exporting():
                # One at a time, they stay in the cache and each gets int8 scales of its own.
                return traced_for_each(encode_together, windows)
            parts = windows.split(_LOCAL_WINDOWS_AT_ONCE) if windows.is_cpu else [windows]
            return torch.cat([encode_together(part) for part in parts])

        return local_features(mel, encode, fusion, self.settings.spectra_per_frame, starts)

    def frozen_features(self, mel: Tensor) -> Tensor:
        """All that a frozen encoder adds: (batch, columns, frozen layers, width)."""
        layers = list(self.encoder(mel))
        return _standardised([self.encoder.grid(layers[each - 1]) for each in self.frozen_layers])

    def frozen_local_features(self, mel: Tensor, fusion: Fusion) -> Tensor:
        """The same from local windows: (batch, frames, taps, width)."""
        features = self.local_windows(mel, lambda grids: _standardised(grids).flatten(2), fusion)
        return features.unflatten(2, (-1, self.width))

    def _to_frames(self, columns: Tensor) -> Tensor:
        return to_frames(columns, self.stride, self.settings.spectra_per_frame)


def _without_offset(waveform: Tensor) -> Tensor:
    # The zeros that pad a short recording have no offset, and must not turn into a step.
    recorded = waveform.sign().abs()
    offset = waveform.sum(dim=1, keepdim=True) / recorded.sum(dim=1, keepdim=True).clamp(min=1)
    return waveform - offset * recorded


def _standardised(grids: list[Tensor]) -> Tensor:
    return torch.stack([standardise(grid) for grid in grids], dim=2)
