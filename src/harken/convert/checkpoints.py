"""Reading other projects' weights, and naming them as our networks do."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harken.errors import ModelError
from harken.networks.settings import EncoderSettings

Weights = dict[str, Tensor]

_HEAD_WIDTH = 64
_PASST_NAMES = [
    (r"^patch_embed\.proj\.", "patches."),
    (r"\.norm1\.", ".attention_norm."),
    (r"\.norm2\.", ".feed_forward_norm."),
    (r"\.attn\.(qkv|in_proj)\.", ".attention.qkv."),
    (r"\.attn\.(proj|out_proj)\.", ".attention.output."),
    (r"\.mlp\.fc1\.", ".feed_forward.expand."),
    (r"\.mlp\.fc2\.", ".feed_forward.contract."),
]
_MAT_SED_NAMES = [
    *_PASST_NAMES,
    (r"^decoder\.encoder_blocks\.", "context.network.blocks."),
    (r"\.attn\.linear_pos\.", ".attention.position."),
    (r"\.attn\.pos_bias_u$", ".attention.content_bias"),
    (r"\.attn\.pos_bias_v$", ".attention.position_bias"),
    (r"^out_norm\.", "pool.norms.0."),
    (r"^classifier\.", "detection_head."),
    (r"^at_adpater\.0\.f_att_token$", "tagging_head.pool.query"),
    (r"^at_adpater\.0\.frequency_att\.in_proj_", "tagging_head.pool.qkv."),
    (r"^at_adpater\.0\.frequency_att\.out_proj\.", "tagging_head.pool.output."),
    (r"^at_adpater\.1\.", "tagging_head.classifier."),
]
_FAIRSEQ_NAMES = [
    (r"^layers\.", "blocks."),
    (r"\.self_attn_layer_norm\.", ".attention_norm."),
    (r"\.final_layer_norm\.", ".feed_forward_norm."),
    (r"\.self_attn\.out_proj\.", ".attention.output."),
    (r"\.fc1\.", ".feed_forward.expand."),
    (r"\.fc2\.", ".feed_forward.contract."),
]
_WHISPER_NAMES = [
    *_FAIRSEQ_NAMES,
    (r"^layer_norm\.", "norm."),
    (r"^embed_positions\.weight$", "positions"),
    (r"^conv1\.", "first_convolution."),
    (r"^conv2\.", "second_convolution."),
]
_BEATS_NAMES = [
    *_FAIRSEQ_NAMES,
    (r"^patch_embedding\.", "patches."),
    (r"^layer_norm\.", "patch_norm."),
    (r"^post_extract_proj\.", "projection."),
    (r"^encoder\.pos_conv\.0\.", "position_convolution."),
    (r"^encoder\.layer_norm\.", "input_norm."),
    (r"\.self_attn\.grep_linear\.", ".attention.gate."),
    (r"\.self_attn\.grep_a$", ".attention.gate_scale"),
]
_CRNN_NAMES = [
    (r"^cnn\.cnn\.conv(\d)\.", r"blocks.\1.convolution."),
    (r"^cnn\.cnn\.batchnorm(\d)\.", r"blocks.\1.norm."),
    (r"^cnn\.cnn\.glu(\d)\.", r"blocks.\1."),
    (r"^rnn\.rnn\.", "gru.recurrence."),
    (r"^cat_tf\.", "merge."),
    (r"^dense\.", "detection_head."),
    (r"^dense_softmax\.", "attention_head."),
]
_FRAME_MN_NAMES = [
    (r"^model\.frame_mn\.", ""),
    (r"\.conc_se_layers\.0\.fc1\.", ".squeeze."),
    (r"\.conc_se_layers\.0\.fc2\.", ".excite."),
    (r"^strong_head\.", "detection_head."),
]


def read_container(path: Path) -> dict[str, Any]:
    """A `torch.save` of a dictionary, read without running any code that it holds."""
    if not path.is_file():
        raise ModelError(f"{path}: no such file")
    # Lightning's optimiser state holds NumPy numbers, under the name that NumPy 1 or NumPy 2 gives them.
    scalar = np.float64(0).__reduce__()[0]
    harmless: list[Any] = [
        (scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")
    ]
    harmless += [np.dtype, *(type(np.dtype(code)) for code in ("f8", "f4", "i8", "i4", "?"))]
    try:
        with torch.serialization.safe_globals(harmless):
            contents = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as cause:  # A damaged file can fail anywhere in the unpickler.
        raise ModelError(
            f"{path}: is damaged, or is not a PyTorch checkpoint that holds only tensors"
        ) from cause
    if not isinstance(contents, dict):
        raise ModelError(f"{path}: expected a mapping from names to tensors")
    return contents


def tensors_of(contents: Mapping[Any, Any], source: Path) -> Weights:
    if not all(
        isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in contents.items()
    ):
        raise ModelError(f"{source}: expected a flat mapping from names to tensors")
    return {
        name.removeprefix("module."): tensor.float() if tensor.is_floating_point() else tensor
        for name, tensor in contents.items()
    }


def read_checkpoint(path: Path) -> Weights:
    return tensors_of(read_container(path), path)


def under(prefix: str, weights: Mapping[str, Tensor]) -> Weights:
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in weights.items()
        if name.startswith(prefix)
    }


def prefixed(prefix: str, weights: Mapping[str, Tensor]) -> Weights:
    return {prefix + name: tensor for name, tensor in weights.items()}


def passt_weights(published: Mapping[str, Tensor]) -> Weights:
    """PaSST's tensors as an encoder's. Its AudioSet heads are dropped."""
    weights = {
        name: tensor
        for name, tensor in published.items()
        if not name.startswith(("head.", "head_dist."))
    }
    weights["summary_tokens"] = torch.cat(
        [weights.pop("cls_token")[0], weights.pop("dist_token")[0]]
    )
    weights["summary_positions"] = weights.pop("new_pos_embed")[0]
    weights["row_positions"] = weights.pop("freq_new_pos_embed")[0].flatten(1).T
    weights["column_positions"] = weights.pop("time_new_pos_embed")[0].flatten(1).T
    return _renamed(weights, _PASST_NAMES)


def mat_sed_weights(published: Mapping[str, Tensor]) -> Weights:
    """The authors' tensors, from either of their branches. The reconstruction head is dropped."""
    encoder = "backbone." if "backbone.cls_token" in published else "patch_transformer."
    rest = {
        name: tensor
        for name, tensor in published.items()
        if not name.startswith((encoder, "mask_token", "mlm_mlp."))
    }
    return prefixed("encoder.", passt_weights(under(encoder, published))) | _renamed(
        rest, _MAT_SED_NAMES
    )


