"""The AudioSet detectors against the outputs of the published code, at full size."""

import numpy as np
import pytest
import seeded
import torch
from comparing import outputs_of
from support.checkpoints import check_fixture
from support.mirror import serving
from support.networks import published
from support.places import CONFORMANCE
from support.processes import run_python

import harken
from harken.convert.pretrained import find_pretrained
from harken.files import digest
from harken.model.folder import read_description
from harken.model.registry import named_folder
from harken.model.weights import load_network, read_weights
from harken.networks.crnn import Crnn
from harken.networks.settings import CrnnSettings

pytestmark = pytest.mark.slow

SAMPLES = seeded.waveform(16_000)
WAVEFORM = torch.from_numpy(SAMPLES)[None]
SCORE_TOLERANCE = 1e-3
TOLERANCE = 5e-3

# Fetches a named model as users do, and imports its file in float32 too.
WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "onnxscript", "huggingface_hub"]))

import harken
from harken.model.registry import RELEASES

name, checkpoint, sha256, output = sys.argv[1:]
RELEASES[name] = RELEASES[name]._replace(sha256=sha256)
harken.load(name, threads=1).detect(harken.EXAMPLE)
harken.import_checkpoint(RELEASES[name].kind, checkpoint, output, precision="float32")
"""


@pytest.fixture
def convert(tmp_path, monkeypatch):
    """Makes a named model without torch, and gives the folder of its float32 twin."""

    def convert(name, layout):
        checkpoint = mirror.file_of(name)
        torch.save(published(layout), checkpoint)
        run_python(WITHOUT_TORCH, name, checkpoint, digest(checkpoint), tmp_path / "float32")
        return tmp_path / "float32"

    with serving(tmp_path, monkeypatch) as mirror, torch.no_grad():
        yield convert


def scores(detector, samples):
    return detector.using(postprocess="none").score(samples, 16_000).values.T


def check_scores(fixture, tolerance, folder):
    padded = np.pad(SAMPLES[:96_000], (0, 64_000))
    for engine in ("onnx", "torch"):
        detector = harken.load(folder, engine=engine, threads=1)
        whole = scores(detector, SAMPLES)
        check_fixture(
            fixture,
            tolerance,
            scores=whole[::3],
            scores_mean=whole.mean(axis=1),
            padded_scores=scores(detector, padded)[::9, ::2],
        )


def last_layer_of_encoder(name):
    """As `harken train --encoder NAME` loads it: (rows, columns, width)."""
    pretrained = find_pretrained(name)
    network = Crnn(pretrained.cut(None, None), CrnnSettings(), 1)
    pretrained.load_into(network)
    return network.encoder.grid(network.encode_frozen(WAVEFORM).tokens)[0]


def test_audioset(convert):
    folder = convert("audioset", "beats-strong")
    check_scores("beats-strong", SCORE_TOLERANCE, folder)
    embeddings = harken.load(folder, threads=1).embed(SAMPLES, 16_000).values
    tokens = last_layer_of_encoder("audioset")[0]
    check_fixture("beats-strong", TOLERANCE, tokens=tokens[::7, ::13], pooled=embeddings[::3, ::13])

    # The named model is in int8, which moves scores as far as the int8 check allows.
    named = harken.load("audioset", threads=1)
    assert named.description.precision == "int8"
    assert (named_folder("audioset") / "model.onnx").stat().st_size < 130e6
    expected = np.load(CONFORMANCE / "beats-strong.expected.npz")["scores"]
    assert np.quantile(np.abs(scores(named, SAMPLES)[::3] - expected), 0.99) < 0.03


def test_audioset_small(convert):
    folder = convert("audioset-small", "frame-mn10")
    check_scores("frame-mn10", 2 * SCORE_TOLERANCE, named_folder("audioset-small"))

    weights = read_weights(folder / "weights.safetensors")
    network = load_network(read_description(folder), weights, folder)
    seen = outputs_of(
        logmel=network.front_end, early=network.features[4], late=network.features[11]
    )
    network(WAVEFORM)
    check_fixture(
        "frame-mn10",
        2 * TOLERANCE,
        logmel=seen["logmel"][:, ::9],
        features4=seen["early"][::3, ::3, ::7],
        features11=seen["late"][::3, ::3, ::7],
        features16=last_layer_of_encoder("audioset-small")[0].T[::13, ::3],
    )
