"""Whole runs, on a tiny untrained encoder and tones that it can tell apart."""

import json
import os
import socket
import subprocess
import sys
import time
import tomllib

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support.audio import tone, write_audio
from support.networks import tiny_network

import harken
import harken.audio
from harken.convert.checkpoints import prefixed
from harken.convert.writing import write_encoder
from harken.model.description import Description, EncoderDescription
from harken.training import finish as finishing
from harken.training import trainer as loop
from harken.training.data.survey import near_duplicates
from harken.training.feature_cache import FeatureCache
from harken.training.frozen import CachedMatSed

PITCHES = {"low": 400, "high": 2500}
TINY = """
extends = "{base}"
precision = "float32"
cached_examples = {cached}
encoder = {{ weights = {encoder}, layers = 3, taps = [1, 2] }}
tuning.methods = ["median"]
"""
MAT_SED = """
network = { window = 2.0, frame = 0.04, overlap = 0.2, context = { width = 16, heads = 2, layers = 1 } }
augmentation.speed = 0.02
stages.reconstruction = { steps = 3, warm_up = 0 }
"""
STAGES = {
    "quick": MAT_SED
    + "stages.detection = { steps = 120, warm_up = 0, decay_from = 80, validate_every = 60,"
    " learning_rates = { context = 1e-2, heads = 2e-2 }, objective.teacher_decay = 0.8 }",
    "accurate": "network = { window = 2.0, frame = 0.04, overlap = 0.2, context.width = 16 }\n"
    "stages.detection = { steps = 100, warm_up = 0, decay_from = 70, validate_every = 100,"
    " learning_rates = { context = 1e-2, heads = 2e-2 }, objective = { teacher_decay = 0.8, ramp_steps = 80 } }",
    "mat-sed-small": MAT_SED + "stages.heads.steps = 3\n"
    "stages.end-to-end = { steps = 8, validate_every = 4, objective.fusion = { window = 1.0, step = 0.6 } }",
    "crnn-small": "network = { window = 2.0, overlap = 0.2, channels = [4, 4, 4, 4, 4, 4, 8], gru_width = 8 }\n"
    "stages.detection = { steps = 8, validate_every = 4 }",
}


def scene(rng, seconds=4):
    samples, events = rng.normal(0, 0.003, seconds * 16_000).astype(np.float32), []
    for start in range(0, seconds, 2):
        label, onset, length = (
            rng.choice(list(PITCHES)),
            start + rng.integers(100) / 100,
            rng.integers(40, 90) / 100,
        )
        sound = tone(length, 16_000, PITCHES[label] * rng.uniform(0.9, 1.1))
        samples[round(onset * 16_000) :][: len(sound)] += sound
        events.append(f"{onset}\t{onset + length}\t{label}\n")
    return samples, events


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    weak = ["filename\tevent_labels\n"]
    for index in range(10):
        for name in ("labelled", "validation", "unlabelled", "weak"):
            samples, events = scene(rng, 2 if name == "weak" else 4)
            write_audio(root / name / f"{index}.wav", samples, 16_000)
            if name == "weak":
                weak.append(f"{index}.wav\t{events[0].split()[2]}\n")
            elif name != "unlabelled":
                (root / name / f"{index}.txt").write_text("".join(events))
        for label, pitch in PITCHES.items():
            write_audio(
                root / "clips" / label / f"{index}.wav",
                np.pad(tone(0.5, 16_000, pitch + 9 * index), 4000),
                16_000,
            )
    (root / "weak.tsv").write_text("".join(weak))
    encoder = tiny_network().encoder
    # In place of pre-training: each channel follows five neighbouring bands, and the layers change little.
    for name, parameter in encoder.named_parameters():
        parameter.data *= 1 if "norm" in name else 0.02
    encoder.first_convolution.weight.data[:, 80:160] = torch.eye(16).repeat_interleave(5, dim=1)
    encoder.second_convolution.weight.data[:, 16:32] = torch.eye(16)
    write_encoder(
        root / "encoder",
        prefixed("encoder.", encoder.state_dict()),
        EncoderDescription(encoder=encoder.settings),
    )
    for base, stages in STAGES.items():
        cached = 100 * (base in ("quick", "accurate"))
        header = TINY.format(base=base, cached=cached, encoder=json.dumps(str(root / "encoder")))
        (root / f"{base}.toml").write_text(header + stages)
    return root


