"""Every recipe setting has a note in the code, and a row with its default in docs/recipes.md."""

import ast
import inspect
import itertools
import json
import re
import typing

import pytest
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from support.places import ROOT

from harken.networks import settings as networks
from harken.postprocess import settings as postprocessing
from harken.training.recipe import data, objectives, scenes, settings
from harken.training.recipe.augmentation import Augmentation, Noise
from harken.training.recipe.files import read_recipe
from harken.training.recipe.stages import Stage
from harken.training.recipe.teacher import TeacherSettings

PAGE = (ROOT / "docs/recipes.md").read_text(encoding="utf-8")

# The class behind each heading of the page, and any base whose settings have their own heading.
SECTIONS = {
    "Top level": (settings.Recipe, None),
    "`encoder`": (settings.EncoderChoice, None),
    "`network`": (networks.NetworkSettings, None),
    "MAT-SED": (networks.MatSedSettings, networks.NetworkSettings),
    "`network.context`": (networks.ContextSettings, None),
    "`fusion`": (networks.Fusion, None),
    "CRNN": (networks.CrnnSettings, networks.NetworkSettings),
    "CNN": (networks.CnnSettings, networks.NetworkSettings),
    "`data`": (data.Data, None),
    "A set": (data.SetSettings, None),
    "`teacher`": (TeacherSettings, None),
    "`targets`": (data.TargetSettings, None),
    "`stages.NAME`": (Stage, None),
    "`reconstruction`": (objectives.Reconstruction, None),
    "`supervised`": (objectives.Supervised, None),
    "`mean-teacher`": (objectives.MeanTeacher, objectives.Supervised),
    "`confident-mean-teacher`": (objectives.ConfidentMeanTeacher, objectives.MeanTeacher),
    "`self-training`": (objectives.SelfTraining, objectives.MeanTeacher),
    "`augmentation`": (Augmentation, Noise),
    "`noise`": (Noise, None),
    "`scenes`": (scenes.Scenes, None),
    "`scenes.layers`": (scenes.Layers, None),
    "`postprocessing`": (postprocessing.Postprocessing, None),
    "A rule": (postprocessing.Rule, None),
    "A rule's `calibration`": (postprocessing.Calibration, None),
    "`tuning`": (settings.TuningSettings, None),
}
# These name a table, which its heading does too.
NAMING_KEYS = {(Stage, "name"), *((kind, "kind") for kind in objectives.OBJECTIVES.values())}


def notes(model):
    """The string under each field."""
    found = {}
    for owner in reversed([each for each in model.__mro__ if each.__module__.startswith("harken")]):
        (definition,) = ast.parse(inspect.getsource(owner)).body
        for field, note in itertools.pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(note, ast.Expr):
                found[field.target.id] = " ".join(note.value.value.split())
    return found


def default_of(field):
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if default is None:
        return "none"
    if isinstance(default, BaseModel):
        return "a table"
    return f"`{json.dumps(to_jsonable_python(default))}`"


def defaults(model, base):
    inherited = {key: default_of(field) for key, field in base.model_fields.items()} if base else {}
    own = {key: default_of(field) for key, field in model.model_fields.items()}
    return {
        key: default
        for key, default in own.items()
        if inherited.get(key) != default and (model, key) not in NAMING_KEYS
    }


def tables_in(annotation):
    """The settings classes that a type holds, at any depth."""
    parts = typing.get_args(annotation)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        parts = [field.annotation for field in annotation.model_fields.values()]
        parts = [part for part in parts if annotation not in typing.get_args(part)]  # `beside`.
    for part in parts:
        yield from tables_in(part)


def test_every_table_of_a_recipe_has_a_section():
    assert set(tables_in(settings.Recipe)) <= {model for model, _ in SECTIONS.values()}


@pytest.mark.parametrize("heading", SECTIONS)
def test_each_setting_has_a_note_and_a_row_with_its_default(heading):
    model, base = SECTIONS[heading]
    expected = defaults(model, base)
    assert set(expected) <= set(notes(model))
    section = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^#|\Z)", PAGE, re.M | re.S)[1]
    assert dict(re.findall(r"^\| `(\w+)` \| (.+?) \| .+ \|$", section, re.M)) == expected


def test_the_example_is_a_recipe(tmp_path):
    (tmp_path / "mine.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.S)[1])
    assert read_recipe(tmp_path / "mine.toml").network.context.kind == "conformer"
