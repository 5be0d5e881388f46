"""PaSST's AudioSet checkpoint."""

import numpy as np

from harken.convert.published.base import PublishedEncoder, renamed, transformer
from harken.model.weights import Weights, without

URL = (
    "https://github.com/kkoutini/PaSST/releases/download/v0.0.1-audioset/"
    "passt-s-f128-p16-s10-ap.476-swa.pt"
)

RENAMES = [
    (r"^patch_embed\.proj\.", "patches."),
    (r"\.norm1\.", ".attention_norm."),
    (r"\.norm2\.", ".feed_forward_norm."),
    (r"\.attn\.(qkv|in_proj)\.", ".attention.qkv."),
    (r"\.attn\.(proj|out_proj)\.", ".attention.output."),
    (r"\.mlp\.fc1\.", ".feed_forward.expand."),
    (r"\.mlp\.fc2\.", ".feed_forward.contract."),
]


def encoder(published: Weights) -> PublishedEncoder:
    """Its AudioSet heads are dropped."""
    weights = without(("head.", "head_dist."), published)
    summary_tokens = [weights.pop("cls_token")[0], weights.pop("dist_token")[0]]
    weights["summary_tokens"] = np.concatenate(summary_tokens)
    weights["summary_positions"] = weights.pop("new_pos_embed")[0]
    # The published tables are (1, width, rows, 1) and (1, width, 1, columns).
    weights["row_positions"] = weights.pop("freq_new_pos_embed")[0, :, :, 0].T
    weights["column_positions"] = weights.pop("time_new_pos_embed")[0, :, 0, :].T
    return transformer("passt", renamed(weights, RENAMES))
