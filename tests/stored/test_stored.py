"""What a release has saved goes on opening.

Never rewrite these files. Add a folder for each new format.
"""

import numpy as np
import pytest
import seeded
from support.places import ROOT

import harken
from harken.convert.pretrained import find_pretrained
from harken.model.weights import load_strictly
from harken.networks.encoders import build_encoder
from harken.training.recipe.files import read_recipe

pytestmark = pytest.mark.slow

STORED = ROOT / "tests/stored"


@pytest.mark.parametrize(
    ("folder", "name", "engine"),
    [
        ("format-1", "mat-sed", "torch"),
        ("format-1", "crnn", "torch"),
        ("format-1", "ensemble", "onnx"),
        ("format-2", "mat-sed", "torch"),
        ("format-2", "mat-sed", "onnx"),
    ],
)
def test_models(folder, name, engine):
    detector = harken.load(STORED / folder / name, engine=engine)
    scores = detector.score(seeded.waveform(16_000, 3.0), 16_000)
    expected = np.load(STORED / folder / "scores.npz")[name]
    np.testing.assert_allclose(scores.values, expected, atol=1e-4)


@pytest.mark.parametrize("engine", ["torch", "onnx"])
def test_a_model_with_onsets_and_offsets(engine):
    detector = harken.load(STORED / "format-3/cnn", engine=engine)
    rule = detector.postprocessing.default
    assert (rule.method, rule.margin) == ("edges", 0.64)
    scores = detector.unfiltered().score(seeded.waveform(16_000, 3.0), 16_000)
    expected = np.load(STORED / "format-3/scores.npz")["cnn"]
    np.testing.assert_allclose(scores.layers, expected, atol=1e-4)


def test_encoders():
    pretrained = find_pretrained(str(STORED / "format-1/encoder"))
    assert pretrained.settings.taps == (1, 2)
    load_strictly(build_encoder(pretrained.settings), pretrained.weights, "stored")


def test_recipes():
    stages = read_recipe(STORED / "format-1/recipe.toml").stages
    assert [stage.steps for stage in stages] == [5910, 5910, 11_820]


def test_the_default_recipe_of_format_2():
    recipe = read_recipe(STORED / "format-2/recipe.toml")
    assert (recipe.network.context.kind, recipe.optimiser, recipe.beside) == ("gru", "adamw", None)
    assert [stage.steps for stage in recipe.stages] == [40, 750]


def test_the_default_recipe_of_format_3():
    recipe = read_recipe(STORED / "format-3/recipe.toml")
    assert (recipe.network.system, recipe.beside.network.system) == ("cnn", "mat-sed")


def test_a_recipe_with_noise_for_the_student():
    (stage,) = read_recipe(STORED / "format-4/recipe.toml").stages
    assert (stage.objective.loss, stage.objective.noise.time_masks) == ("cross-entropy", 12)
