"""Waveforms to log-mel spectrograms. They are part of the network, so they are exported with it."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.settings import MEL_HOP, SAMPLE_RATES


class FrontEnd(nn.Module, ABC):
    """Maps (batch, samples) to (batch, bands, spectra)."""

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


class _ShortSpectra(FrontEnd):
    """A spectrum every 10 ms, as a plain matrix product: ONNX Runtime runs that faster than its own STFT."""

    basis: Tensor

    def __init__(self, sample_rate: int, basis: Tensor, filters: Tensor) -> None:
        super().__init__(round(sample_rate * MEL_HOP), filters)
        self.register_buffer("basis", basis[:, None].float(), persistent=False)

    def power(self, waveform: Tensor, centred: bool = True) -> Tensor:
        """(batch, bins, spectra)."""
        margin = self.basis.shape[-1] // 2
        padded = (
            functional.pad(waveform[:, None], (margin, margin), mode="reflect")
            if centred
            else waveform[:, None]
        )
        real, imaginary = functional.conv1d(padded, self.basis, stride=self.hop).chunk(2, dim=1)
        return real * real + imaginary * imaginary


class PasstFrontEnd(_ShortSpectra):
    units_per_decibel = math.log(10) / 10 / 5

    def __init__(self, window_name: str = "hann", normalise_peak: bool = True) -> None:
        basis = _fourier_basis(_window(window_name, 800), 1024)
        super().__init__(SAMPLE_RATES["passt"], basis, _kaldi_filters(0, 15_000, 513))
        self.normalise_peak = normalise_peak

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        if self.normalise_peak:
            waveform = waveform / (waveform.abs().amax(dim=1, keepdim=True) + 1e-10)
        filters = self.filters
        if jitter:
            low, high = int(torch.randint(0, 10, ())), int(torch.randint(14_001, 16_001, ()))
            filters = _kaldi_filters(low, high, 513).to(filters)
        return ((filters @ self.power(_emphasised(waveform)) + 1e-5).log() + 4.5) / 5


class WhisperFrontEnd(_ShortSpectra):
    units_per_decibel = 1 / 10 / 4

    def __init__(self, window_name: str = "hann") -> None:
        basis = _fourier_basis(_window(window_name, 400, periodic=True), 400)
        super().__init__(SAMPLE_RATES["whisper"], basis, _slaney_filters())

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        level = (self.filters @ self.power(waveform)[..., :-1]).clamp(min=1e-10).log10()
        return (torch.maximum(level, level.amax(dim=(1, 2), keepdim=True) - 8) + 4) / 4


class KaldiFrontEnd(_ShortSpectra):
    """BEATs' filterbank. It does not pad, so it gives two spectra fewer than the others."""

    units_per_decibel = math.log(10) / 10 / (2 * 6.55582)

    def __init__(self) -> None:
        # Scaling, removing a frame's mean and emphasising it are all linear, so they fold into the basis.
        identity = torch.eye(400, dtype=torch.float64)
        emphasis = identity - 0.97 * torch.cat([identity[:1], identity[:-1]])
        basis = (
            32768
            * _fourier_basis(_window("hann", 400) ** 0.85, 512)
            @ emphasis
            @ (identity - 1 / 400)
        )
        super().__init__(SAMPLE_RATES["beats"], basis, _kaldi_filters(20, 8000, 257))

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        energy = (self.filters @ self.power(waveform, centred=False)).clamp(min=2.0**-23)
        return (energy.log() - 15.41663) / (2 * 6.55582)


class FrameMnFrontEnd(_ShortSpectra):
    units_per_decibel = PasstFrontEnd.units_per_decibel

    def __init__(self) -> None:
        super().__init__(
            16_000, _fourier_basis(_window("hann", 400), 512), _kaldi_filters(0, 7000, 257)
        )

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        return ((self.filters @ self.power(_emphasised(waveform))).clamp(min=1e-7).log() + 4.5) / 5