def arguments(data, output, recipe="quick", sets=("labelled", "weak", "unlabelled", "validation")):
    options = {
        "labelled": "--labelled",
        "weak": "--labelled",
        "unlabelled": "--unlabelled",
        "clips": "--clips",
        "validation": "--validation",
    }
    given = [
        part
        for name in sets
        for part in (options[name], data / ("weak.tsv" if name == "weak" else name))
    ]
    return [
        str(part)
        for part in ("train", "--recipe", data / f"{recipe}.toml", "--output", output, *given)
    ]


@pytest.fixture
def finished(monkeypatch):
    """Each run's final weights and sets. Nothing is exported, which is most of a tiny run's time."""
    runs = []
    monkeypatch.setattr(
        finishing,
        "finish",
        lambda network, _, recipe, sets, *rest: (
            runs.append((network.state_dict(), sets, recipe)) or ""
        ),
    )
    return runs


def test_accurate_learns_and_says_what_data_it_leaves_out(data, cli, tmp_path):
    outcome = cli(*arguments(data, tmp_path, "accurate"), "--precision", "float32")
    assert (outcome.status, "The unlabelled data goes unused" in outcome.err) == (0, True)
    assert harken.evaluate(data / "validation", model=tmp_path).event_f1 > 0.8
    onnx, exact = (
        harken.load(tmp_path, engine=name).score(data / "validation/0.wav")
        for name in ("onnx", "torch")
    )
    np.testing.assert_allclose(onnx.values, exact.values, atol=1e-4)


def test_a_run_learns_and_leaves_a_model_and_a_record(data, cli, tmp_path):
    outcome = cli(*arguments(data, tmp_path))
    assert (outcome.status, outcome.out) == (0, "")
    assert "chosen without it" in outcome.err
    assert harken.evaluate(data / "validation", model=tmp_path).event_f1 > 0.8
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "model.json",
        "model.onnx",
        "training",
        "weights.safetensors",
    ]
    record = tmp_path / "training"
    assert sorted(path.name for path in record.iterdir()) == [
        "curves.png",
        "history.json",
        "recipe.toml",
        "report.txt",
        "tensorboard",
    ]
    assert b"detection/teacher_psds1" in next((record / "tensorboard").iterdir()).read_bytes()
    assert (
        tomllib.loads((record / "recipe.toml").read_text())["stages"]["detection"]["steps"] == 120
    )
    assert str(data) not in (tmp_path / "model.json").read_text()

    exact, fast = (
        harken.load(tmp_path, engine=engine).score(data / "weak/0.wav").values
        for engine in ("torch", "onnx")
    )
    assert np.abs(fast - exact).mean() < 0.02
    again = cli(*arguments(data, tmp_path))
    assert (again.status, "already holds a model" in again.err) == (1, True)


@pytest.mark.parametrize(
    "sets", [("labelled",), ("weak",), ("clips",), ("clips", "labelled")], ids="+".join
)
def test_any_kind_of_labels_is_enough(sets, data, cli, tmp_path):
    assert cli(*arguments(data, tmp_path, sets=sets), "--precision", "float32").status == 0
    samples = np.random.default_rng(1).normal(0, 0.003, 32_000).astype(np.float32) + np.pad(
        tone(0.8, 16_000, 2500), 9600
    )
    scores = harken.load(tmp_path).score(samples, 16_000)
    assert scores.classes[scores.values[20:30].mean(axis=0).argmax()] == "high"


def test_one_class_in_one_recording_is_split_by_time(data, cli, tmp_path):
    samples, events = scene(np.random.default_rng(0), 80)
    write_audio(tmp_path / "set/long.wav", samples, 16_000)
    (tmp_path / "set/long.txt").write_text("".join(event for event in events if "high" in event))
    outcome = cli(
        *arguments(data, tmp_path / "model", sets=()),
        "--labelled",
        tmp_path / "set",
        "--precision",
        "float32",
    )
    assert "holding out 0.2 minutes" in outcome.err
    description = harken.load(tmp_path / "model").description
    assert description.classes == ("high",)
    assert description.provenance["tuning"]["cross_validated"]["event_f1"] > 0.6


