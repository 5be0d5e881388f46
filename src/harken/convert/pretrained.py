"""Finding the pre-trained weights that training starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import huggingface_hub
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from harken.convert.checkpoints import read_checkpoint, weights_of
from harken.convert.downloads import download
from harken.convert.importing import fetch_named, read_beats
from harken.convert.published import audioset, beats, passt, whisper
from harken.convert.published.base import PublishedEncoder, expecting
from harken.errors import ModelError, suggestion
from harken.files import digest
from harken.model.description import EncoderDescription, read_stored
from harken.model.folder import ENCODER_FILE, WEIGHTS_FILE, read_description
from harken.model.registry import NAMED_MODELS, RELEASES, named_folder
from harken.model.weights import Weights, load_strictly, prefixed, read_weights, under, without
from harken.networks.crnn import Crnn
from harken.networks.mat_sed import MatSed
from harken.networks.settings import (
    BeatsStrongSettings,
    EncoderSettings,
    FrameMnSettings,
)
from harken.settings import explain

NAMES = ("passt", *whisper.SHA256, *RELEASES)


@dataclass(frozen=True)
class Pretrained:
    source: str
    settings: EncoderSettings
    weights: Weights
    # A context network's, from MAT-SED's first stage.
    context_weights: Weights = field(default_factory=dict)

    def cut(
        self, layers: int | None, taps: Sequence[int] | None, pooling: int | None = None
    ) -> EncoderSettings:
        """The settings of this encoder's first layers. What is left out suits its family."""
        whole = self.settings
        taps_early = whole.family.taps_early
        if taps is None and layers is not None:
            taps = range(1, layers + 1) if taps_early else [min(layers, whole.taps[0])]
        taps = tuple(taps or whole.taps)
        layers = layers or (max(taps) if taps_early else whole.layers)
        needed = max(layers, *taps)
        if needed > whole.layers:
            raise ModelError(
                f"{self.source}: has {whole.layers} layers, and the recipe needs {needed}"
            )
        changes = {"layers": layers, "taps": taps, "pooling": pooling or whole.pooling}
        try:
            return EncoderSettings.model_validate(whole.model_dump() | changes)
        except ValidationError as cause:
            raise ModelError(f"{self.source}: {explain(cause)}") from cause

    def load_into(self, network: MatSed | Crnn) -> None:
        encoder = network.encoder
        assert encoder is not None
        dropped = range(encoder.settings.layers, self.settings.layers)
        weights = without(tuple(f"blocks.{layer}." for layer in dropped), self.weights)
        # The last norm belongs to the last layer, so an earlier layer keeps a fresh one.
        if dropped or not under("norm.", weights):
            fresh = {name: each.cpu().numpy() for name, each in encoder.norm.state_dict().items()}
            weights |= prefixed("norm.", fresh)
        load_strictly(encoder, weights, self.source)
        if isinstance(network, MatSed) and self.context_weights:
            load_strictly(network.context, self.context_weights, self.source)


def is_named(source: str) -> bool:
    """Whether these weights are downloaded, and are not a file of the user's."""
    return source.removeprefix("openai/") in NAMES


def find_pretrained(source: str) -> Pretrained:
    """One of `NAMES`, a published checkpoint, a Hugging Face folder, or a folder of our own."""
    path = _locate(source)
    if (path / ENCODER_FILE).is_file():
        settings = read_stored(path / ENCODER_FILE, EncoderDescription).encoder
        weights = read_weights(path / WEIGHTS_FILE)
        return Pretrained(source, settings, under("encoder.", weights), under("context.", weights))
    if path.suffix == ".safetensors":
        encoder = _read_whisper(path)
    elif (path / whisper.FILE).is_file():
        encoder = _read_whisper(path / whisper.FILE)
    elif path.is_file():
        encoder = _read_checkpoint(path)
    else:
        encoder = _read_model(path, source)
    return Pretrained(source, encoder.settings, encoder.weights)


