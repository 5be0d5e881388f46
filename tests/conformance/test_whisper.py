"""Whisper's encoder against the outputs of Hugging Face's `transformers`."""

import pytest
import seeded
import torch
from safetensors.numpy import save_file
from support.checkpoints import check_fixture, seeded_arrays

from harken.convert.pretrained import find_pretrained
from harken.errors import ModelError
from harken.model.weights import load_strictly
from harken.networks.encoders import build_encoder

pytestmark = pytest.mark.slow


@torch.no_grad()
def check(fixture, pretrained):
    encoder = build_encoder(pretrained.settings).eval()
    load_strictly(encoder, pretrained.weights, fixture)
    mel = encoder.front_end(torch.from_numpy(seeded.waveform(16_000, 30.0))[None])
    layers = list(encoder(mel))
    check_fixture(
        fixture,
        1e-3,
        mel=mel[0, :, ::61],
        layer2=layers[1][0, ::23, ::7],
        final=encoder.norm(layers[-1])[0, ::23, ::7],
    )


def test_seeded_weights(tmp_path):
    save_file(seeded_arrays("whisper"), tmp_path / "model.safetensors")
    pretrained = find_pretrained(str(tmp_path))
    assert pretrained.cut(None, None).layers == 2
    check("whisper", pretrained)


def test_the_real_whisper_tiny():
    try:
        pretrained = find_pretrained("whisper-tiny")
    except ModelError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(str(error))
    check("whisper-tiny", pretrained)
