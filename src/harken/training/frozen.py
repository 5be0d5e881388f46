"""Training on a frozen encoder's features, each computed once and kept on disk."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from harken.events import Floats
from harken.files import replacing
from harken.networks.mat_sed import MatSed
from harken.networks.trainable import PLAIN, Pass, Prediction
from harken.terminal import tracked
from harken.training import augment
from harken.training.examples import Example, Shuffled, Source
from harken.training.recipe import Augmentation


class FeatureCache:
    """Files are named after the samples, so a resumed run finds what is already done."""

    def __init__(self, network: MatSed, folder: Path, half: bool) -> None:
        self._network, self._folder, self._half = copy.deepcopy(network).eval(), folder, half
        self._device = next(network.parameters()).device
        for module in self._network.encoder.modules():
            if half and isinstance(module, nn.Linear):
                module.bfloat16()  # Or autocast would convert the weights again for every window.

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def file(self, samples: Floats, augmentation: Augmentation | None = None) -> Path:
        digest = hashlib.sha256(samples.tobytes()).hexdigest()[:32]
        path = self._folder / f"{digest}{'-augmented' if augmentation else ''}.npy"
        if not path.exists():
            # One window at a time, with its own random state, so that it does not matter what else is cached.
            with (
                torch.no_grad(),
                torch.random.fork_rng([]),
                torch.autocast(self._device.type, torch.bfloat16, self._half),
            ):
                torch.default_generator.manual_seed(int(digest[:8], 16))
                waveform = torch.from_numpy(samples[None]).to(self._device)
                mel = self._network.prepare(waveform, bool(augmentation and augmentation.filterbank_jitter))
                if augmentation:
                    mel = augment.distort(augmentation, mel, self._network.encoder.front_end)
                features = self._network.frozen_features(mel)[0]
            with replacing(path) as draft, draft.open("wb") as file:
                np.save(file, features.half().cpu().numpy())
        return path


class Encoded:
    """The first `count` examples of a source, encoded, and then given over and over."""

    def __init__(
        self,
        name: str,
        source: Source,
        count: int,
        cache: FeatureCache,
        augmentation: Augmentation,
        seed: Sequence[int],
    ) -> None:
        self._examples: list[tuple[Path, Example]] = []
        for index in tracked(range(count), f"Encoding {name}", count):
            example = source.example(index, np.random.default_rng([*seed, index]))
            self._examples.append((cache.file(example.inputs, augmentation), replace(example, inputs=np.empty(0))))
        self._order = Shuffled(count, seed)

    def example(self, index: int, rng: np.random.Generator) -> Example:
        file, example = self._examples[self._order[index]]
        return replace(example, inputs=np.load(file))


class CachedMatSed(MatSed):
    """The same tensors as a MAT-SED, with `frozen_features` in the place of its spectrogram."""

    def use(self, cache: FeatureCache) -> None:
        self._cache, self.time_axis, self.steps_per_frame = cache, 1, 1

    def prepare(self, waveform: Tensor, jitter: bool = False) -> Tensor:
        if waveform.ndim > 2:
            return waveform  # Training examples come encoded. Validation audio does not.
        features = np.stack([np.load(self._cache.file(window)) for window in waveform.cpu().numpy()])
        return torch.from_numpy(features).to(waveform)

    def features(self, mel: Tensor, how: Pass = PLAIN) -> Tensor:
        return self.pool.finish(mel)

    def predict(self, mel: Tensor, how: Pass = PLAIN) -> Prediction:
        summary, norm = mel[:, :, -1].mean(dim=1, keepdim=True), self.encoder.norm
        if isinstance(norm, nn.LayerNorm):
            summary = summary * norm.weight + norm.bias
        return Prediction(*self.detect(self.features(mel), how.temperature), self.tagging_head(summary))
