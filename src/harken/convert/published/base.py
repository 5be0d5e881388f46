"""What the conversions share."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harken.errors import HarkenError, ModelError
from harken.model.weights import Weights, under
from harken.networks.settings import AnySettings, EncoderSettings
from harken.postprocess.settings import Postprocessing

# A regular expression for a part of a published name, and what takes its place.
Renames = Sequence[tuple[str, str]]

# Of the Transformer layers in fairseq, which Hugging Face's Whisper and BEATs both follow.
FAIRSEQ_RENAMES = [
    (r"^layers\.", "blocks."),
    (r"\.self_attn_layer_norm\.", ".attention_norm."),
    (r"\.final_layer_norm\.", ".feed_forward_norm."),
    (r"\.self_attn\.out_proj\.", ".attention.output."),
    (r"\.fc1\.", ".feed_forward.expand."),
    (r"\.fc2\.", ".feed_forward.contract."),
]
# The shapes do not show the number of heads, but all these encoders have heads of this width.
_HEAD_WIDTH = 64


@dataclass(frozen=True)
class PublishedEncoder:
    settings: EncoderSettings
    weights: Weights


@dataclass(frozen=True)
class PublishedDetector:
    """A network's weights, with what its authors' code knows and their checkpoint does not say."""

    encoder: EncoderSettings | None
    network: AnySettings
    weights: Weights
    classes: Sequence[str]
    postprocessing: Postprocessing
    provenance: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if "detection_head.bias" not in self.weights:
            raise KeyError("detection_head.bias")

    @property
    def num_outputs(self) -> int:
        return self.weights["detection_head.bias"].size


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
    except (AttributeError, IndexError, TypeError, ValueError) as cause:
        raise ModelError(f"{source}: is damaged, or is not a {kind} checkpoint") from cause


def renamed(weights: Weights, renames: Renames) -> Weights:
    result = {}
    for name, array in weights.items():
        for pattern, replacement in renames:
            name = re.sub(pattern, replacement, name)
        result[name] = array
    return result


def count_layers(prefix: str, weights: Weights) -> int:
    """How many numbered modules there are under a prefix."""
    return len({name.partition(".")[0] for name in under(prefix, weights)})


def with_fused_projections(weights: Weights) -> Weights:
    """Join each fairseq layer's projections of queries, keys and values into one."""
    weights = dict(weights)
    for layer in range(count_layers("layers.", weights)):
        for kind in ("weight", "bias"):
            parts = [weights.pop(f"layers.{layer}.self_attn.{part}_proj.{kind}") for part in "qkv"]
            weights[f"layers.{layer}.attention.qkv.{kind}"] = np.concatenate(parts)
    return weights


def transformer(kind: str, weights: Weights, taps: Sequence[int] | None = None) -> PublishedEncoder:
    """A Transformer encoder of the size that its tensors show."""
    width = len(weights["blocks.0.attention_norm.weight"])
    layers = count_layers("blocks.", weights)
    if taps is None:
        taps = [max(1, layers * 10 // 12)]  # MAT-SED taps the tenth of twelve layers.
    heads = max(1, width // _HEAD_WIDTH)
    settings = EncoderSettings(kind=kind, width=width, heads=heads, layers=layers, taps=tuple(taps))
    return PublishedEncoder(settings, weights)
