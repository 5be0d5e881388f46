"""What the front ends share. A front end is part of its network, and is exported with it."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.encoders import MEL_HOP

PRE_EMPHASIS = 0.97
# The mel scale is log(1 + hertz / 700), times a factor that evenly spaced filters do not depend on.
_MEL_KNEE_HERTZ = 700


class FrontEnd(nn.Module, ABC):
    """Maps (batch, samples) to a log-mel spectrogram, (batch, bands, spectra)."""

    # How far the output moves when the power rises by one decibel.
    units_per_decibel: float
    filters: Tensor

    def __init__(self, hop: int, filters: Tensor) -> None:
        super().__init__()
        self.hop = hop
        self.register_buffer("filters", filters.float(), persistent=False)

    def forward(self, waveform: Tensor, jitter: bool = False) -> Tensor:
        """With `jitter`, a front end that was trained so moves its filterbank's edges at random."""
        # Half precision would drown the quiet bands.
        with torch.autocast(waveform.device.type, enabled=False):
            return self.log_mel(waveform.float(), jitter)

    @abstractmethod
    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor: ...


class ShortTimeFrontEnd(FrontEnd):
    """A spectrum every 10 ms from a Fourier basis, which ONNX Runtime runs faster than its STFT."""

    basis: Tensor  # (2 * bins, 1, samples)

    def __init__(self, sample_rate: int, basis: Tensor, filters: Tensor) -> None:
        super().__init__(round(sample_rate * MEL_HOP), filters)
        self.register_buffer("basis", basis[:, None].float(), persistent=False)

    def power(self, waveform: Tensor, centred: bool = True) -> Tensor:
        """(batch, bins, spectra)."""
        size = self.basis.shape[-1]
        signal = waveform[:, None]
        if centred:
            signal = functional.pad(signal, (size // 2, size // 2), mode="reflect")
        if signal.is_cpu:
            spectra = functional.conv1d(signal, self.basis, stride=self.hop)
        else:
            # cuDNN may run a convolution in TF32, whose rounding lets a loud hum drown the quiet
            # bands. A matrix product keeps float32.
            spectra = self.basis[:, 0] @ signal[:, 0].unfold(1, size, self.hop).mT
        real, imaginary = spectra.chunk(2, dim=1)
        return real * real + imaginary * imaginary


class CrnnFrontEnd(FrontEnd):
    """Decibels of mel-filtered magnitudes up to 8 kHz.

    Its spectra are too long for one matrix product, and ONNX Runtime's STFT is slow. So each frame
    is laid out in rows, and the transform is split in two as Cooley and Tukey's is: a short one
    down the columns, and then one along the rows.
    """

    HIGHEST_HERTZ = 8000
    units_per_decibel = 1.0
    window: Tensor
    down: Tensor  # (2 * rows, rows)
    along: Tensor  # (rows, 2 * bins of a row, 2 * columns)

    def __init__(self, sample_rate: int, size: int, hop: int, bands: int) -> None:
        rows = math.gcd(size, 32)
        # Each row gives every `rows`-th bin. Those past the highest filter get no weight.
        bins_per_row = size * self.HIGHEST_HERTZ // sample_rate // rows + 1
        bins = torch.arange(rows)[:, None] + rows * torch.arange(bins_per_row)
        highest_mel = math.log1p(self.HIGHEST_HERTZ / _MEL_KNEE_HERTZ)
        mels = torch.linspace(0, highest_mel, bands + 2, dtype=torch.float64)
        hertz = bins.flatten() * (sample_rate / size)
        super().__init__(hop, triangular_filters(hertz, _MEL_KNEE_HERTZ * mels.expm1()))

        phase = 2 * math.pi / rows * torch.arange(rows).double()[:, None] * torch.arange(rows)
        down = torch.stack([phase.cos(), phase.sin()], dim=1).flatten(0, 1)
        # A complex product, written as a real one on real parts followed by imaginary parts.
        phase = 2 * math.pi / size * bins.double()[..., None] * torch.arange(size // rows)
        to_real = torch.cat([phase.cos(), -phase.sin()], dim=2)
        to_imaginary = torch.cat([phase.sin(), phase.cos()], dim=2)
        along = torch.cat([to_real, to_imaginary], dim=1)
        self.register_buffer("window", window_function("hamming", size).float(), persistent=False)
        self.register_buffer("down", down.float(), persistent=False)
        self.register_buffer("along", along.float(), persistent=False)

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        frames = self._frames(waveform) * self.window
        batch, spectra, _ = frames.shape
        rows = len(self.along)
        halfway = (self.down @ frames.unflatten(2, (rows, -1))).reshape(batch, spectra, rows, -1)
        real, imaginary = (self.along @ halfway.permute(0, 2, 3, 1)).chunk(2, dim=2)
        magnitudes = (real * real + imaginary * imaginary).sqrt().flatten(1, 2)
        decibels = 20 * (self.filters @ magnitudes).clamp(min=1e-5).log10()
        return decibels.clamp(-50.0, 80.0)  # The baseline's limits.

    def _frames(self, waveform: Tensor) -> Tensor:
        """Centred frames, as (batch, spectra, samples)."""
        size = len(self.window)
        padded = functional.pad(waveform[:, None], (size // 2, size // 2), mode="reflect")[:, 0]
        # Gathering runs of samples is far quicker than gathering single ones.
        run = math.gcd(size, self.hop)
        runs = padded[:, : padded.shape[1] // run * run].unflatten(1, (-1, run))
        spectra = waveform.shape[1] // self.hop + 1
        first_runs = torch.arange(spectra, device=waveform.device) * (self.hop // run)
        offsets = torch.arange(size // run, device=waveform.device)
        return runs[:, first_runs[:, None] + offsets].flatten(2)


def window_function(name: str, length: int, periodic: bool = False) -> Tensor:
    make = {"hann": torch.hann_window, "hamming": torch.hamming_window}[name]
    return make(length, periodic, dtype=torch.float64)


def fourier_basis(window: Tensor, fft_size: int) -> Tensor:
    """Windowed cosines, then sines: (2 * bins, samples)."""
    time = torch.arange(len(window), dtype=torch.float64)
    bins = torch.arange(fft_size // 2 + 1, dtype=torch.float64)
    phase = 2 * math.pi / fft_size * bins[:, None] * time
    return torch.cat([phase.cos(), phase.sin()]) * window


def pre_emphasise(waveform: Tensor) -> Tensor:
    return waveform[:, 1:] - PRE_EMPHASIS * waveform[:, :-1]


def triangular_filters(bins: Tensor, corners: Tensor) -> Tensor:
    """One filter of peak 1 for each three consecutive corners: (bands, bins)."""
    left = corners[:-2, None]
    centre = corners[1:-1, None]
    right = corners[2:, None]
    rising = (bins - left) / (centre - left)
    falling = (right - bins) / (right - centre)
    return torch.minimum(rising, falling).clamp(min=0)


def kaldi_filters(low_hertz: float, high_hertz: float, bins: int) -> Tensor:
    """128 filters whose sides are straight in mel."""
    bin_hertz = 31.25  # Both for 512 samples at 16 kHz and for 1,024 at 32 kHz.
    mels = torch.log1p(bin_hertz * torch.arange(bins, dtype=torch.float64) / _MEL_KNEE_HERTZ)
    low_mel = math.log1p(low_hertz / _MEL_KNEE_HERTZ)
    high_mel = math.log1p(high_hertz / _MEL_KNEE_HERTZ)
    return triangular_filters(mels, torch.linspace(low_mel, high_mel, 128 + 2, dtype=torch.float64))