@pytest.mark.parametrize("encoder", [None, "none"])
def test_a_crnn_trains_and_exports_with_or_without_an_encoder(encoder, data, cli, tmp_path):
    assert (
        cli(
            *arguments(data, tmp_path, "crnn-small"),
            *(["--encoder", encoder] if encoder else []),
            "--precision",
            "float32",
        ).status
        == 0
    )
    exact, fast = (
        harken.load(tmp_path, engine=engine).score(data / "labelled/0.wav")
        for engine in ("torch", "onnx")
    )
    np.testing.assert_allclose(fast.values, exact.values, atol=1e-3)
    assert exact.times[-1] == 4


def test_each_stage_moves_only_its_own_parts(data, cli, tmp_path, monkeypatch, finished):
    moved, run_stage = {}, loop.Trainer._run_stage

    def watched(self, network, stage, *rest):
        before = {
            part: [parameter.clone() for parameter in parameters]
            for part, parameters in network.parts().items()
        }
        run_stage(self, network, stage, *rest)
        network.load_state_dict(self.state.best_weights)
        moved[stage.name] = {
            part
            for part, now in network.parts().items()
            if not all(map(torch.equal, now, before[part]))
        }

    monkeypatch.setattr(loop.Trainer, "_run_stage", watched)
    assert cli(*arguments(data, tmp_path, "mat-sed-small")).status == 0
    assert moved == {
        "reconstruction": {"context"},
        "heads": {"pool", "heads"},
        "end-to-end": {"encoder_top", "pool", "context", "heads"},
    }


@pytest.mark.parametrize("recipe", list(STAGES))
def test_an_interrupted_run_ends_as_an_unbroken_one(
    recipe, data, cli, tmp_path, monkeypatch, finished
):
    shorter = ["--set", "stages.detection.steps=8"] * (recipe == "quick")
    assert cli(*arguments(data, tmp_path / "unbroken", recipe), *shorter).status == 0
    save, failures = (
        loop.Trainer._save,
        iter([None, KeyboardInterrupt, None, None, None, OSError(28, "No space left")]),
    )

    def failing(self, *given):
        if failure := next(failures, None):
            raise failure
        return save(self, *given)

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(loop, "_MOST_TIME_SAVING", np.inf)
    monkeypatch.setattr(loop.Trainer, "_save", failing)
    command = [*arguments(data, tmp_path / "broken", recipe), *shorter]
    assert [cli(*command).status for _ in range(2)] == [130, 1]
    assert "other settings or data" in cli(*command, "--seed", 1).err
    assert "Resuming" in cli(*command).err
    torch.testing.assert_close(finished[1][0], finished[0][0], rtol=0, atol=0)


SAVING_ALWAYS = (
    "import sys; from harken.training import loop; loop.SECONDS_BETWEEN_CHECKPOINTS, loop._MOST_TIME_SAVING = 0, 1e9;"
    "from harken.cli import main; main()"
)


def test_a_killed_run_resumes(data, cli, tmp_path, finished):
    command = arguments(data, tmp_path / "killed")
    checkpoint = tmp_path / "killed/training/unfinished/checkpoint.pt"
    with subprocess.Popen(
        [sys.executable, "-c", SAVING_ALWAYS, *command], stderr=subprocess.DEVNULL
    ) as process:
        while not (checkpoint.exists() and torch.load(checkpoint)["state"]["step"] > 10):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    assert "Resuming detection" in cli(*command).err
    cli(*arguments(data, tmp_path / "unbroken"))
    torch.testing.assert_close(finished[0][0], finished[1][0], rtol=0, atol=0)


def test_a_nan_loss_stops_the_run_and_keeps_the_last_checkpoint(data, cli, tmp_path):
    outcome = cli(
        *arguments(data, tmp_path), "--set", "stages.detection.learning_rates.context=1e30"
    )
    assert (outcome.status, "became NaN" in outcome.err) == (1, True)
    saved = torch.load(tmp_path / "training/unfinished/checkpoint.pt")
    assert all(tensor.isfinite().all() for tensor in saved["objective"].values())
    assert not (tmp_path / "model.json").exists()


NOTING_EACH_RANK = """
import hashlib, json, os, sys
from harken.cli import run
from harken.training.teacher import MeanTeacher

notes, forward = [], MeanTeacher.forward

def noted(self, batch, step):
    digest = lambda tensors: hashlib.sha256(b"".join(each.detach().numpy().tobytes() for each in tensors)).hexdigest()
    notes.append([digest([batch.inputs]), digest(self.student.parameters()), digest(self.teacher.parameters())])
    return forward(self, batch, step)

MeanTeacher.forward = noted
assert run(sys.argv[1:]) == 0
open(f"rank{os.environ['RANK']}.json", "w").write(json.dumps(notes))
"""


