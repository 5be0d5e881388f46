"""BEATs: Chen et al., "Audio Pre-Training with Acoustic Tokenizers", ICML 2023."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from harken.networks.encoders import MEL_HOP
from harken.networks.encoders.base import Encoder
from harken.networks.layers.attention import FeedForward, SelfAttention, attend, split_heads
from harken.networks.layers.front_ends import (
    FrontEnd,
    Stft,
    kaldi_filters,
    pre_emphasise,
    window_function,
)
from harken.networks.settings import EncoderSettings

# In tokens. Longer distances share the last bucket.
_LONGEST_DISTANCE = 800
_BUCKETS = 320
_PATCH = 16  # Bands and spectra.
_PATCH_WIDTH = 512
_POSITION_TAPS = 128
# From the twelve layers that it was trained with, however many are kept.
_DEEP_NORM = (2 * 12) ** 0.25
_SPECTRUM_SAMPLES = 400
_SAMPLE_RATE = 16_000


class KaldiFrontEnd(FrontEnd):
    """Kaldi's filterbank. It does not pad, so it gives two spectra fewer than the others."""

    # Of the natural logarithm, over BEATs' training data.
    MEAN = 15.41663
    DEVIATION = 6.55582
    units_per_decibel = math.log(10) / 10 / (2 * DEVIATION)

    def __init__(self) -> None:
        povey_window = window_function("hann", _SPECTRUM_SAMPLES) ** 0.85
        # Kaldi works on 16-bit integers.
        stft = Stft(_SAMPLE_RATE, 2**15 * povey_window, fft_size=512, hop=160, highest_hertz=8000)
        super().__init__(stft, kaldi_filters(stft.hertz, 20, 8000))

    def log_mel(self, waveform: Tensor, jitter: bool) -> Tensor:
        frames = self.stft.frames(waveform)  # (batch, samples, spectra)
        frames = frames - frames.mean(dim=1, keepdim=True)
        emphasised = pre_emphasise(torch.cat([frames[:, :1], frames], dim=1))
        energy = self.filters @ self.stft.power(emphasised)
        level = energy.clamp(min=torch.finfo(torch.float32).eps).log()
        return (level - self.MEAN) / (2 * self.DEVIATION)


def distance_buckets(distances: Tensor) -> Tensor:
    """Each sign has 80 buckets for exact distances, and 80 that widen logarithmically."""
    exact = _BUCKETS // 4
    size = distances.abs()
    logarithm = (size.clamp(min=exact) / exact).log()
    far = exact + (exact * logarithm / math.log(_LONGEST_DISTANCE / exact)).long()
    unsigned = torch.where(size < exact, size, far.clamp(max=2 * exact - 1))
    return 2 * exact * (distances > 0) + unsigned


class GatedAttention(SelfAttention):
    """Each query decides how much the bias for relative position counts."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.gate = nn.Linear(width // heads, 8)
        self.gate_scale = nn.Parameter(torch.ones(heads, 1))

    def gated(self, query: Tensor, bias: Tensor) -> Tensor:
        """Scale (heads, queries, keys) by each query's gate: (batch, heads, queries, keys)."""
        # Each of the two gates is the sum of four outputs, so its weights can be summed instead.
        weight = self.gate.weight.unflatten(0, (2, 4)).sum(dim=1)
        offset = self.gate.bias.unflatten(0, (2, 4)).sum(dim=1)
        gates = functional.linear(split_heads(query, self.heads), weight, offset).sigmoid()
        update, reset = gates.unbind(dim=-1)
        scale = update * (reset * self.gate_scale.to(gates.dtype) - 1) + 2
        return scale[..., None] * bias.to(gates.dtype)

    def with_bias(self, tokens: Tensor, bias: Tensor) -> Tensor:
        query, key, value = self.project(tokens)
        if not query.requires_grad or torch.compiler.is_exporting():
            return self.output(self._attend(query, key, value, bias))
        # Each clip's gated bias would be nearly half of what a layer keeps for the backward pass.
        # So the clips share the one bias, and the backward pass gates it again.
        attended = checkpoint(
            self._attend, query, key, value, bias, use_reentrant=False, preserve_rng_state=False
        )
        return self.output(attended)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
        return attend(query, key, value, self.heads, self.gated(query, bias))


