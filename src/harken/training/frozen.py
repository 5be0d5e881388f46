"""Training MAT-SED's head on a frozen encoder's cached features."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from harken.networks.mat_sed import MatSed, MatSedHead
from harken.networks.trainable import PLAIN, ForwardOptions, Prediction
from harken.parallel import in_order
from harken.terminal import tracked
from harken.training.data.batches import shares_for
from harken.training.data.crops import Example, Shuffled, Source
from harken.training.feature_cache import FeatureCache
from harken.training.recipe.data import STREAMS, Stream
from harken.training.recipe.settings import Recipe
from harken.training.recipe.stages import Stage

log = logging.getLogger(__name__)


class CachedHead(MatSedHead):
    """A network's own head, with the cache in the place of its backbone.

    Its features are (batch, frames, layers, width), as `FeatureCache.unpack` gives them.
    """

    def __init__(self, network: MatSed, cache: FeatureCache) -> None:
        super().__init__(network.settings, time_axis=1, steps_per_frame=1)
        self.cache = cache
        self.pool = network.pool
        self.context = network.context
        self.detection_head = network.detection_head
        self.edge_head = network.edge_head
        self.tagging_head = network.tagging_head

    def prepare(self, rows: Tensor, jitter: bool = False) -> Tensor:
        return self.cache.unpack(rows)

    def prepare_audio(self, waveform: Tensor) -> Tensor:
        rows = [self.cache.read(self.cache.files(window)) for window in waveform.cpu().numpy()]
        return self.prepare(torch.from_numpy(np.stack(rows)).to(waveform))

    def features(self, layers: Tensor, options: ForwardOptions = PLAIN) -> Tensor:
        taps = len(self.pool.norms)
        features = layers[:, :, :taps]
        if options.fusion and options.fusion.weight:
            # Pooling is affine, so fusing before it gives the same as fusing after.
            features = torch.lerp(features, layers[:, :, -taps:], options.fusion.weight)
        return self.pool.finish(features)

    def predict(self, layers: Tensor, options: ForwardOptions = PLAIN) -> Prediction:
        backbone = self.cache.backbone
        last_layer = layers[:, :, len(backbone.frozen_layers) - 1]
        summary = last_layer.mean(dim=1, keepdim=True)
        norm = backbone.encoder.norm
        if isinstance(norm, nn.LayerNorm):
            summary = summary * norm.weight.detach() + norm.bias.detach()
        prediction = self.detect(self.features(layers, options), options.temperature)
        return prediction._replace(tags=self.tagging_head(summary))


def encoded_streams(
    recipe: Recipe, stage: Stage, streams: Mapping[Stream, Source], cache: FeatureCache
) -> dict[Stream, Source]:
    """A stage's streams, encoded.

    Each gets the share of the cached examples that it has in the draws of all cached stages.
    """
    draws: Counter[Stream] = Counter()
    for cached_stage in filter(recipe.caches, recipe.stages):
        for name, per_batch in shares_for(cached_stage.batch, streams).items():
            draws[name] += per_batch * cached_stage.steps
    allowed = shares_for(draws, streams, min(recipe.cached_examples, draws.total()))
    # A short stage has no use for more than it draws.
    counts = {
        name: max(1, min(allowed[name], per_batch * stage.steps))
        for name, per_batch in shares_for(stage.batch, streams).items()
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

        def draw(index: int) -> Example:
            return source.example(index, np.random.default_rng([*seed, index]))

        # One thread prepares the audio while this one encodes.
        drawn = in_order(draw, range(count), 1, ahead=4)
        self._examples = []
        for example in tracked(drawn, f"Encoding {name}", count):
            files = cache.files(example.inputs, recipe.augmentation)
            self._examples.append((files, replace(example, inputs=np.empty(0))))
        self._order = Shuffled(count, seed)

    def example(self, index: int, rng: np.random.Generator) -> Example:
        files, example = self._examples[self._order[index]]
        return replace(example, inputs=FeatureCache.read(files))
