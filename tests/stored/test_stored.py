"""What a release has saved goes on opening. Never rewrite these files: add a folder for each new format."""

import numpy as np
import pytest
import seeded
from support.places import ROOT

import harken
from harken.convert.pretrained import find_pretrained
from harken.training.recipe.files import read_recipe

FORMAT_1 = ROOT / "tests/stored/format-1"


@pytest.mark.parametrize(
    ("name", "engine"), [("mat-sed", "torch"), ("crnn", "torch"), ("ensemble", "onnx")]
)
def test_models(name, engine):
    scores = harken.load(FORMAT_1 / name, engine=engine).score(seeded.waveform(16_000, 3.0), 16_000)
    np.testing.assert_allclose(scores.values, np.load(FORMAT_1 / "scores.npz")[name], atol=1e-4)


def test_encoders():
    assert find_pretrained(str(FORMAT_1 / "encoder")).settings.taps == (1, 2)


def test_recipes():
    assert [stage.steps for stage in read_recipe(FORMAT_1 / "recipe.toml").stages] == [
        5910,
        5910,
        11_820,
    ]
