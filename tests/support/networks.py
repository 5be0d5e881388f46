"""Small networks and seeded checkpoints."""

import json
import re

import numpy as np
import seeded
import torch
from support.places import CONFORMANCE

from harken.networks.mat_sed import MatSed
from harken.networks.settings import ContextSettings, EncoderSettings, MatSedSettings


def tiny_network(kind="whisper", context="relative", classes=3, **settings):
    torch.manual_seed(0)
    encoder = EncoderSettings(kind=kind, width=16, heads=2, layers=3, taps=(1, 2))
    sizes = ContextSettings(kind=context, width=12, heads=2, layers=2)
    defaults = {"window": 2.0, "frame": 0.02, "overlap": 0.4, "context": sizes}
    return MatSed(encoder, MatSedSettings(**defaults | settings), classes)


def published(layout):
    return {
        name: torch.from_numpy(value)
        for name, value in seeded.tensors(CONFORMANCE / f"{layout}.layout.json").items()
    }


def check_fixture(fixture, tolerance, **arrays):
    expected = np.load(CONFORMANCE / f"{fixture}.expected.npz")
    for name, array in arrays.items():
        np.testing.assert_allclose(
            np.asarray(array), expected[name], rtol=0, atol=tolerance, err_msg=name
        )


def published_small(layout):
    """The same names at a twelfth of the width, with two encoder blocks."""
    narrower = {768: 64, 2304: 192, 3072: 256} if "mn" not in layout else {}
    narrower |= {896: 192}
    generator, tensors = torch.Generator().manual_seed(0), {}
    for name, entry in json.loads((CONFORMANCE / f"{layout}.layout.json").read_text())[
        "tensors"
    ].items():
        if (
            not re.search(r"(^|\.)(blocks|layers)\.([2-9]|1[01])\.", name)
            and "same_as" not in entry
        ):
            shape = [narrower.get(size, size) for size in entry["shape"]]
            if re.search("pos_bias|grep_a|attention_bias|pos_conv", name):
                shape = [{12: 1, 48: 4}.get(size, size) for size in shape]
            tensors[name] = entry["mean"] + entry["std"] * torch.randn(shape, generator=generator)
    return tensors