def test_two_processes_stay_in_step_on_different_clips(data, tmp_path):
    (tmp_path / "noting.py").write_text(NOTING_EACH_RANK)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    command = [
        *torchrun,
        "noting.py",
        *arguments(data, tmp_path / "model", "mat-sed-small"),
        "--device=cpu",
        "--precision=float32",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        command,
        cwd=tmp_path,
        env=os.environ | loopback,
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.returncode == 0, done.stderr
    first, second = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert len({step[0] for step in first + second}) == 2 * 11
    assert [step[1:] for step in first] == [step[1:] for step in second]
    assert done.stderr.count("Wrote ") == 1
    assert load_file(tmp_path / "model/weights.safetensors")


def test_the_data_check(data, cli, tmp_path, finished):
    rng = np.random.default_rng(5)
    for name, label in (("a", "low"), ("b", "Low"), ("c", "high")):
        write_audio(tmp_path / f"set/{name}.wav", scene(rng)[0], 16_000)
        (tmp_path / f"set/{name}.txt").write_text(
            f"0\t1\t{label}\n0.5\t2\t{label}\n100\t101\t{label}\n"
        )
    for name in ("lost", "broken", "copy", "recoded"):
        (tmp_path / f"set/{name}.txt").write_text("0\t1\tlow\n")
    (tmp_path / "set/broken.wav").write_text("Not a sound.")
    (tmp_path / "set/copy.wav").write_bytes((data / "validation/1.wav").read_bytes())
    write_audio(
        tmp_path / "set/recoded.mp3",
        np.concatenate(list(harken.audio.stream(data / "validation/2.wav", 44_100))),
        44_100,
        "mp3",
    )
    command = [
        *arguments(data, tmp_path / "model", sets=("validation",)),
        "--labelled",
        tmp_path / "set",
    ]
    err = cli(*command, "--set", "stages.detection.steps=1").err
    for finding in (
        "that have no audio: 'lost'",
        "broken.wav: not audio",
        "Leaving out of training 2 recordings that are also scored on: 'copy', 'recoded'",
        "'Low' and 'low' are spelt nearly alike",
        "3 events overlap",
        "3 events start after their recording has ended",
    ):
        assert finding in err
    assert ["high", "2", "0.05", "0"] in [line.split()[:4] for line in err.splitlines()]
    assert [item.recording.name for item in finished[0][1].training["strong"]] == ["a", "b", "c"]


def test_namesakes_that_differ_are_no_leak(data, cli, tmp_path, finished):
    cli(*arguments(data, tmp_path), "--set", "stages.detection.steps=1")
    assert [len(recordings) for recordings in finished[0][1].training.values()] == [10, 10, 10]


def test_without_a_validation_set_whole_recordings_are_held_out(data, cli, tmp_path, finished):
    cli(*arguments(data, tmp_path, sets=("labelled",)), "--set", "stages.detection.steps=1")
    sets = finished[0][1]
    trained, held = (
        {item.recording.name for item in items}
        for items in (sets.training["strong"], sets.validation[0].recordings)
    )
    assert (len(trained), len(held), trained & held) == (8, 2, set())


def test_high_short_calls_get_time_expansion_and_short_frames(data, cli, tmp_path):
    calls = np.zeros(192_000 * 4, np.float32)
    for onset in np.arange(0.1, 3.9, 0.1):
        calls[round(onset * 192_000) :][:1920] = tone(0.01, 192_000, 45_000)
    write_audio(
        tmp_path / "bats/night.wav",
        calls + np.random.default_rng(0).normal(0, 0.003, len(calls)),
        192_000,
    )
    (tmp_path / "bats/night.txt").write_text(
        "".join(
            f"{onset:.2f}\t{onset + 0.01:.2f}\tbat\n\\\t40000\t50000\n"
            for onset in np.arange(0.1, 3.9, 0.1)
        )
    )
    settings = {
        "precision": "float32",
        "cached_examples": 40,
        "stages.reconstruction.steps": 0,
        "stages.detection.steps": 100,
    }
    settings |= {
        "network.context": {"width": 16, "heads": 2, "layers": 1},
        "stages.detection.learning_rates": {"context": 1e-2, "heads": 2e-2},
    }
    harken.train(
        tmp_path / "model",
        labelled=tmp_path / "bats",
        encoder=data / "encoder",
        settings=settings,
        precision="float32",
    )
    detector = harken.load(tmp_path / "model")
    network = detector.description.network
    assert (network.time_expansion, network.frame, network.window) == (7, 0.01, 2.5)
    assert harken.evaluate(tmp_path / "bats", model=detector).intersection_f1 > 0.9


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("stages.detection.stepz=1", "stages.detection.stepz: unknown setting"),
        (
            "stages.detection.objective.ramp=steep",
            "stages.detection.objective.ramp: Input should be",
        ),
        ("network.context.width=15", "network.context: a width of 15"),
        ("stages.reconstruction.learning_rates.pool=0.1", "the rest makes its target"),
        ("network.tagging=attention", "cached_examples needs"),
        ("stages.detection.batch={unlabelled=4}", "no share for the data at hand"),
        (
            "stages={only={objective={kind='mean-teacher'},steps=1,batch={strong=1},learning_rates={heads=1}}}",
            "unused",
        ),
        ("network.window=40", "at most 30"),
        ("encoder.layers=9", "has 3 layers"),
    ],
)
def test_a_recipe_that_cannot_work_is_explained(setting, cause, data, cli, tmp_path):
    outcome = cli(*arguments(data, tmp_path), "--set", setting)
    assert outcome.status == 1
    assert cause in outcome.err.splitlines()[-1]


