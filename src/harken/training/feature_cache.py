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
from harken.networks.backbone import Backbone
from harken.networks.settings import Fusion
from harken.training.data.crops import fit
from harken.training.objectives import augment
from harken.training.recipe.augmentation import Augmentation, Noise

log = logging.getLogger(__name__)

# Relative to the features' size. Whisper's move by under a tenth.
_MOST_INT8_ERROR = 0.2
_SPECTROGRAM_AUGMENTATION = {"filterbank_jitter", *Noise.model_fields}
_BACKBONE_SETTINGS = {"window", "frame", "stft_window", "most_gain", "remove_offset"}

# Maps one spectrogram to (steps, layers, width).
_Encode = Callable[[Tensor], Tensor]


class _View(nn.Module):
    """Encodes the whole window or, given a fusion, its local windows. It copies the encoder."""

    def __init__(self, backbone: Backbone, fusion: Fusion | None) -> None:
        super().__init__()
        self.backbone = copy.deepcopy(backbone)
        self.encoder = self.backbone.encoder  # So that its weights are this module's.
        self.fusion = fusion

    def forward(self, mel: Tensor) -> Tensor:
        backbone = self.backbone
        if self.fusion:
            return backbone.frozen_local_features(mel, self.fusion)[0]
        columns = backbone.frozen_features(mel)
        if _keeps_columns(backbone):
            return columns[0]
        return _columns_to_frames(backbone, columns)[0]


