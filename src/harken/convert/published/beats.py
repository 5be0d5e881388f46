"""BEATs' checkpoint, which holds its settings under `cfg` and its tensors under `model`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from harken.convert.published.base import (
    FAIRSEQ_RENAMES,
    PublishedEncoder,
    renamed,
    transformer,
    with_fused_projections,
)
from harken.errors import ModelError
from harken.model.weights import Weights, without

FILE = "BEATs_iter3_plus_AS2M.pt"
PAGE = "https://github.com/microsoft/unilm/tree/master/beats"
SHA256 = "d43cbfad4d7b56381c061d7a24774f908d4d94c72961f6eb1d9090ff18cd8d34"

# What our network is built for, and the tensors' shapes cannot show.
_SETTINGS = {
    "deep_norm": True,
    "layer_norm_first": False,
    "max_distance": 800,
    "activation_fn": "gelu",
}
_RENAMES = [
    *FAIRSEQ_RENAMES,
    (r"^patch_embedding\.", "patches."),
    (r"^layer_norm\.", "patch_norm."),
    (r"^post_extract_proj\.", "projection."),
    (r"^encoder\.pos_conv\.0\.", "position_convolution."),
    (r"^encoder\.layer_norm\.", "input_norm."),
    (r"\.self_attn\.grep_linear\.", ".attention.gate."),
    (r"\.self_attn\.grep_a$", ".attention.gate_scale"),
]
# torch has had two spellings for the parts of a normalised weight.
_WEIGHT_NORM_RENAMES = [
    (r"parametrizations\.weight\.original0$", "weight_g"),
    (r"parametrizations\.weight\.original1$", "weight_v"),
]


def check_settings(settings: Mapping[str, Any], source: Path) -> None:
    for name, ours in _SETTINGS.items():
        if settings.get(name, ours) != ours:
            raise ModelError(
                f"{source}: has {name} = {settings[name]}, and harken's BEATs has {ours}"
            )


def encoder(published: Weights) -> PublishedEncoder:
    """A tagging head is dropped."""
    weights = without("predictor.", published)
    weights = renamed(weights, [(r"^encoder\.layers\.", "layers."), *_WEIGHT_NORM_RENAMES])

    # All layers share one table, which the file repeats under each layer's name.
    weights["distance_bias"] = weights["layers.0.self_attn.relative_attention_bias.weight"]
    for name in list(weights):
        if "relative_attention_bias" in name:
            del weights[name]
        elif name.endswith("grep_a"):
            weights[name] = weights[name].reshape(-1, 1)

    gain = weights.pop("encoder.pos_conv.0.weight_g")
    direction = weights.pop("encoder.pos_conv.0.weight_v")
    length = np.sqrt(np.square(direction).sum(axis=(0, 1), dtype=np.float64))
    weights["encoder.pos_conv.0.weight"] = gain * direction / length.astype(np.float32)
    return transformer("beats", renamed(with_fused_projections(weights), _RENAMES))
