import math

import pytest
import tomli_w
from support.training import recipe_for

from harken.errors import RecipeError, UsageError
from harken.training.recipe.files import RECIPES, from_table, read_recipe, to_table, without_paths


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPES.glob("*.toml")))
def test_a_recipe_survives_being_written_out(name, tmp_path):
    table = to_table(read_recipe(name))
    (tmp_path / "recipe.toml").write_text(tomli_w.dumps(table))
    assert to_table(read_recipe(tmp_path / "recipe.toml")) == table


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_recipe_as_notepad_saves_it(encoding, tmp_path):
    text = 'extends = "quick"\r\ndata.classes = ["mésange"]\r\n'
    (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
    assert read_recipe(tmp_path / "mine.toml").data.classes == ("mésange",)


def test_fewer_steps_keep_the_shape_of_the_schedule():
    usual = read_recipe("frozen-encoder").stages[-1]
    short = read_recipe("frozen-encoder", {"stages.detection.steps": usual.steps // 5}).stages[-1]
    counts = (short.warm_up, short.decay_from, short.objective.ramp_steps)
    assert counts == (usual.warm_up / 5, usual.decay_from / 5, usual.objective.ramp_steps / 5)
    assert short.rate_factor(short.steps) == pytest.approx(math.exp(-3))


def test_a_file_that_changes_steps_keeps_what_it_sets_of_the_schedule(tmp_path):
    usual = read_recipe("quick").stages[-1]
    text = f'extends = "quick"\nstages.detection = {{ steps = {2 * usual.steps}, warm_up = 7 }}\n'
    (tmp_path / "mine.toml").write_text(text)
    stage = read_recipe(tmp_path / "mine.toml").stages[-1]
    assert (stage.warm_up, stage.decay_from) == (7, 2 * usual.decay_from)


def test_the_recipe_beside_shares_the_data_and_the_encoder_and_keeps_its_own_network():
    changes = {"seed": 3, "encoder": {"weights": "whisper-tiny"}, "beside.network.window": 4}
    recipe = read_recipe("quick", changes)
    beside = recipe.beside
    assert (beside.seed, beside.encoder, beside.network.window) == (3, recipe.encoder, 4)
    assert ("window" in recipe.adapt, "window" in beside.adapt) == (True, False)
    assert from_table(to_table(recipe), "again") == recipe
    assert read_recipe("quick", {"encoder.weights": "none"}).beside is None


def test_a_fault_beside_is_named_there():
    with pytest.raises(RecipeError, match=r"\[beside\]: network.widht: unknown"):
        read_recipe("quick", {"beside.network.widht": 4})
    with pytest.raises(RecipeError, match=r"beside\.encoder: is shared"):
        read_recipe("quick", {"beside.encoder.layers": 2})


@pytest.mark.parametrize("base", ["quick", "accurate"])
def test_a_file_of_format_2_still_changes_the_network_on_the_encoder(base, tmp_path):
    text = f'format = 2\nextends = "{base}"\nnetwork.context.kind = "conformer"\n'
    (tmp_path / "mine.toml").write_text(text)
    assert read_recipe(tmp_path / "mine.toml").network.context.kind == "conformer"


def test_another_kind_of_objective_keeps_only_the_settings_that_it_has():
    recipe = read_recipe("frozen-encoder", {"stages.detection.objective.kind": "supervised"})
    objective = recipe.stages[-1].objective
    assert (objective.kind, objective.teacher_decay) == ("supervised", 0.99)


def test_what_the_user_sets_is_not_chosen_from_the_data(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "quick"\nnetwork.frame = 0.02\n')
    recipe = read_recipe(tmp_path / "mine.toml", {"stages.detection.steps": 5})
    assert recipe.adapt == ("sample_rate", "band", "spectrum", "window", "overlap")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('extends = "mine.toml"', "extends itself"),
        ('extends = "quik"', "did you mean 'quick'"),
        ("format = 99", "needs a newer harken"),
        ("seed = ", "is not valid TOML"),
        ("", "needs a .stages.NAME. table"),
    ],
)
def test_a_file_that_cannot_be_read_is_explained(text, cause, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(RecipeError, match=cause):
        read_recipe(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("stages.detection.stepz", 1, "stages.detection.stepz: unknown setting"),
        ("stages.detection.steps", "many", "stages.detection.steps: Input should be"),
        ("stages.detection.objective.ramp", "steep", "stages.detection.objective.ramp: Input"),
        ("network.context.width", 15, "network.context: a width of 15"),
        ("stages.reconstruction.learning_rates.pool", 0.1, "the rest makes its target"),
        ("network.tagging", "attention", "cached_examples needs"),
        ("precision.bits", 16, "precision is not a table"),
    ],
)
def test_a_setting_that_cannot_work_is_explained(key, value, cause):
    with pytest.raises(RecipeError, match=cause):
        read_recipe("frozen-encoder", {key: value})


def test_sets_given_take_the_place_of_the_recipe_s_and_leave_its_other_settings():
    data = recipe_for(recipe="mat-sed", clips="clips", settings={"data.held_out": 0.3}).data
    assert (data.labelled, data.test, data.classes, data.held_out) == ((), (), None, 0.3)


def test_a_teacher_gets_a_student_without_an_encoder():
    assert recipe_for(teacher="everyday").encoder.weights == "none"
    assert recipe_for(teacher="everyday", recipe="quick").encoder.weights == "whisper-small"
    with pytest.raises(UsageError, match="needs `teacher="):
        recipe_for(classes="dog")


def test_a_model_records_no_path(tmp_path):
    recipe = recipe_for(
        labelled=tmp_path / "set",
        encoder=tmp_path / "encoder",
        teacher=tmp_path / "teacher",
        settings={"start_from": tmp_path / "earlier"},
    )
    assert tmp_path.name not in repr(without_paths(recipe))


def test_the_published_schedules():
    _, heads, end_to_end = read_recipe("mat-sed").stages
    factors = [end_to_end.rate_factor(step) for step in (1, 394, 5910, 11_820)]
    assert factors == pytest.approx([0.1 + 0.9 / 394, 1, 1, math.exp(-1)])
    assert [heads.objective.consistency_at(step) for step in (1576, 3152, 5000)] == [1, 2, 2]
    assert [end_to_end.objective.consistency_at(step) for step in (2955, 5910)] == [20, 40]

    (detection,) = read_recipe("dcase2024-baseline").stages
    factors = [detection.rate_factor(step) for step in (2950, 5900, 23_600, 35_400)]
    assert factors == pytest.approx([math.exp(-1.25), 1, math.sqrt(0.5), 1e-5])
    assert detection.objective.consistency_at(2950) == pytest.approx(2 * math.exp(-1.25))


def test_the_paper_recipe_follows_the_printed_text():
    recipe = read_recipe("mat-sed-paper")
    reconstruction, heads, end_to_end = recipe.stages
    assert recipe.network.stft_window == "hamming"
    assert recipe.network.temperature == 1
    assert not recipe.postprocessing.weak_mask
    for fusion in (recipe.network.fusion, end_to_end.fusion):
        assert (fusion.window, fusion.step) == (5, 0.3)
    assert (reconstruction.objective.masked, reconstruction.objective.token) == (0.75, 1)
    assert heads.objective.consistency_at(1) == 40
    assert (list(heads.trained), heads.fusion) == (["heads"], None)
    for stage in recipe.stages:
        assert stage.rate_factor(1) == stage.rate_factor(stage.steps) == 1


@pytest.mark.parametrize("steps", ["1000", 1e3])
def test_the_schedule_follows_the_steps_however_they_are_written(steps):
    (stage,) = read_recipe("quick", {"stages.detection.steps": steps}).stages
    assert (stage.steps, stage.warm_up, stage.decay_from) == (1000, 20, 200)
