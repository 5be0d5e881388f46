"""Whole runs, on a tiny untrained encoder and tones that it can tell apart."""

import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import torch
from support.archives import contents
from support.audio import tone, write_audio
from support.models import write_energy_model
from support.training import RATE, scene, write_labelled

import harken
from harken.errors import OutputError
from harken.training.checkpoint import Checkpoint

pytestmark = pytest.mark.slow


def event_f1(reference, model):
    return harken.evaluate(reference, model=model).event_f1


def report(model):
    return (model / "training/report.txt").read_text()


@pytest.fixture(scope="module")
def trained(sets, recipes, tmp_path_factory):
    """A model from every kind of set, and the options that trained it."""
    options = {
        "recipe": recipes["frozen-encoder"],
        "labelled": [sets / "labelled", sets / "weak.tsv"],
        "unlabelled": sets / "unlabelled",
        "validation": sets / "validation",
    }
    model = tmp_path_factory.mktemp("model")
    harken.train(model, **options)
    return model, options


def test_a_run_learns_and_leaves_a_model_and_a_record(trained, sets):
    model, _ = trained
    assert event_f1(sets / "validation", model) > 0.8
    files = [path.relative_to(model).as_posix() for path in model.rglob("*") if path.is_file()]
    assert sorted(name for name in files if ".harken/" not in name) == [
        "model.json",
        "model.onnx",
        "training/curves.png",
        "training/history.json",
        "training/recipe.toml",
        "training/report.txt",
        "training/tensorboard/events.out.tfevents.harken",
        "weights.safetensors",
    ]
    record = model / "training"
    assert not (record / "unfinished").exists()
    assert b"detection/teacher_psds1" in next((record / "tensorboard").iterdir()).read_bytes()
    assert tomllib.loads((record / "recipe.toml").read_text())["stages"]["detection"]["steps"] == 80
    assert sets.name not in (model / "model.json").read_text()


def test_the_graph_gives_the_network_s_scores(trained, sets):
    model, _ = trained
    exact = harken.load(model, engine="torch").score(sets / "weak/0.wav")
    fast = harken.load(model).score(sets / "weak/0.wav")
    assert np.abs(fast.values - exact.values).mean() < 0.02


def test_the_report_leads_with_what_was_found_missed_and_false(trained):
    text = report(trained[0])
    header, _, *rows = text[text.index("Class") :].splitlines()
    assert header.split()[2:5] == ["Found", "Missed", "False"]
    counts = [[int(count) for count in row.split()[1:4]] for row in rows[:2]]
    assert sum(found + missed for _, found, missed in counts) == 20


def test_a_model_stays_whole_until_another_is_complete(trained, tmp_path, monkeypatch):
    original, options = trained
    model = shutil.copytree(original, tmp_path / "model")
    before = contents(model)
    with pytest.raises(harken.HarkenError, match="already holds a model"):
        harken.train(model, **options)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        harken.train(model, **options, seed=1, overwrite=True)
    shutil.rmtree(model / "training/unfinished")
    assert contents(model) == before


@pytest.mark.parametrize("name", ["recipe.toml", "report.txt", "unfinished/recipe.toml"])
def test_a_user_s_file_in_the_record_s_place_stops_the_run(name, sets, recipes, tmp_path):
    own = tmp_path / "training" / name
    own.parent.mkdir(parents=True)
    own.write_text("Mine")
    with pytest.raises(OutputError, match="is not a file that harken wrote"):
        harken.train(tmp_path, recipe=recipes["frozen-encoder"], labelled=sets / "labelled")
    assert own.read_text() == "Mine"


def test_a_refused_run_leaves_no_decoded_audio(recipes, cli, tmp_path):
    samples, _ = scene(np.random.default_rng(0))
    write_labelled(tmp_path / "set/a.wav", samples, [harken.Event("low", 500, 2050)])
    model = tmp_path / "model"
    outcome = cli(
        "train", "--recipe", recipes["frozen-encoder"], "--labelled", tmp_path / "set", "-o", model
    )
    assert (outcome.status, "milliseconds" in outcome.err) == (1, True)
    assert not (model / "training/unfinished").exists()