class CrnnFrontEnd(FrontEnd):
    """Decibels of mel-filtered magnitudes up to 8 kHz.

    Its spectra are too long for one matrix product, and ONNX Runtime's STFT is slow, so the transform is split in
    two as Cooley and Tukey's is: a short one down the columns of a frame laid out in rows, and then one along them.
    """

    units_per_decibel = 1.0
    window: Tensor
    down: Tensor
    along: Tensor

    def __init__(self, sample_rate: int, size: int, hop: int, bands: int) -> None:
        rows = math.gcd(size, 32)
        # Each row gives every `rows`-th bin. Those past 8 kHz get no weight.
        bins = torch.arange(rows)[:, None] + rows * torch.arange(
            size * 8000 // sample_rate // rows + 1
        )
        corners = (
            700 * torch.linspace(0, math.log1p(8000 / 700), bands + 2, dtype=torch.float64).expm1()
        )
        super().__init__(hop, _triangles(bins.flatten() * (sample_rate / size), corners))
        phase = 2 * math.pi / rows * torch.arange(rows).double()[:, None] * torch.arange(rows)
        down = torch.stack([phase.cos(), phase.sin()], dim=1).flatten(0, 1)
        phase = 2 * math.pi / size * bins.double()[..., None] * torch.arange(size // rows)
        along = torch.cat(
            [torch.cat([phase.cos(), -phase.sin()], 2), torch.cat([phase.sin(), phase.cos()], 2)], 1
        )
        for name, value in (("window", _window("hamming", size)), ("down", down), ("along", along)):
            self.register_buffer(name, value.float(), persistent=False)

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        size, rows = len(self.window), len(self.along)
        padded = functional.pad(waveform[:, None], (size // 2, size // 2), mode="reflect")[:, 0]
        # Gathering runs of samples is far quicker than gathering single ones.
        run = math.gcd(size, self.hop)
        runs = padded[:, : padded.shape[1] // run * run].unflatten(1, (-1, run))
        firsts = torch.arange(0, waveform.shape[1] // self.hop + 1, device=waveform.device) * (
            self.hop // run
        )
        frames = (
            runs[:, firsts[:, None] + torch.arange(size // run, device=waveform.device)].flatten(2)
            * self.window
        )
        columns = (self.down @ frames.unflatten(2, (rows, -1))).reshape(*frames.shape[:2], rows, -1)
        real, imaginary = (self.along @ columns.permute(0, 2, 3, 1)).chunk(2, dim=2)
        magnitudes = self.filters @ (real * real + imaginary * imaginary).sqrt().flatten(1, 2)
        return (20 * magnitudes.clamp(min=1e-5).log10()).clamp(-50.0, 80.0)


def _window(name: str, length: int, periodic: bool = False) -> Tensor:
    return (torch.hann_window if name == "hann" else torch.hamming_window)(
        length, periodic, dtype=torch.float64
    )


def _fourier_basis(window: Tensor, fft_size: int) -> Tensor:
    """Windowed cosines, then sines: (2 * bins, samples)."""
    time = torch.arange(len(window), dtype=torch.float64)
    phase = 2 * math.pi / fft_size * torch.arange(fft_size // 2 + 1)[:, None].double() * time
    return torch.cat([phase.cos(), phase.sin()]) * window


def _emphasised(waveform: Tensor) -> Tensor:
    return waveform[:, 1:] - 0.97 * waveform[:, :-1]


def _triangles(bins: Tensor, corners: Tensor) -> Tensor:
    """One filter of peak 1 for each three consecutive corners: (bands, bins)."""
    left, centre, right = corners[:-2, None], corners[1:-1, None], corners[2:, None]
    return torch.minimum((bins - left) / (centre - left), (right - bins) / (right - centre)).clamp(
        min=0
    )


def _kaldi_filters(low: float, high: float, bins: int) -> Tensor:
    """128 filters whose sides are straight in mel, over bins that are 31.25 Hz apart."""
    mels = torch.log1p(31.25 * torch.arange(bins, dtype=torch.float64) / 700)
    corners = torch.linspace(
        math.log1p(low / 700), math.log1p(high / 700), 130, dtype=torch.float64
    )
    return _triangles(mels, corners)


def _slaney_filters() -> Tensor:
    """Whisper's 80 filters of equal area, on a scale that is linear up to 1 kHz and logarithmic above."""
    log_step = math.log(6.4) / 27
    mels = torch.linspace(0, 15 + math.log(8) / log_step, 82, dtype=torch.float64)
    corners = torch.where(mels < 15, mels * 200 / 3, 1000 * torch.exp((mels - 15) * log_step))
    filters = _triangles(torch.linspace(0, 8000, 201, dtype=torch.float64), corners)
    return filters * 2 / (corners[2:] - corners[:-2])[:, None]
