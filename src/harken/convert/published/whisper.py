"""Whisper, as Hugging Face stores it."""

import numpy as np

from harken.convert.published.base import (
    FAIRSEQ_RENAMES,
    PublishedEncoder,
    count_layers,
    renamed,
    transformer,
    with_fused_projections,
)
from harken.model.weights import Weights, under

FILE = "model.safetensors"
# Of the tensors that belong to the encoder.
PREFIX = "model.encoder."
# Each one's file in the repository `openai/NAME`.
SHA256 = {
    "whisper-tiny": "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395",
    "whisper-base": "07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b",
    "whisper-small": "1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b",
}

_RENAMES = [
    *FAIRSEQ_RENAMES,
    (r"^layer_norm\.", "norm."),
    (r"^embed_positions\.weight$", "positions"),
    (r"^conv1\.", "first_convolution."),
    (r"^conv2\.", "second_convolution."),
]


def encoder(published: Weights) -> PublishedEncoder:
    weights = under(PREFIX, published)
    for name in ("conv1.weight", "conv2.weight"):
        kernel = weights[name]  # (outputs, inputs, taps)
        weights[name] = kernel.mT.reshape(len(kernel), -1)
    layers = count_layers("layers.", weights)
    for layer in range(layers):
        # Keys have no bias there.
        attention = f"layers.{layer}.self_attn"
        weights[f"{attention}.k_proj.bias"] = np.zeros_like(weights[f"{attention}.q_proj.bias"])
    # The first third of the layers is the best for sounds. Later ones specialise in speech.
    last_tap = min(layers, max(2, layers // 3))
    weights = renamed(with_fused_projections(weights), _RENAMES)
    return transformer("whisper", weights, taps=range(1, last_tap + 1))