HOLDING = """
import sys, pathlib, harken.outputs
with harken.outputs.locked(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_second_run_into_one_folder_is_refused(sets, recipes, tmp_path):
    command = [sys.executable, "-c", HOLDING, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with pytest.raises(OutputError, match="another harken is writing there"):
            harken.train(tmp_path, recipe=recipes["frozen-encoder"], labelled=sets / "labelled")
    assert not (tmp_path / "training").exists()


def test_clips_are_enough_and_the_user_s_other_files_stay(sets, recipes, cli, tmp_path):
    own_files = [tmp_path / "training/unfinished/audio/notes.md", tmp_path / "training/notes.md"]
    own_files[0].parent.mkdir(parents=True)
    for own in own_files:
        own.write_text("Mine")
    threads = torch.get_num_threads()
    outcome = cli(
        *(
            "train",
            "--recipe",
            recipes["frozen-encoder"],
            "--clips",
            sets / "clips",
            "--output",
            tmp_path,
        ),
        *("--precision", "float32", "--threads", threads),
    )
    assert (outcome.status, outcome.out) == (0, "")
    assert "mixed from held-out clips" in outcome.err
    assert [own.read_text() for own in own_files] == ["Mine", "Mine"]
    samples = np.pad(tone(0.8, RATE, 2500), 9600)
    samples += np.random.default_rng(1).normal(0, 0.003, len(samples))
    assert {event.label for event in harken.load(tmp_path).detect(samples, RATE)} == {"high"}


def test_tags_are_enough_and_the_report_says_that_nothing_was_scored(sets, recipes, tmp_path):
    harken.train(
        tmp_path,
        recipe=recipes["frozen-encoder-deep"],
        labelled=sets / "weak.tsv",
        precision="float32",
    )
    assert "no figure for how well" in report(tmp_path)
    detector = harken.load(tmp_path)
    for row in (sets / "weak.tsv").read_text().splitlines()[1:]:
        name, label = row.split("\t")
        scores = detector.score(sets / "weak" / name)
        assert scores.classes[scores.values.max(axis=0).argmax()] == label


def test_a_few_marks_teach_the_unmarked_sounds_too(sets, recipes, tmp_path):
    samples, events = scene(np.random.default_rng(0), 120)
    write_labelled(tmp_path / "set/long.wav", samples, events[:8])
    harken.train(
        tmp_path / "model",
        recipe=recipes["quick"],
        labelled=tmp_path / "set",
        marked="until-last",
        precision="float32",
    )
    assert event_f1(sets / "validation", tmp_path / "model") > 0.8


def test_a_student_learns_some_of_a_teacher_s_classes_without_labels(sets, tmp_path):
    teacher = write_energy_model(tmp_path / "teacher", ("loud", "noisy"))
    settings = {
        "network.window": 1.28,
        "network.bands": 16,
        "network.channels": [4, 4, 8, 16],
        "network.width": 16,
        "network.layers": 1,
        "precision": "float32",
        "stages.detection.steps": 200,
        "stages.detection.batch": {"unlabelled": 2},
        "stages.detection.objective.teacher_decay": 0.8,
    }
    harken.train(
        tmp_path / "student",
        teacher=teacher,
        classes="loud",
        unlabelled=sets / "unlabelled",
        settings=settings,
        precision="float32",
    )
    assert "agreement with the teacher" in report(tmp_path / "student")
    student = harken.load(tmp_path / "student")
    assert student.classes == ("loud",)
    taught = harken.load(teacher).using(classes="loud").detect(sets / "validation/0.wav")
    learnt = student.detect(sets / "validation/0.wav")
    assert [event.onset for event in learnt] == pytest.approx(
        [event.onset for event in taught], abs=0.15
    )


def test_high_short_calls_are_slowed_and_keep_their_band(encoder, tmp_path):
    rate = 192_000
    samples = np.random.default_rng(0).normal(0, 0.003, 4 * rate)
    rows = []
    for onset in np.arange(0.1, 3.9, 0.1):
        samples[round(onset * rate) :][: rate // 100] += tone(0.01, rate, 45_000)
        rows.append(f"{onset:.2f}\t{onset + 0.01:.2f}\tbat\n\\\t40000\t50000\n")
    write_audio(tmp_path / "bats/night.wav", samples, rate)
    (tmp_path / "bats/night.txt").write_text("".join(rows))
    settings = {
        "precision": "float32",
        "cached_examples": 40,
        "network.context": {"width": 16, "heads": 2, "layers": 1},
        "stages.reconstruction.steps": 0,
        "stages.detection.steps": 60,
        "stages.detection.learning_rates": {"context": 1e-2, "heads": 2e-2},
    }
    model = tmp_path / "model"
    harken.train(
        model,
        recipe="frozen-encoder",
        labelled=tmp_path / "bats",
        encoder=encoder,
        settings=settings,
        precision="float32",
    )
    assert harken.load(model).description.bands == {"bat": (40_000, 50_000)}
    assert harken.evaluate(tmp_path / "bats", model=model).intersection_f1 > 0.9
