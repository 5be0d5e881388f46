"""A small network that learns from nothing: convolutions and an LSTM on the sounds' own band."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.networks.layers.context import BidirectionalLstm
from harken.networks.layers.front_ends import FrontEnd, Stft, window_function
from harken.networks.layers.heads import EdgeHead, linear_softmax
from harken.networks.settings import CnnSettings
from harken.networks.trainable import (
    PLAIN,
    ForwardOptions,
    Outputs,
    Prediction,
    Trainable,
    named_outputs,
)

FRAMES_PER_STEP = 2
# Each of the first so many convolutions halves the bands.
_HALVINGS = 4
# The filters are evenly spaced in this lowest share of the band, and widen above it.
_KNEE = 0.15
# Powers count down to this share of a window's highest, which is 90 dB.
_LEAST_POWER_SHARE = 1e-9
_LEAST_POWER = 1e-20
# What the two views of the spectrogram are divided by, to vary by about 1.
_LEVEL_SCALE = 3
_CONTRAST_SCALE = 2


class BandFrontEnd(FrontEnd):
    """The natural logarithm of the power in each of a band's filters."""

    units_per_decibel = math.log(10) / 10

    def __init__(self, settings: CnnSettings) -> None:
        rate = settings.sample_rate
        hop = round(settings.frame * rate / settings.spectra_per_frame)
        size = 2 * max(1, round(settings.spectrum * rate / 2))
        stft = Stft(rate, window_function("hann", size, periodic=True), size, hop, settings.band[1])
        super().__init__(stft, _filters(stft.hertz, rate / size, settings))

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        # One window's spectra stay in a processor's cache, where a batch's would not.
        parts = waveform.split(1) if waveform.is_cpu and len(waveform) > 1 else [waveform]
        power = torch.cat([self.filters @ self.stft(part) for part in parts])[..., :-1]
        floor = _LEAST_POWER_SHARE * power.amax(dim=(1, 2), keepdim=True) + _LEAST_POWER
        return (power + floor).log()


