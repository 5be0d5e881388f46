"""Training on a frozen encoder's cached features."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from harken.events import Floats
from harken.networks.mat_sed import MatSed
from harken.networks.trainable import PLAIN, ForwardOptions, Prediction, Trainable
from harken.parallel import in_order
from harken.terminal import tracked
from harken.training.data.batches import shares_for
from harken.training.data.crops import Example, Shuffled, Source
from harken.training.feature_cache import FeatureCache
from harken.training.recipe.settings import STREAMS, Recipe, Stage, Stream

log = logging.getLogger(__name__)


def encoded_streams(
    recipe: Recipe, stage: Stage, streams: Mapping[Stream, Source], cache: FeatureCache
) -> dict[Stream, Source]:
    """A stage's streams. Each gets the share of the cached examples that it has in the draws of all cached stages."""
    draws: Counter[Stream] = Counter()
    for each in filter(recipe.caches, recipe.stages):
        draws.update(
            {name: share * each.steps for name, share in shares_for(each.batch, streams).items()}
        )
    counts = shares_for(draws, streams, min(recipe.cached_examples, draws.total()))
    shares = shares_for(stage.batch, streams)
    # A short stage has no use for more than it draws.
    counts = {
        name: max(1, min(counts[name], share * stage.steps)) for name, share in shares.items()
    }
    log.info("%s: encoding %d training windows", stage.name, sum(counts.values()))
    return {
        name: _Encoded(name, streams[name], count, cache, recipe) for name, count in counts.items()
    }


class _Encoded:
    """The first `count` examples of a source, encoded, and then given over and over."""

    def __init__(
        self, name: Stream, source: Source, count: int, cache: FeatureCache, recipe: Recipe
    ) -> None:
        seed = (recipe.seed, STREAMS.index(name))
        drawn = in_order(
            lambda index: source.example(index, np.random.default_rng([*seed, index])),
            range(count),
            1,
            4,
        )
        self._examples = [
            (cache.files(example.inputs, recipe.augmentation), replace(example, inputs=np.empty(0)))
            for example in tracked(drawn, f"Encoding {name}", count)
        ]
        self._order = Shuffled(count, seed)

    def example(self, index: int, rng: np.random.Generator) -> Example:
        files, example = self._examples[self._order[index]]
        return replace(example, inputs=_read(files))


def _read(files: Sequence[Path]) -> Floats:
    """The views end to end, as (rows, width)."""
    return np.concatenate([(view := np.load(file)).reshape(-1, view.shape[-1]) for file in files])


class CachedMatSed(MatSed):
    """A MAT-SED's own modules, with cached features in the place of its spectrogram.

    They are (batch, frames, layers, width): the taps, the last layer if it is not one, and then any local taps.
    """

    def __init__(self, network: MatSed, cache: FeatureCache) -> None:
        Trainable.__init__(self, network.settings, time_axis=1, steps_per_frame=1)
        for name, module in network.named_children():
            self.add_module(name, module)
        self.cache, encoder = cache, network.encoder.settings
        self._layers = len(encoder.taps) + (encoder.taps[-1] != encoder.layers)

    def prepare(self, waveform: Tensor, jitter: bool = False) -> Tensor:
        rows, frames, taps = waveform, self.settings.frames, len(self.pool.norms)
        if waveform.ndim == 2:  # Training examples come encoded. Validation audio does not.
            encoded = [_read(self.cache.files(window)) for window in waveform.cpu().numpy()]
            rows = torch.from_numpy(np.stack(encoded)).to(waveform)
        split = rows.shape[1] - frames * taps * self.cache.fuses
        whole = rows[:, :split].unflatten(1, (-1, self._layers))
        if self.encoder.stride > self.settings.spectra_per_frame:
            whole = self.whole_window(whole.flatten(2)).unflatten(2, whole.shape[2:])
        return (
            torch.cat([whole, rows[:, split:].unflatten(1, (frames, taps))], dim=2)
            if self.cache.fuses
            else whole
        )

    def features(self, mel: Tensor, options: ForwardOptions = PLAIN) -> Tensor:
        taps = len(self.pool.norms)
        whole = mel[:, :, :taps]
        # Pooling is affine, so fusing before it gives the same as fusing after.
        fusing = options.fusion and options.fusion.weight
        return self.pool.finish(torch.lerp(whole, mel[:, :, -taps:], fusing) if fusing else whole)

    def predict(self, mel: Tensor, options: ForwardOptions = PLAIN) -> Prediction:
        summary, norm = mel[:, :, self._layers - 1].mean(dim=1, keepdim=True), self.encoder.norm
        if isinstance(norm, nn.LayerNorm):
            summary = summary * norm.weight + norm.bias
        return Prediction(
            *self.detect(self.features(mel, options), options.temperature),
            self.tagging_head(summary),
        )
