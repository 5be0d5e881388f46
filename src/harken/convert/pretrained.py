"""Finding the pre-trained weights that training starts from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from safetensors import SafetensorError, safe_open

from harken.convert import checkpoints
from harken.convert.checkpoints import Weights, prefixed, under
from harken.convert.downloads import check_digest, downloaded
from harken.errors import HarkenError, ModelError, suggestion
from harken.model.description import EncoderDescription, read_stored
from harken.model.folder import ENCODER_FILE, WEIGHTS_FILE, read_description
from harken.model.weights import load_strictly, read_weights
from harken.networks.mat_sed import MatSed
from harken.networks.settings import EncoderSettings
from harken.networks.trainable import Trainable

PASST_URL = "https://github.com/kkoutini/PaSST/releases/download/v0.0.1-audioset/passt-s-f128-p16-s10-ap.476-swa.pt"
BEATS_FILE, BEATS_PAGE = (
    "BEATs_iter3_plus_AS2M.pt",
    "https://github.com/microsoft/unilm/tree/master/beats",
)
_BEATS_SHA256 = "d43cbfad4d7b56381c061d7a24774f908d4d94c72961f6eb1d9090ff18cd8d34"
# What the tensors' shapes cannot show.
_BEATS_SETTINGS = {
    "deep_norm": True,
    "layer_norm_first": False,
    "max_distance": 800,
    "activation_fn": "gelu",
}
_WHISPERS = ("whisper-tiny", "whisper-base", "whisper-small")
_HUB_FILE = "model.safetensors"


@dataclass(frozen=True)
class Pretrained:
    """An encoder's weights under `encoder.`, and a context network's under `context.` if it has one."""

    source: str
    settings: EncoderSettings
    weights: Weights

    def cut(
        self, layers: int | None, taps: Sequence[int] | None, pooling: int | None = None
    ) -> EncoderSettings:
        """The settings of this encoder's first layers. Whisper stops at its last tap unless told otherwise."""
        whole = self.settings
        if taps is None and layers is not None:
            taps = range(1, layers + 1) if whole.kind == "whisper" else [min(layers, whole.taps[0])]
        taps = tuple(taps or whole.taps)
        layers = layers or (max(taps) if whole.kind == "whisper" else whole.layers)
        if max(layers, *taps) > whole.layers:
            raise ModelError(
                f"{self.source}: has {whole.layers} layers, and the recipe needs {max(layers, *taps)}"
            )
        return EncoderSettings.model_validate(
            whole.model_dump()
            | {"layers": layers, "taps": taps, "pooling": pooling or whole.pooling}
        )

    def load_into(self, network: Trainable) -> None:
        assert network.encoder is not None
        kept = network.encoder.settings.layers
        dropped = tuple(f"blocks.{layer}." for layer in range(kept, self.settings.layers))
        weights = {
            name: tensor
            for name, tensor in under("encoder.", self.weights).items()
            if not name.startswith(dropped)
        }
        if dropped:
            # The final norm belongs to the last layer, so an earlier one gets a fresh norm.
            weights |= prefixed("norm.", network.encoder.norm.state_dict())
        load_strictly(network.encoder, weights, self.source)
        if isinstance(network, MatSed) and (context := under("context.", self.weights)):
            load_strictly(network.context, context, self.source)


