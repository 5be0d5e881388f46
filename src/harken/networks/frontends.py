"""Waveforms to log-mel spectrograms. They are part of the network, so they are exported with it."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.settings import MEL_HOP, SAMPLE_RATES


class FrontEnd(nn.Module, ABC):
    """Maps (batch, samples) to (batch, bands, spectra), with one spectrum per 10 ms."""

    # How far the output moves when the power rises by one decibel.
    units_per_decibel: float
    basis: Tensor
    filters: Tensor

    def __init__(self, sample_rate: int, window: Tensor, fft_size: int, filters: Tensor) -> None:
        super().__init__()
        self.hop = round(sample_rate * MEL_HOP)
        # A plain matrix product, because ONNX Runtime runs that faster than its own STFT.
        time = torch.arange(len(window), dtype=torch.float64)
        phase = 2 * math.pi / fft_size * torch.arange(fft_size // 2 + 1)[:, None].double() * time
        basis = torch.cat([phase.cos(), phase.sin()]) * window
        self.register_buffer("basis", basis[:, None].float(), persistent=False)
        self.register_buffer("filters", filters.float(), persistent=False)

    def forward(self, waveform: Tensor, jitter: bool = False) -> Tensor:
        """With `jitter`, a front end that was trained so moves its filterbank's edges at random."""
        # Half precision would drown the quiet bands.
        with torch.autocast(waveform.device.type, enabled=False):
            return self.log_mel(waveform.float(), jitter)

    @abstractmethod
    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor: ...

    def power(self, waveform: Tensor) -> Tensor:
        """Centred power spectra: (batch, bins, spectra)."""
        margin = self.basis.shape[-1] // 2
        padded = functional.pad(waveform[:, None], (margin, margin), mode="reflect")
        real, imaginary = functional.conv1d(padded, self.basis, stride=self.hop).chunk(2, dim=1)
        return real * real + imaginary * imaginary


class PasstFrontEnd(FrontEnd):
    units_per_decibel = math.log(10) / 10 / 5

    def __init__(self, window_name: str = "hann", normalise_peak: bool = True) -> None:
        window = _WINDOWS[window_name](800, periodic=False, dtype=torch.float64)
        super().__init__(SAMPLE_RATES["passt"], window, 1024, _kaldi_filters(0, 15_000))
        self.normalise_peak = normalise_peak

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        if self.normalise_peak:
            waveform = waveform / (waveform.abs().amax(dim=1, keepdim=True) + 1e-10)
        filters = self.filters
        if jitter:
            low, high = int(torch.randint(0, 10, ())), int(torch.randint(14_001, 16_001, ()))
            filters = _kaldi_filters(low, high).to(filters)
        power = self.power(waveform[:, 1:] - 0.97 * waveform[:, :-1])
        return ((filters @ power + 1e-5).log() + 4.5) / 5


class WhisperFrontEnd(FrontEnd):
    units_per_decibel = 1 / 10 / 4

    def __init__(self, window_name: str = "hann") -> None:
        window = _WINDOWS[window_name](400, periodic=True, dtype=torch.float64)
        super().__init__(SAMPLE_RATES["whisper"], window, 400, _slaney_filters())

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        level = (self.filters @ self.power(waveform)[..., :-1]).clamp(min=1e-10).log10()
        return (torch.maximum(level, level.amax(dim=(1, 2), keepdim=True) - 8) + 4) / 4


_WINDOWS = {"hann": torch.hann_window, "hamming": torch.hamming_window}


def _triangles(bins: Tensor, corners: Tensor) -> Tensor:
    """One filter of peak 1 for each three consecutive corners: (bands, bins)."""
    left, centre, right = corners[:-2, None], corners[1:-1, None], corners[2:, None]
    return torch.minimum((bins - left) / (centre - left), (right - bins) / (right - centre)).clamp(min=0)


def _kaldi_filters(low: float, high: float) -> Tensor:
    """PaSST's 128 filters, whose sides are straight in mel."""
    mels = torch.log1p(torch.linspace(0, 16_000, 513, dtype=torch.float64) / 700)
    corners = torch.linspace(math.log1p(low / 700), math.log1p(high / 700), 130, dtype=torch.float64)
    return _triangles(mels, corners)


def _slaney_filters() -> Tensor:
    """Whisper's 80 filters of equal area, on a scale that is linear up to 1 kHz and logarithmic above."""
    log_step = math.log(6.4) / 27
    mels = torch.linspace(0, 15 + math.log(8) / log_step, 82, dtype=torch.float64)
    corners = torch.where(mels < 15, mels * 200 / 3, 1000 * torch.exp((mels - 15) * log_step))
    filters = _triangles(torch.linspace(0, 8000, 201, dtype=torch.float64), corners)
    return filters * 2 / (corners[2:] - corners[:-2])[:, None]