def _locate(source: str) -> Path:
    """A folder of weights wins over a name, but any other folder does not."""
    path = Path(source)
    if any((path / name).is_file() for name in (WEIGHTS_FILE, whisper.FILE)):
        return path
    if source == "passt":
        return _download_passt()
    if source.removeprefix("openai/") in whisper.SHA256:
        return _download_whisper(source.removeprefix("openai/"))
    if source in NAMED_MODELS:
        return fetch_named(source) if source in RELEASES else named_folder(source)
    if path.exists():
        return path
    if path.name == beats.FILE:
        raise ModelError(
            f"{source}: no such file; download it from {beats.PAGE} and pass it as `encoder=FILE`"
        )
    raise ModelError(
        f"{source}: is not a file, a folder or one of {', '.join(NAMES)}{suggestion(source, NAMES)}"
    )


def _read_checkpoint(path: Path) -> PublishedEncoder:
    contents = read_checkpoint(path)
    if "cfg" in contents:
        return read_beats(path, contents)
    if "strong_head.bias" in contents:
        raise ModelError(
            f"{path}: is a detector's checkpoint; convert it with harken import, "
            "and pass the result as `encoder=DIR`"
        )
    with expecting("PaSST", path):
        return passt.encoder(weights_of(contents))


def _read_model(folder: Path, source: str) -> PublishedEncoder:
    description = read_description(folder)
    if not (folder / WEIGHTS_FILE).is_file():
        raise ModelError(f"{source}: is ONNX only, so it has no weights to train from")
    architecture = description.read_architecture(source)
    weights = read_weights(folder / WEIGHTS_FILE)
    if isinstance(architecture.network, FrameMnSettings):
        return audioset.frame_mn_trunk(architecture.network, weights)
    if architecture.encoder is None:
        raise ModelError(f"{source}: has no encoder to train from")
    if isinstance(architecture.network, BeatsStrongSettings):
        return audioset.beats_strong_trunk(architecture.encoder, weights)
    return PublishedEncoder(architecture.encoder, under("encoder.", weights))


def _read_whisper(path: Path) -> PublishedEncoder:
    try:
        # Through torch, as the file may hold bfloat16.
        with safe_open(path, framework="pt") as file:
            stored = file.keys()
            names = [name for name in stored if name.startswith(whisper.PREFIX)]
            published = {name: file.get_tensor(name).float().numpy() for name in names}
    except SafetensorError as cause:
        raise ModelError(f"{path}: is damaged, or is not a Whisper checkpoint") from cause
    with expecting("Whisper", path):
        return whisper.encoder(published)


def _download_whisper(name: str) -> Path:
    """Through Hugging Face's client, whose cache other programs share."""
    repository = f"openai/{name}"
    found = huggingface_hub.try_to_load_from_cache(repository, whisper.FILE)
    if not isinstance(found, str):
        try:
            found = huggingface_hub.hf_hub_download(repository, whisper.FILE)
        except Exception as cause:  # It raises its own errors, and those of its HTTP library.
            raise ModelError(
                f"{repository}: could not be downloaded ({type(cause).__name__}); fetch "
                f"{whisper.FILE} from https://huggingface.co/{repository} and pass it as "
                "`encoder=FILE`"
            ) from cause
    path = Path(found)
    if digest(path) != whisper.SHA256[name]:
        raise ModelError(
            f"{path.resolve()}: was refused, as its SHA-256 is not that of {repository}; delete it "
            f"to download it again or, if you trust it, pass `encoder=FILE` with {path}"
        )
    return path


def _download_passt() -> Path:
    # No checksum of this file is published, so it is only checked to be whole.
    path = download(passt.URL, None, advice="pass it as `encoder=FILE`")
    try:
        read_checkpoint(path)
    except ModelError:
        path.unlink()  # Or every later run would find the bad copy.
        raise
    return path
