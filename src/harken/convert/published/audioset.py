"""PretrainedSED's detectors of AudioSet's classes: BEATs_strong and frame_mn."""

from harken.convert.published import beats
from harken.convert.published.base import (
    PublishedDetector,
    PublishedEncoder,
    count_layers,
    renamed,
)
from harken.model.registry import PACKAGE_DATA
from harken.model.weights import Weights, prefixed, under, without
from harken.networks.settings import (
    AnySettings,
    BeatsStrongSettings,
    EncoderSettings,
    FrameMnSettings,
)
from harken.postprocess.settings import Postprocessing, Rule

_CLASSES = PACKAGE_DATA / "audioset" / "classes.txt"
_MOBILENET_BLOCKS = 15
_FRAME_MN_RENAMES = [
    (r"^model\.frame_mn\.", ""),
    (r"\.conc_se_layers\.0\.fc1\.", ".squeeze."),
    (r"\.conc_se_layers\.0\.fc2\.", ".excite."),
    (r"^strong_head\.", "detection_head."),
]


def beats_strong(published: Weights) -> PublishedDetector:
    encoder = beats.encoder(under("model.model.", published) or under("model.beats.", published))
    head = under("strong_head.", published)
    weights = prefixed("encoder.", encoder.weights) | prefixed("detection_head.", head)
    return _detector(encoder.settings, BeatsStrongSettings(), weights)


def frame_mn(published: Weights) -> PublishedDetector:
    weights = renamed(without("weak_head.", published), _FRAME_MN_RENAMES)
    numbers = range(1, _MOBILENET_BLOCKS + 1)
    blocks = [under(f"features.{number}.block.", weights) for number in numbers]
    network = FrameMnSettings(
        stem=len(weights["features.0.0.weight"]),
        blocks=tuple(map(_block_channels, blocks)),
        width=len(weights[f"features.{_MOBILENET_BLOCKS + 1}.0.weight"]),
    )
    return _detector(None, network, weights)


def beats_strong_trunk(encoder: EncoderSettings, weights: Weights) -> PublishedEncoder:
    """A converted detector without its head, tapped where the head was."""
    settings = encoder.model_copy(update={"kind": "beats-strong", "taps": (encoder.layers,)})
    return PublishedEncoder(settings, under("encoder.", weights))


def frame_mn_trunk(network: FrameMnSettings, weights: Weights) -> PublishedEncoder:
    """The same for frame_mn. It has no last norm, so the encoder's starts fresh."""
    layers = len(network.channels)
    settings = EncoderSettings(
        kind="mobilenet",
        width=network.width,
        heads=1,
        layers=layers,
        taps=(layers,),
        channels=network.channels,
    )
    return PublishedEncoder(settings, prefixed("blocks.", under("features.", weights)))


def _block_channels(block: Weights) -> tuple[int, int, int]:
    expanded = len(block["0.0.weight"])
    squeezed = len(block.get("2.squeeze.bias", ()))
    last = count_layers("", block) - 1
    return expanded, squeezed, len(block[f"{last}.0.weight"])


def _detector(
    encoder: EncoderSettings | None, network: AnySettings, weights: Weights
) -> PublishedDetector:
    classes = _CLASSES.read_text(encoding="utf-8").splitlines()
    # The publishers' filter of nine frames, and the middle one of the thresholds that they show.
    postprocessing = Postprocessing(default=Rule(length=0.36, threshold=0.2))
    provenance = {"licence": "MIT, from github.com/fschmid56/PretrainedSED"}
    return PublishedDetector(encoder, network, weights, classes, postprocessing, provenance)