class _PostNormBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention = GatedAttention(width, heads)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = FeedForward(width, 4 * width)
        self.feed_forward_norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, bias: Tensor) -> Tensor:
        tokens = self.attention_norm(_DEEP_NORM * tokens + self.attention.with_bias(tokens, bias))
        return self.feed_forward_norm(_DEEP_NORM * tokens + self.feed_forward(tokens))


class Beats(Encoder):
    """The tokens run column by column, and within a column from low to high."""

    ROWS = 128 // _PATCH
    MOST_TOKENS = 1504  # 30 s.
    buckets: Tensor

    def __init__(self, settings: EncoderSettings, stft_window: str = "hann") -> None:
        """Kaldi's filterbank has a window of its own, so `stft_window` has no effect."""
        width = settings.width
        blocks = [_PostNormBlock(width, settings.heads) for _ in range(settings.layers)]
        super().__init__(settings, KaldiFrontEnd(), blocks, nn.Identity())
        self.patches = nn.Conv2d(1, _PATCH_WIDTH, kernel_size=_PATCH, stride=_PATCH, bias=False)
        self.patch_norm = nn.LayerNorm(_PATCH_WIDTH)
        self.projection = nn.Linear(_PATCH_WIDTH, width)
        self.position_convolution = nn.Conv1d(width, width, _POSITION_TAPS, groups=16)
        self.input_norm = nn.LayerNorm(width)
        self.distance_bias = nn.Parameter(0.02 * torch.randn(_BUCKETS, settings.heads))
        distances = torch.arange(-self.MOST_TOKENS, self.MOST_TOKENS)
        self.register_buffer("buckets", distance_buckets(distances), persistent=False)

    def project(self, mel: Tensor) -> Tensor:
        patches = self.patches(mel.mT[:, None]).flatten(2).mT  # (batch, tokens, patch width)
        return self.projection(self.patch_norm(patches))

    def embed(self, mel: Tensor) -> Tensor:
        tokens = self.project(mel)
        return self.input_norm(tokens + functional.gelu(self._positions(tokens.mT)).mT)

    def _positions(self, channels: Tensor) -> Tensor:
        """The position convolution of (batch, width, tokens).

        ONNX Runtime is twice as fast at it in two dimensions, and with the padding written out.
        """
        layer = self.position_convolution
        zeros = channels.new_zeros(*channels.shape[:2], _POSITION_TAPS // 2)
        padded = torch.cat([zeros, channels, zeros[..., 1:]], dim=2)  # The kernel's length is even.
        kernel = layer.weight.unsqueeze(2)
        return functional.conv2d(padded.unsqueeze(2), kernel, layer.bias, groups=layer.groups)[
            :, :, 0
        ]

    def bias(self, count: int) -> Tensor:
        """(heads, queries, keys) for `count` tokens, from the one table that all layers share."""
        buckets = self.buckets[self.MOST_TOKENS - count + 1 : self.MOST_TOKENS + count]
        by_distance = self.distance_bias.T[:, buckets]  # (heads, 2 * count - 1)
        if torch.compiler.is_exporting():
            index = torch.arange(count)
            return by_distance[:, index - index[:, None] + count - 1]
        return by_distance.unfold(1, count, 1).flip(1)  # The same, several times faster.

    def run_layers(self, tokens: Tensor, done: int = 0) -> Iterator[Tensor]:
        bias = self.bias(tokens.shape[1])  # Only once, as it takes 12 MB for 10 s.
        for block in list(self.blocks)[done:]:
            tokens = block(tokens, bias)
            yield tokens

    def grid(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(1, (-1, self.ROWS)).transpose(1, 2)

    def times(self, tokens: Tensor, layer: int) -> Tensor:
        columns = torch.arange(tokens.shape[1], device=tokens.device) // self.ROWS
        # A spectrum is not centred on its own time, but starts there.
        first_centre_seconds = ((_PATCH - 1) * MEL_HOP + _SPECTRUM_SAMPLES / _SAMPLE_RATE) / 2
        return _PATCH * MEL_HOP * columns + first_centre_seconds


class FrameBeats(Beats):
    """BEATs as Schmid et al. (ICASSP 2025) fine-tuned it on AudioSet's strong labels.

    That taught the eight tokens of a column to stand for successive moments, so they are read as
    one row with a token for every 20 ms.
    """

    def grid(self, tokens: Tensor) -> Tensor:
        return tokens[:, None]

    def times(self, tokens: Tensor, layer: int) -> Tensor:
        columns = torch.arange(tokens.shape[1], device=tokens.device)
        return self.shape(layer).stride * MEL_HOP * (columns + 0.5)