def find_pretrained(source: str) -> Pretrained:
    """`passt`, a Whisper's name, a PaSST or BEATs checkpoint, a Hugging Face folder, or one of our own folders."""
    path = Path(source)
    if source == "passt" and not (path / ENCODER_FILE).is_file():
        return _download_passt()
    if source.removeprefix("openai/") in _WHISPERS and not path.exists():
        return _read_whisper(_download_whisper(f"openai/{source.removeprefix('openai/')}"), source)
    if path.name == BEATS_FILE and not path.exists():
        raise ModelError(
            f"{source}: no such file; download it from {BEATS_PAGE} and pass its path as --encoder"
        )
    if not path.exists():
        known = ("passt", *_WHISPERS)
        raise ModelError(
            f"{source}: is not a file, a folder or one of {', '.join(known)}{suggestion(source, known)}"
        )
    if path.suffix == ".safetensors" or (path / _HUB_FILE).is_file():
        return _read_whisper(path if path.is_file() else path / _HUB_FILE, source)
    if path.is_file():
        contents = checkpoints.read_container(path)
        return read_beats(path, contents) if "cfg" in contents else read_passt(path, contents)
    if (path / ENCODER_FILE).is_file():
        settings = read_stored(path / ENCODER_FILE, EncoderDescription).encoder
        return Pretrained(source, settings, read_weights(path / WEIGHTS_FILE))
    encoder = read_description(path).encoder
    if encoder is None or not (path / WEIGHTS_FILE).is_file():
        raise ModelError(f"{source}: is ONNX only, so it has no weights to train from")
    return Pretrained(
        source, encoder, prefixed("encoder.", under("encoder.", read_weights(path / WEIGHTS_FILE)))
    )


@contextmanager
def expecting(kind: str, source: Path | str) -> Iterator[None]:
    """Report tensors that are absent or misshapen as the wrong kind of file."""
    try:
        yield
    except HarkenError:
        raise
    except KeyError as cause:
        raise ModelError(
            f"{source}: is not a {kind} checkpoint, as it has no tensor for {cause}"
        ) from cause
    except (IndexError, RuntimeError, TypeError, ValueError, SafetensorError) as cause:
        raise ModelError(f"{source}: is damaged, or is not a {kind} checkpoint") from cause


def read_passt(path: Path, contents: dict[str, Any]) -> Pretrained:
    with expecting("PaSST", path):
        weights = checkpoints.passt_weights(checkpoints.tensors_of(contents, path))
        return Pretrained(
            str(path), checkpoints.describe_encoder("passt", weights), prefixed("encoder.", weights)
        )


def read_beats(path: Path, contents: dict[str, Any]) -> Pretrained:
    if path.name == BEATS_FILE:
        check_digest(path, _BEATS_SHA256)
    with expecting("BEATs", path):
        for name, value in _BEATS_SETTINGS.items():
            if contents["cfg"].get(name, value) != value:
                raise ModelError(
                    f"{path}: has {name} = {contents['cfg'][name]}, and harken's BEATs has {value}"
                )
        weights = checkpoints.beats_weights(checkpoints.tensors_of(contents["model"], path))
        return Pretrained(
            str(path), checkpoints.describe_encoder("beats", weights), prefixed("encoder.", weights)
        )


def _read_whisper(path: Path, source: str) -> Pretrained:
    with expecting("Whisper", path), safe_open(path, framework="pt") as file:
        names = [name for name in file.keys() if name.startswith("model.encoder.")]  # noqa: SIM118 (not a dict)
        weights = checkpoints.whisper_weights(
            under("model.encoder.", {name: file.get_tensor(name) for name in names})
        )
        return Pretrained(
            source, checkpoints.describe_encoder("whisper", weights), prefixed("encoder.", weights)
        )


def _download_whisper(repository: str) -> Path:
    cached = huggingface_hub.try_to_load_from_cache(repository, _HUB_FILE)
    try:
        return Path(
            cached
            if isinstance(cached, str)
            else huggingface_hub.hf_hub_download(repository, _HUB_FILE)
        )
    except (
        Exception
    ) as cause:  # The hub's client raises its own errors and those of its HTTP library.
        raise ModelError(
            f"{repository}: could not be downloaded ({type(cause).__name__}); "
            f"fetch {_HUB_FILE} from https://huggingface.co/{repository} and pass its path as --encoder"
        ) from cause


def _download_passt() -> Pretrained:
    with downloaded(PASST_URL, "pass its path as --encoder", keep=True) as path:
        return read_passt(path, checkpoints.read_container(path))