def whisper_weights(published: Mapping[str, Tensor]) -> Weights:
    """The tensors under `model.encoder.` in a Hugging Face Whisper, as an encoder's."""
    weights = {name: tensor.float() for name, tensor in published.items()}
    for convolution in ("conv1.weight", "conv2.weight"):
        weights[convolution] = weights[convolution].mT.flatten(1)
    for layer in range(count_layers("layers.", weights)):
        attention = f"layers.{layer}.self_attn."
        weights[f"{attention}k_proj.bias"] = torch.zeros_like(weights[f"{attention}q_proj.bias"])
    return _renamed(_with_fused_projections(weights), _WHISPER_NAMES)


def beats_weights(published: Mapping[str, Tensor]) -> Weights:
    """BEATs' tensors as an encoder's. A tagging head is dropped."""
    weights = {
        name.replace("encoder.layers.", "layers."): tensor
        for name, tensor in published.items()
        if not name.startswith("predictor.") and "relative_attention_bias" not in name
    }
    weights["distance_bias"] = published[
        "encoder.layers.0.self_attn.relative_attention_bias.weight"
    ]
    # The position convolution is weight-normalised, under either of torch's two spellings.
    spelling = ("weight_g", "weight_v")
    if "encoder.pos_conv.0.weight_g" not in weights:
        spelling = ("parametrizations.weight.original0", "parametrizations.weight.original1")
    gain, direction = (weights.pop(f"encoder.pos_conv.0.{name}") for name in spelling)
    weights["encoder.pos_conv.0.weight"] = (
        gain * direction / direction.square().sum(dim=(0, 1), keepdim=True).sqrt()
    )
    weights |= {
        name: tensor.reshape(-1, 1) for name, tensor in weights.items() if name.endswith("grep_a")
    }
    return _renamed(_with_fused_projections(weights), _BEATS_NAMES)


def crnn_weights(published: Mapping[str, Tensor]) -> Weights:
    """The DCASE 2024 baseline's student or teacher."""
    gates = {
        name: tensor[..., None, None]
        for name, tensor in published.items()
        if name.endswith(".linear.weight")
    }
    return _renamed({**published, **gates}, _CRNN_NAMES)


def frame_mn_weights(published: Mapping[str, Tensor]) -> Weights:
    return _renamed(
        {name: tensor for name, tensor in published.items() if not name.startswith("weak_head.")},
        _FRAME_MN_NAMES,
    )


def _with_fused_projections(weights: Weights) -> Weights:
    for layer in range(count_layers("layers.", weights)):
        for kind in ("weight", "bias"):
            parts = [weights.pop(f"layers.{layer}.self_attn.{part}_proj.{kind}") for part in "qkv"]
            weights[f"layers.{layer}.attention.qkv.{kind}"] = torch.cat(parts)
    return weights


def count_layers(prefix: str, weights: Mapping[str, Tensor]) -> int:
    return len({name.partition(".")[0] for name in under(prefix, weights)})


def describe_encoder(kind: str, weights: Mapping[str, Tensor]) -> EncoderSettings:
    """An encoder's size, read from its tensors, with the taps that suit it."""
    width, layers = len(weights["blocks.0.attention_norm.weight"]), count_layers("blocks.", weights)
    # MAT-SED taps the tenth of twelve layers. Whisper's early layers are its best for sounds.
    early = min(layers, max(2, layers // 3))
    taps = (max(1, layers * 10 // 12),) if kind != "whisper" else tuple(range(1, early + 1))
    return EncoderSettings(
        kind=kind, width=width, heads=max(1, width // _HEAD_WIDTH), layers=layers, taps=taps
    )


def _renamed(weights: Mapping[str, Tensor], names: Sequence[tuple[str, str]]) -> Weights:
    renamed = {}
    for name, tensor in weights.items():
        for pattern, replacement in names:
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor.contiguous()
    return renamed
