"""Finding the pre-trained weights that training starts from."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import torch
from safetensors import SafetensorError, safe_open

from harken.convert import checkpoints
from harken.convert.checkpoints import Weights, prefixed, under
from harken.detection.model import ENCODER_FILE, WEIGHTS_FILE, EncoderDescription, read_description, read_stored
from harken.detection.torch_engine import load_strictly, read_weights
from harken.errors import HarkenError, ModelError, suggestion
from harken.networks.mat_sed import MatSed
from harken.networks.settings import EncoderSettings

log = logging.getLogger(__name__)

PASST_URL = "https://github.com/kkoutini/PaSST/releases/download/v0.0.1-audioset/passt-s-f128-p16-s10-ap.476-swa.pt"
_WHISPERS = ("whisper-tiny", "whisper-base", "whisper-small")
_HUB_FILE = "model.safetensors"


@dataclass(frozen=True)
class Pretrained:
    """An encoder's weights under `encoder.`, and a context network's under `context.` if it has one."""

    source: str
    settings: EncoderSettings
    weights: Weights

    def cut(self, layers: int | None, taps: Sequence[int] | None) -> EncoderSettings:
        """The settings of this encoder's first layers. Whisper stops at its last tap unless told otherwise."""
        whole = self.settings
        if taps is None and layers is not None:
            taps = range(1, layers + 1) if whole.kind == "whisper" else [min(layers, whole.taps[0])]
        taps = tuple(taps or whole.taps)
        layers = layers or (max(taps) if whole.kind == "whisper" else whole.layers)
        if max(layers, *taps) > whole.layers:
            raise ModelError(f"{self.source}: has {whole.layers} layers, and the recipe needs {max(layers, *taps)}")
        return EncoderSettings.model_validate(whole.model_dump() | {"layers": layers, "taps": taps})

    def load_into(self, network: MatSed) -> None:
        kept = network.encoder.settings.layers
        dropped = tuple(f"blocks.{layer}." for layer in range(kept, self.settings.layers))
        weights = {
            name: tensor for name, tensor in under("encoder.", self.weights).items() if not name.startswith(dropped)
        }
        if dropped:
            # The final norm belongs to the last layer, so an earlier one gets a fresh norm.
            weights |= prefixed("norm.", network.encoder.norm.state_dict())
        load_strictly(network.encoder, weights, self.source)
        if context := under("context.", self.weights):
            load_strictly(network.context, context, self.source)


def find_pretrained(source: str) -> Pretrained:
    """`passt`, a Whisper's name, a PaSST checkpoint, a Hugging Face folder, or one of our own folders."""
    path = Path(source)
    if source == "passt" and not (path / ENCODER_FILE).is_file():
        return read_passt(_download_passt())
    if source.removeprefix("openai/") in _WHISPERS and not path.exists():
        return _read_whisper(_download_whisper(f"openai/{source.removeprefix('openai/')}"), source)
    if not path.exists():
        known = ("passt", *_WHISPERS)
        raise ModelError(f"{source}: is not a file, a folder or one of {', '.join(known)}{suggestion(source, known)}")
    if path.suffix == ".safetensors" or (path / _HUB_FILE).is_file():
        return _read_whisper(path if path.is_file() else path / _HUB_FILE, source)
    if path.is_file():
        return read_passt(path)
    if (path / ENCODER_FILE).is_file():
        settings = read_stored(path / ENCODER_FILE, EncoderDescription).encoder
        return Pretrained(source, settings, read_weights(path / WEIGHTS_FILE))
    encoder = read_description(path).encoder
    if encoder is None or not (path / WEIGHTS_FILE).is_file():
        raise ModelError(f"{source}: is ONNX only, so it has no weights to train from")
    return Pretrained(source, encoder, prefixed("encoder.", under("encoder.", read_weights(path / WEIGHTS_FILE))))


@contextmanager
def expecting(kind: str, source: Path | str) -> Iterator[None]:
    """Report tensors that are absent or misshapen as the wrong kind of file."""
    try:
        yield
    except HarkenError:
        raise
    except KeyError as cause:
        raise ModelError(f"{source}: is not a {kind} checkpoint, as it has no tensor for {cause}") from cause
    except (IndexError, RuntimeError, TypeError, ValueError, SafetensorError) as cause:
        raise ModelError(f"{source}: is damaged, or is not a {kind} checkpoint") from cause


def read_passt(path: Path) -> Pretrained:
    with expecting("PaSST", path):
        weights = checkpoints.passt_weights(checkpoints.read_checkpoint(path))
        return Pretrained(str(path), checkpoints.describe_encoder("passt", weights), prefixed("encoder.", weights))


def _read_whisper(path: Path, source: str) -> Pretrained:
    with expecting("Whisper", path), safe_open(path, framework="pt") as file:
        names = [name for name in file.keys() if name.startswith("model.encoder.")]  # noqa: SIM118 (not a dict)
        weights = checkpoints.whisper_weights(under("model.encoder.", {name: file.get_tensor(name) for name in names}))
        return Pretrained(source, checkpoints.describe_encoder("whisper", weights), prefixed("encoder.", weights))


def _download_whisper(repository: str) -> Path:
    cached = huggingface_hub.try_to_load_from_cache(repository, _HUB_FILE)
    try:
        return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, _HUB_FILE))
    except Exception as cause:  # The hub's client raises its own errors and those of its HTTP library.
        raise ModelError(
            f"{repository}: could not be downloaded ({type(cause).__name__}); "
            f"fetch {_HUB_FILE} from https://huggingface.co/{repository} and pass its path as --encoder"
        ) from cause


def _download_passt() -> Path:
    # PaSST's own package keeps the file here too, so one download serves both.
    path = Path(torch.hub.get_dir(), "checkpoints", PASST_URL.rpartition("/")[2])
    if not path.is_file():
        log.info("Downloading %s", PASST_URL)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(PASST_URL, str(path))
        except OSError as cause:
            raise ModelError(
                f"{PASST_URL}: could not be downloaded ({cause}); fetch it yourself and pass its path as --encoder"
            ) from cause
    try:
        checkpoints.read_checkpoint(path)
    except ModelError as cause:
        path.unlink()  # Or a download that was cut short would be found again on every run.
        raise ModelError(f"{PASST_URL}: the download was incomplete; run the command again") from cause
    return path