class FeatureCache:
    """Files are named after all that goes into them, so any run finds what is already done.

    The encoder is read at first use, and must not change after that.
    """

    def __init__(
        self,
        backbone: Backbone,
        fusion: Fusion | None,
        folder: Path,
        use_bfloat16: bool,
        use_int8: bool,
    ) -> None:
        self.backbone = backbone
        self._folder = folder
        self._device = next(backbone.encoder.parameters()).device
        self._use_bfloat16 = use_bfloat16
        self._use_int8 = use_int8 and self._device.type == "cpu"
        self._fusions: list[Fusion | None] = [None]
        if fusion and fusion.weight:
            # A fusion's weight plays no part in the features.
            self._fusions.append(fusion.model_copy(update={"weight": 1.0}))
        self._encoders: dict[Fusion | None, _Encode] = {}

    def __deepcopy__(self, memo: object) -> Self:
        return self  # A teacher shares its student's cache.

    def files(self, samples: Floats, augmentation: Augmentation | None = None) -> list[Path]:
        """The whole window's features, and then the local windows' if there are any."""
        checksum = hashlib.sha256(samples.tobytes()).hexdigest()
        distortion = {}
        if augmentation:
            distortion = augmentation.model_dump(
                include=_SPECTROGRAM_AUGMENTATION, exclude_defaults=True
            )
        paths = []
        for fusion in self._fusions:
            key = repr((self._identity, fusion, distortion, checksum))
            name = hashlib.sha256(key.encode()).hexdigest()
            path = self._folder / name[:2] / f"{name[2:32]}.npy"
            if not path.exists():
                with torch.no_grad():
                    mel = self._spectrogram(samples, augmentation, seed=int(checksum[:8], 16))
                    features = self._encode(fusion, mel)
                with replacing(path) as draft, draft.open("wb") as file:
                    np.save(file, features.half().cpu().numpy())
            paths.append(path)
        return paths

    @staticmethod
    def read(files: list[Path]) -> Floats:
        """One window's files end to end, as (rows, width)."""
        arrays = [np.load(file) for file in files]
        return np.concatenate([array.reshape(-1, array.shape[-1]) for array in arrays])

    def unpack(self, rows: Tensor) -> Tensor:
        """Map a batch of what `read` gives to (batch, frames, layers, width).

        The layers are the backbone's frozen ones, followed by any local windows' taps.
        """
        backbone = self.backbone
        local_shape = (backbone.settings.frames, len(backbone.encoder.settings.taps))
        has_local_windows = len(self._fusions) > 1
        split = rows.shape[1]
        if has_local_windows:
            split -= local_shape[0] * local_shape[1]
        whole = rows[:, :split].unflatten(1, (-1, len(backbone.frozen_layers)))
        if _keeps_columns(backbone):
            whole = _columns_to_frames(backbone, whole)
        if not has_local_windows:
            return whole
        return torch.cat([whole, rows[:, split:].unflatten(1, local_shape)], dim=2)

    @cached_property
    def _identity(self) -> str:
        encoder = self.backbone.encoder
        settings = self.backbone.settings.model_dump(include=_BACKBONE_SETTINGS)
        key = repr((encoder.settings, settings, self._use_bfloat16, self._use_int8))
        checksum = hashlib.sha256(key.encode())
        for name, tensor in encoder.state_dict().items():
            if not name.startswith("norm."):  # The head applies that one.
                checksum.update(tensor.cpu().numpy().tobytes())
        return checksum.hexdigest()

    def _spectrogram(self, samples: Floats, augmentation: Augmentation | None, seed: int) -> Tensor:
        waveform = torch.from_numpy(samples[None]).to(self._device)
        if augmentation is None:
            return self.backbone.spectrogram(waveform)
        # With its own random state, so that it does not matter what else is cached.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            mel = self.backbone.spectrogram(waveform, augmentation.filterbank_jitter)
            return augment.distort(augmentation, mel, self.backbone.encoder.front_end)

    def _encode(self, fusion: Fusion | None, mel: Tensor) -> Tensor:
        if fusion not in self._encoders:
            view = _View(self.backbone, fusion).eval()
            with torch.random.fork_rng([]), torch.autocast(self._device.type, enabled=False):
                in_int8 = self._in_int8(view) if self._use_int8 else None
                self._encoders[fusion] = in_int8 or self._in_torch(view)
        return self._encoders[fusion](mel)

    def _in_torch(self, view: _View) -> _Encode:
        for module in view.modules():
            if self._use_bfloat16 and isinstance(module, nn.Linear):
                module.bfloat16()  # Or autocast would convert the weights again for every window.
        return torch.autocast(self._device.type, torch.bfloat16, self._use_bfloat16)(view)

    def _in_int8(self, view: _View) -> _Encode | None:
        """The view in ONNX Runtime, or None if int8 moves its features too far."""
        timing = Timing.of(self.backbone.encoder.settings, self.backbone.settings)
        # Not training audio: a resumed run must decide as the first did.
        example = np.concatenate(list(stream(EXAMPLE, timing.sample_rate)))
        probe = self._spectrogram(fit(example, timing.window), None, seed=0)
        with tempfile.TemporaryDirectory() as folder:
            float_graph = Path(folder, "float32.onnx")
            int8_graph = Path(folder, "int8.onnx")
            export_module(view, {"mel": probe}, ["features"], float_graph)
            quantise_whole(float_graph, int8_graph)
            session = open_session(int8_graph, torch.get_num_threads())

        def encode(mel: Tensor) -> Tensor:
            return torch.from_numpy(session.run(None, {"mel": mel.contiguous().numpy()})[0])

        expected = view(probe)
        error = float((encode(probe) - expected).norm() / expected.norm())
        if error <= _MOST_INT8_ERROR:
            return encode
        log.info("Not encoding in int8, which moves this encoder's features by %.0f%%", 100 * error)
        return None


def _keeps_columns(backbone: Backbone) -> bool:
    """Whether the whole window is stored as columns, as there are fewer of them than frames."""
    return backbone.stride > backbone.settings.spectra_per_frame


def _columns_to_frames(backbone: Backbone, columns: Tensor) -> Tensor:
    """Map (batch, columns, layers, width) to (batch, frames, layers, width)."""
    return backbone.whole_window(columns.flatten(2)).unflatten(2, columns.shape[2:])
