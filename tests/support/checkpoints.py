"""Seeded weights in the published layouts, and the published code's outputs for them."""

import json
import re

import numpy as np
import seeded
from support.places import CONFORMANCE

_NARROWER = {768: 64, 896: 192, 2304: 192, 3072: 256}
# For tensors with an axis of heads, or of a convolution's groups.
_FEWER_HEADS = {12: 1, 48: 4}


def seeded_arrays(layout, small=False):
    """With `small`, a Transformer has a twelfth of its width and two encoder blocks."""
    path = CONFORMANCE / f"{layout}.layout.json"
    if not small or "mn" in layout:
        return seeded.tensors(path)
    rng = np.random.default_rng(0)
    arrays = {}
    for name, entry in json.loads(path.read_text())["tensors"].items():
        if "same_as" in entry or re.search(r"(^|\.)(blocks|layers)\.([2-9]|1[01])\.", name):
            continue
        shape = [_NARROWER.get(size, size) for size in entry["shape"]]
        if re.search("pos_bias|grep_a|attention_bias|pos_conv", name):
            shape = [_FEWER_HEADS.get(size, size) for size in shape]
        arrays[name] = np.array(rng.normal(entry["mean"], entry["std"], shape), np.float32)
    return arrays


def check_fixture(fixture, tolerance, **arrays):
    expected = np.load(CONFORMANCE / f"{fixture}.expected.npz")
    for name, array in arrays.items():
        actual = np.asarray(array)
        np.testing.assert_allclose(actual, expected[name], rtol=0, atol=tolerance, err_msg=name)