def test_only_likely_typos_are_near_duplicates():
    classes = [
        "cat",
        "cats",
        "cow",
        "crow",
        "rain",
        "train",
        "call1",
        "call2",
        "Dog bark",
        "dog_bark",
        "sparow",
        "sparrow",
    ]
    assert list(near_duplicates(classes)) == [
        ("cat", "cats"),
        ("Dog bark", "dog_bark"),
        ("sparow", "sparrow"),
    ]


def test_sets_given_take_the_place_of_the_recipe_s_and_leave_its_other_settings(
    data, tmp_path, monkeypatch
):
    recipes = []
    monkeypatch.setattr(
        "harken.training.run.train", lambda recipe, *_, **__: recipes.append(recipe.data)
    )
    for recipe in ("mat-sed", "everyday"):
        harken.train(tmp_path, recipe=recipe, clips=data / "clips")
    assert (recipes[0].labelled, recipes[0].test, recipes[0].classes, recipes[1].held_out) == (
        (),
        (),
        None,
        0.1,
    )


def test_runs_share_a_cache_that_only_frozen_stages_read(
    data, cli, tmp_path, monkeypatch, finished
):
    cached, run_stage = {}, loop.Trainer._run_stage

    def watched(self, network, stage, *rest):
        cached[stage.name] = isinstance(network, CachedMatSed)
        run_stage(self, network, stage, *rest)

    monkeypatch.setattr(loop.Trainer, "_run_stage", watched)
    options = ["--set", "cached_examples=20", "--set", f"data.cache={tmp_path / 'cache'}"]
    assert cli(*arguments(data, tmp_path / "first", "mat-sed-small"), *options).status == 0
    assert cached == {"reconstruction": True, "heads": True, "end-to-end": False}
    monkeypatch.setattr(FeatureCache, "_encode", None)
    assert cli(*arguments(data, tmp_path / "second", "mat-sed-small"), *options).status == 0
    torch.testing.assert_close(finished[1][0], finished[0][0], rtol=0, atol=0)


def test_training_starts_from_a_model_with_the_same_classes(data, cli, tmp_path, finished):
    short = ["--set", "stages.detection.steps=3", "--set", "stages.reconstruction.steps=0"]
    assert cli(*arguments(data, tmp_path / "first"), *short).status == 0
    weights, sets, _ = finished[0]
    (model := tmp_path / "model").mkdir()
    save_file(weights, model / "weights.safetensors")
    description = Description(classes=sets.classes, timing=sets.validation[0].timing)
    description.write(model / "model.json")

    options = [
        *short,
        "--seed",
        1,
        "--set",
        f"start_from={model}",
        "--set",
        "stages.detection.learning_rates={heads=1e-9}",
    ]
    assert cli(*arguments(data, tmp_path / "second"), *options).status == 0
    torch.testing.assert_close(finished[1][0], weights)
    assert finishing.without_paths(finished[1][2])["start_from"] == "model"
    description.model_copy(update={"classes": ("high", "middle")}).write(model / "model.json")
    assert "differ in 'low'" in cli(*arguments(data, tmp_path / "third"), *options).err
