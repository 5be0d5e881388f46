"""What the front ends share. A front end is part of its network, and is exported with it."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

_PRE_EMPHASIS = 0.97
# The mel scale is log(1 + hertz / 700), times a factor that evenly spaced filters do not depend on.
_MEL_KNEE_HERTZ = 700


class Stft(nn.Module):
    """The short-time Fourier transform, in two matrix products.

    ONNX Runtime's own STFT is slow. A convolution is slow too, and cuDNN may run one in TF32, whose
    rounding lets a loud hum drown the quiet bands. So each frame is laid out in rows, and the
    transform is split as Cooley and Tukey's is: one down the columns, then one along the rows.

    The bins do not come in order of frequency. `hertz` says which is which.
    """

    window: Tensor  # (samples, 1)
    down: Tensor  # (2 * rows, the rows that the window fills)
    along: Tensor  # (rows, 2 * bins of a row, 2 * columns)

    def __init__(
        self, sample_rate: int, window: Tensor, fft_size: int, hop: int, highest_hertz: float
    ) -> None:
        """A window that is shorter than `fft_size` must fill a whole number of rows."""
        super().__init__()
        self.hop = hop
        rows = math.gcd(fft_size, 32)
        self.columns = fft_size // rows
        # Each row gives every `rows`-th bin, so the last few lie past the highest frequency.
        highest_bin = int(highest_hertz * fft_size / sample_rate)
        bins = _count(rows)[:, None] + rows * _count(highest_bin // rows + 1)
        self.hertz = bins.flatten() * (sample_rate / fft_size)

        phase = 2 * math.pi / rows * _count(rows)[:, None] * _count(len(window) // self.columns)
        down = torch.stack([phase.cos(), phase.sin()], dim=1).flatten(0, 1)
        # A complex product, written as a real one on real parts followed by imaginary parts.
        phase = 2 * math.pi / fft_size * bins[..., None] * _count(self.columns)
        to_real = torch.cat([phase.cos(), -phase.sin()], dim=2)
        to_imaginary = torch.cat([phase.sin(), phase.cos()], dim=2)
        along = torch.cat([to_real, to_imaginary], dim=1)
        self.register_buffer("window", window[:, None].float(), persistent=False)
        self.register_buffer("down", down.float(), persistent=False)
        self.register_buffer("along", along.float(), persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        """Map (batch, samples) to the power of centred frames: (batch, bins, spectra)."""
        margin = len(self.window) // 2
        padded = functional.pad(waveform[:, None], (margin, margin), mode="reflect")[:, 0]
        return self.power(self.frames(padded))

    def frames(self, waveform: Tensor) -> Tensor:
        """Map (batch, samples) to (batch, a frame's samples, spectra), without padding."""
        size = len(self.window)
        if not torch.compiler.is_exporting():
            return waveform.unfold(1, size, self.hop).mT
        # A graph has to gather them, and runs of samples are far quicker than single ones.
        run = math.gcd(size, self.hop)
        runs = waveform[:, : waveform.shape[1] // run * run].unflatten(1, (-1, run))
        spectra = (waveform.shape[1] - size) // self.hop + 1
        first_runs = torch.arange(spectra) * (self.hop // run)
        return runs[:, first_runs[:, None] + torch.arange(size // run)].flatten(2).mT

    def power(self, frames: Tensor) -> Tensor:
        """Map what `frames` gives to (batch, bins, spectra)."""
        batch, _, spectra = frames.shape
        in_rows = (frames * self.window).reshape(batch, -1, self.columns * spectra)
        halfway = (self.down @ in_rows).reshape(batch, -1, 2 * self.columns, spectra)
        real, imaginary = (self.along @ halfway).chunk(2, dim=2)
        return (real * real + imaginary * imaginary).flatten(1, 2)


class FrontEnd(nn.Module, ABC):
    """Maps (batch, samples) to a log-mel spectrogram, (batch, bands, spectra)."""

    # How far the output moves when the power rises by one decibel.
    units_per_decibel: float
    filters: Tensor  # (bands, bins)

    def __init__(self, stft: Stft, filters: Tensor) -> None:
        super().__init__()
        self.stft = stft
        self.register_buffer("filters", filters.float(), persistent=False)

    @property
    def hop(self) -> int:
        return self.stft.hop

    def forward(self, waveform: Tensor, jitter: bool = False) -> Tensor:
        """With `jitter`, a front end that was trained so moves its filterbank's edges at random."""
        # Half precision would drown the quiet bands.
        with torch.autocast(waveform.device.type, enabled=False):
            return self.log_mel(waveform.float(), jitter)

    @abstractmethod
    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor: ...


def window_function(name: str, length: int, periodic: bool = False) -> Tensor:
    make = {"hann": torch.hann_window, "hamming": torch.hamming_window}[name]
    return make(length, periodic, dtype=torch.float64)


def pre_emphasise(signal: Tensor) -> Tensor:
    """Along the second axis, which loses its first sample."""
    return signal[:, 1:] - _PRE_EMPHASIS * signal[:, :-1]


def triangular_filters(bins: Tensor, corners: Tensor) -> Tensor:
    """One filter of peak 1 for each three consecutive corners: (bands, bins)."""
    left = corners[:-2, None]
    centre = corners[1:-1, None]
    right = corners[2:, None]
    rising = (bins - left) / (centre - left)
    falling = (right - bins) / (right - centre)
    return torch.minimum(rising, falling).clamp(min=0)


def htk_filters(hertz: Tensor, high_hertz: float, bands: int) -> Tensor:
    """Mel filters from 0 Hz whose sides are straight in hertz."""
    corners = _MEL_KNEE_HERTZ * _mel_corners(0, high_hertz, bands).expm1()
    return triangular_filters(hertz, corners)


def kaldi_filters(hertz: Tensor, low_hertz: float, high_hertz: float) -> Tensor:
    """128 mel filters whose sides are straight in mel."""
    mels = torch.log1p(hertz / _MEL_KNEE_HERTZ)
    return triangular_filters(mels, _mel_corners(low_hertz, high_hertz, bands=128))


def _mel_corners(low_hertz: float, high_hertz: float, bands: int) -> Tensor:
    low_mel = math.log1p(low_hertz / _MEL_KNEE_HERTZ)
    high_mel = math.log1p(high_hertz / _MEL_KNEE_HERTZ)
    return torch.linspace(low_mel, high_mel, bands + 2, dtype=torch.float64)


def _count(stop: int) -> Tensor:
    return torch.arange(stop, dtype=torch.float64)