class Cnn(Trainable):
    settings: CnnSettings

    def __init__(self, settings: CnnSettings, num_classes: int) -> None:
        samples_per_frame = round(settings.frame * settings.sample_rate)
        super().__init__(settings, time_axis=1, steps_per_frame=samples_per_frame)
        settings.check_encoder(None)
        self.front_end = BandFrontEnd(settings)

        time_strides = (settings.spectra_per_frame, FRAMES_PER_STEP, 1, 1)
        strides = [(stride, 2) for stride in time_strides]
        strides += [(1, 1)] * (len(settings.channels) - _HALVINGS)
        self.blocks = nn.Sequential()
        inputs = 4  # What `_views` gives.
        for channels, stride in zip(settings.channels, strides, strict=True):
            self.blocks.append(nn.Conv2d(inputs, channels, 3, stride, padding=1, bias=False))
            self.blocks.append(nn.BatchNorm2d(channels))
            self.blocks.append(nn.ReLU(inplace=True))
            inputs = channels

        width = settings.width
        rows = settings.bands // 2**_HALVINGS
        self.projection = nn.Sequential(nn.Linear(inputs * rows, width), nn.LayerNorm(width))
        self.summary = nn.Linear(2 * width, width)
        self.recurrences = nn.ModuleList(BidirectionalLstm(width) for _ in range(settings.layers))
        self.detection_head = nn.Linear(width, FRAMES_PER_STEP * num_classes)
        self.edge_head = EdgeHead(width, FRAMES_PER_STEP * num_classes) if settings.edges else None

    def forward(self, waveform: Tensor) -> Outputs:
        context = self._context(self.encode_frozen(waveform), PLAIN)
        prediction = self._detect(context)
        embeddings = context.repeat_interleave(FRAMES_PER_STEP, dim=1)[:, : self.settings.frames]
        return named_outputs(prediction.frames, prediction.clip, embeddings, prediction.edges)

    def encode_frozen(self, waveform: Tensor) -> tuple[Tensor, Tensor]:
        """The spectrogram, and (batch, 1, spectra) with 1 where it is not of digital silence."""
        hops = waveform[:, : waveform.shape[1] // self.front_end.hop * self.front_end.hop]
        peaks = hops.unflatten(1, (-1, self.front_end.hop)).abs().amax(dim=2)
        return self.front_end(waveform), peaks.sign()[:, None]

    def predict(
        self, encoded: tuple[Tensor, Tensor], options: ForwardOptions = PLAIN
    ) -> Prediction:
        return self._detect(self._context(encoded, options))

    def parts(self) -> dict[str, list[nn.Parameter]]:
        heads = filter(None, [self.detection_head, self.edge_head])
        context = nn.ModuleList([self.projection, self.summary, self.recurrences])
        return {
            "cnn": list(self.blocks.parameters()),
            "context": list(context.parameters()),
            "heads": [parameter for head in heads for parameter in head.parameters()],
        }

    def _context(self, encoded: tuple[Tensor, Tensor], options: ForwardOptions) -> Tensor:
        """(batch, steps, width)."""
        levels, recorded = encoded
        maps = self.blocks(_views(options.distort(levels, self.front_end), recorded))
        steps = self._drop(self.projection(maps.permute(0, 2, 3, 1).flatten(2))).float()
        # What else is in the window helps to name a sound, as a song's other notes do.
        whole = torch.cat([steps.amax(dim=1), steps.mean(dim=1)], dim=1)
        steps = steps + self.summary(whole)[:, None]
        for recurrence in self.recurrences:
            # Doubled, as an LSTM's outputs are small beside normalised inputs.
            steps = steps + self._drop(2 * recurrence(steps))
        return steps

    def _detect(self, context: Tensor) -> Prediction:
        count = self.settings.frames
        scores = self.detection_head(context).float().sigmoid()
        frames = scores.unflatten(2, (FRAMES_PER_STEP, -1)).flatten(1, 2)[:, :count]
        edges = None
        if self.edge_head:
            by_step = self.edge_head(context).unflatten(3, (FRAMES_PER_STEP, -1))
            edges = by_step.transpose(2, 3).flatten(1, 2)[:, :count]
        return Prediction(frames, linear_softmax(frames), edges=edges)

    def _drop(self, steps: Tensor) -> Tensor:
        if not self.training:
            return steps
        # One mask for all steps, so that neighbours cannot make up for what is dropped.
        return steps * functional.dropout(torch.ones_like(steps[:, :1]), self.settings.dropout)


def _views(levels: Tensor, recorded: Tensor) -> Tensor:
    """Map (batch, bands, spectra) to (batch, 4, spectra, bands), whatever the recording's level.

    The channels are the spectrogram, the same above each band's background, each band's place, and
    ones. All are zero in digital silence, such as a short recording's padding.
    """
    means = _mean_where(levels, recorded)
    # The mean of the quieter part is nearly the median, without a sort.
    backgrounds = _mean_where(levels, recorded * (levels <= means))
    places = torch.linspace(-1, 1, levels.shape[1], device=levels.device)[:, None]
    views = [
        (levels - means.mean(dim=1, keepdim=True)) * (recorded / _LEVEL_SCALE),
        (levels - backgrounds) * (recorded / _CONTRAST_SCALE),
        places * recorded,
        recorded.expand_as(levels),
    ]
    if torch.compiler.is_exporting():
        return torch.stack(views, dim=1).mT
    # With the channels last in memory, torch's convolutions are much faster.
    return torch.stack([view.mT for view in views], dim=-1).permute(0, 3, 1, 2)


def _mean_where(levels: Tensor, weights: Tensor) -> Tensor:
    total = (levels * weights).sum(dim=2, keepdim=True)
    return total / weights.sum(dim=2, keepdim=True).clamp(min=1)


def _filters(hertz: Tensor, spacing: float, settings: CnnSettings) -> Tensor:
    """(bands, bins): triangles that sum to 1, each wide enough to hold a bin."""
    low, high = settings.band
    steps = torch.linspace(0, math.log1p(1 / _KNEE), settings.bands + 2, dtype=torch.float64)
    corners = low + _KNEE * (high - low) * steps.expm1()
    widths = corners.diff().clamp(min=spacing)[:, None]
    distances = hertz - corners[1:-1, None]
    filters = (1 - torch.maximum(-distances / widths[:-1], distances / widths[1:])).clamp(min=0)
    return filters / filters.sum(dim=1, keepdim=True)
