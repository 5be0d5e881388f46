"""A frozen encoder's features, each computed once and kept on disk."""

import copy
import hashlib
import logging
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from harken.audio import stream
from harken.convert.export import export_module
from harken.convert.quantise import quantise_whole
from harken.detection.engines.onnx import open_session
from harken.events import Floats
from harken.files import replacing
from harken.model.registry import EXAMPLE
from harken.model.timing import Timing
from harken.networks.mat_sed import MatSed
from harken.networks.settings import Fusion
from harken.training.data.crops import fit
from harken.training.objectives import augment
from harken.training.recipe.settings import Augmentation

log = logging.getLogger(__name__)

# Relative to the features' size. Whisper's move by under a tenth.
_MOST_INT8_ERROR = 0.2
_SPECTROGRAM_AUGMENTATION = {"filterbank_jitter", "frequency_warp", "filter_decibels"}


class _View(nn.Module):
    """From a spectrogram to (steps, layers, width): of the whole window, or with a fusion of its local windows."""

    def __init__(self, network: MatSed, fusion: Fusion | None) -> None:
        super().__init__()
        self.network, self.fusion = network, fusion

    def forward(self, mel: Tensor) -> Tensor:
        network = self.network
        if self.fusion:
            return network.frozen_local_features(mel, self.fusion)[0]
        columns = network.frozen_features(mel)
        if network.encoder.stride > network.settings.spectra_per_frame:
            return columns[0]  # There are fewer of them than frames.
        return network.whole_window(columns.flatten(2))[0].unflatten(1, columns.shape[2:])


class FeatureCache:
    """Files are named after all that goes into them, so a resumed run, or another, finds what is already done.

    The encoder is read at first use, and must not change after that.
    """

    def __init__(
        self, network: MatSed, fusion: Fusion | None, folder: Path, half: bool, int8: bool
    ) -> None:
        self._network, self._folder, self._half = network, folder, half
        self._device = next(network.parameters()).device
        self._int8 = int8 and self._device.type == "cpu"
        # A fusion's weight plays no part in the features.
        self._views = (
            [None, fusion.model_copy(update={"weight": 1.0})]
            if fusion and fusion.weight
            else [None]
        )
        self.fuses = len(self._views) > 1
        self._encoders: dict[Fusion | None, Callable[[Tensor], Tensor]] = {}

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def files(self, samples: Floats, augmentation: Augmentation | None = None) -> list[Path]:
        """The whole window's features, and then the local windows' if there are any."""
        heard = hashlib.sha256(samples.tobytes()).hexdigest()
        distortion = augmentation and augmentation.model_dump(
            include=_SPECTROGRAM_AUGMENTATION, exclude_defaults=True
        )
        paths = []
        for view in self._views:
            name = hashlib.sha256(
                repr((self._identity, view, distortion or None, heard)).encode()
            ).hexdigest()
            paths.append(path := self._folder / name[:2] / f"{name[2:32]}.npy")
            if not path.exists():
                with torch.no_grad():
                    features = self._encode(
                        view, self._spectrogram(samples, augmentation, int(heard[:8], 16))
                    )
                with replacing(path) as draft, draft.open("wb") as file:
                    np.save(file, features.half().cpu().numpy())
        return paths

    @cached_property
    def _identity(self) -> str:
        encoder = self._network.encoder
        timing = self._network.settings.model_dump(
            include={"window", "frame", "stft_window", "most_gain"}
        )
        digest = hashlib.sha256(repr((encoder.settings, timing, self._half, self._int8)).encode())
        for name, tensor in encoder.state_dict().items():
            if not name.startswith("norm."):
                digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def _spectrogram(self, samples: Floats, augmentation: Augmentation | None, seed: int) -> Tensor:
        # With its own random state, so that it does not matter what else is cached.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            waveform = torch.from_numpy(samples[None]).to(self._device)
            mel = self._network.prepare(
                waveform, bool(augmentation and augmentation.filterbank_jitter)
            )
            return (
                augment.distort(augmentation, mel, self._network.encoder.front_end)
                if augmentation
                else mel
            )

    def _encode(self, fusion: Fusion | None, mel: Tensor) -> Tensor:
        if fusion not in self._encoders:
            view = _View(copy.deepcopy(self._network), fusion).eval()
            with torch.random.fork_rng([]), torch.autocast(self._device.type, enabled=False):
                self._encoders[fusion] = (self._int8 and self._in_int8(view)) or self._in_torch(
                    view
                )
        return self._encoders[fusion](mel)

    def _in_torch(self, view: _View) -> Callable[[Tensor], Tensor]:
        for module in view.modules():
            if self._half and isinstance(module, nn.Linear):
                module.bfloat16()  # Or autocast would convert the weights again for every window.
        return torch.autocast(self._device.type, torch.bfloat16, self._half)(view)

    def _in_int8(self, view: _View) -> Callable[[Tensor], Tensor] | None:
        timing = Timing.of(view.network.encoder.settings, view.network.settings)
        # Not training audio: a resumed run must decide as the first did.
        example = fit(np.concatenate(list(stream(EXAMPLE, timing.sample_rate))), timing.window)
        probe = self._spectrogram(example, None, 0)
        with tempfile.TemporaryDirectory() as folder:
            exact, graph = Path(folder, "exact.onnx"), Path(folder, "int8.onnx")
            export_module(view, {"mel": probe}, ["features"], exact)
            quantise_whole(exact, graph)
            session = open_session(graph, torch.get_num_threads())

        def encode(mel: Tensor) -> Tensor:
            return torch.from_numpy(session.run(None, {"mel": mel.contiguous().numpy()})[0])

        expected = view(probe)
        error = float((encode(probe) - expected).norm() / expected.norm())
        if error <= _MOST_INT8_ERROR:
            return encode
        log.info("Not encoding in int8, which moves this encoder's features by %.0f%%", 100 * error)
        return None
