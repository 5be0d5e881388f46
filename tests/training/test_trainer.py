"""The loop, with its stages and checkpoints. Nothing is exported, which is the slow part."""

import errno
import json
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import save_file
from support.training import recipe_for

from harken.errors import HarkenError, RecipeError, TrainingError
from harken.training.checkpoint import Checkpoint
from harken.training.launch import launch
from harken.training.objectives.semi_supervised import SemiSupervised
from harken.training.record import RunRecord
from harken.training.run import fit

pytestmark = pytest.mark.slow

FEW_STEPS = {"stages.detection.steps": 8, "stages.detection.validate_every": 4}


@pytest.fixture
def options(sets, recipes):
    def with_recipe(name):
        labelled = [str(sets / "labelled"), str(sets / "weak.tsv")]
        return {"recipe": str(recipes[name]), "labelled": labelled}

    return with_recipe


@pytest.fixture
def fitted(options, tmp_path):
    def run(recipe, folder, settings=None):
        shorter = {} if recipe == "mat-sed-small" else FEW_STEPS
        resolved = recipe_for(shorter | (settings or {}), **options(recipe))
        return fit(launch("cpu"), resolved, RunRecord(tmp_path / folder))

    return run


def assert_same_weights(one, other):
    torch.testing.assert_close(one.network.state_dict(), other.network.state_dict(), rtol=0, atol=0)


def stop_at_saves(monkeypatch, failures):
    """Make saving a checkpoint fail in turn with these errors, where None lets it pass."""
    remaining = iter(failures)
    save = Checkpoint.save

    def failing(*arguments):
        if failure := next(remaining, None):
            raise failure
        save(*arguments)

    monkeypatch.setattr(Checkpoint, "save", failing)
    monkeypatch.setattr(Checkpoint, "is_due", True)


def test_each_stage_moves_only_its_own_parts(fitted):
    stages = ("reconstruction", "heads", "end-to-end")
    # With a decay of 0, the teacher that a stage passes on is its student.
    still = {f"stages.{stage}.objective.teacher_decay": 0 for stage in stages[1:]}

    def parts_after(count):
        """With the later stages at a rate that moves nothing."""
        settings = still | {f"stages.{s}.learning_rates": {"heads": 1e-30} for s in stages[count:]}
        return fitted("mat-sed-small", str(count), settings).network.parts()

    def moved(before, after):
        return {part for part in before if not all(map(torch.equal, before[part], after[part]))}

    parts = [parts_after(count) for count in range(4)]
    assert list(map(moved, parts, parts[1:])) == [
        {"context"},
        {"pool", "heads"},
        {"encoder_top", "pool", "context", "heads"},
    ]


# The encoder learns in one stage, and is frozen and cached in the next.
CACHED_AFTER_TUNING = {
    "cached_examples": 8,
    "stages.reconstruction.steps": 0,
    "stages.heads.learning_rates": {"encoder_top": 1e-2},
    "stages.end-to-end.learning_rates": {"heads": 1e-2},
    "stages.end-to-end.steps": 6,
}


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("frozen-encoder", None),
        ("mat-sed-small", None),
        ("mat-sed-small", CACHED_AFTER_TUNING),
        ("crnn-small", None),
    ],
)
def test_an_interrupted_run_ends_as_an_unbroken_one(recipe, settings, fitted, monkeypatch):
    unbroken = fitted(recipe, "unbroken", settings)
    full_disk = OSError(errno.ENOSPC, "No space left")
    stop_at_saves(monkeypatch, [None, KeyboardInterrupt, None, None, None, full_disk])
    for failure in (KeyboardInterrupt, OSError):
        with pytest.raises(failure):
            fitted(recipe, "broken", settings)
    with pytest.raises(TrainingError, match="other settings or data"):
        fitted(recipe, "broken", {**(settings or {}), "seed": 1})
    assert_same_weights(fitted(recipe, "broken", {**(settings or {}), "workers": 3}), unbroken)


FITTING = """
import json, os, sys, torch
from harken.api.training import TrainOptions, resolve_recipe
from harken.training import launch, record, run
from pathlib import Path

options, settings = json.loads(sys.argv[1])
recipe = resolve_recipe(TrainOptions.of(options), settings)
fitted = run.fit(launch.launch("cpu"), recipe, record.RunRecord(Path("run")))
losses = [entry["losses"] for entry in fitted.trainer.state.history]
torch.save([fitted.network.state_dict(), losses], f"rank{os.environ.get('RANK')}.pt")
"""


def test_a_killed_run_resumes(options, fitted, tmp_path):
    settings = {"stages.detection.steps": 30, "stages.detection.validate_every": 2}
    settings |= {"stages.reconstruction.steps": 0, "data.held_out": 0}
    command = [sys.executable, "-c", FITTING, json.dumps([options("frozen-encoder"), settings])]
    checkpoint = RunRecord(tmp_path / "run").checkpoint()
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while not checkpoint.exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert Checkpoint(checkpoint).load().state.step < 30
    assert_same_weights(
        fitted("frozen-encoder", "run", settings), fitted("frozen-encoder", "unbroken", settings)
    )


def test_two_processes_share_the_recipe_s_batch(options, fitted, tmp_path):
    # Without dropout, which each process draws for itself.
    settings = {"network.context.dropout": 0, "stages.reconstruction.steps": 0}
    # One stage has fewer examples than processes, and the other has an odd number.
    settings |= {"stages.heads.batch": {"strong": 1, "synthetic": 0, "weak": 0}, "micro_batch": 3}
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # As torchrun sets it, which would take as long again to start.
    environment = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    command = [sys.executable, "-c", FITTING, json.dumps([options("mat-sed-small"), settings])]
    processes = [
        subprocess.Popen(command, cwd=tmp_path, env=environment | {"RANK": n, "LOCAL_RANK": n})
        for n in "01"
    ]
    try:
        assert [process.wait(timeout=280) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    (weights, losses), (other_weights, other_losses) = (
        torch.load(tmp_path / f"rank{rank}.pt") for rank in "01"
    )
    torch.testing.assert_close(weights, other_weights, rtol=0, atol=0)
    assert losses == other_losses
    alone = fitted("mat-sed-small", "alone", settings | {"micro_batch": 100})
    assert losses == [pytest.approx(entry["losses"], 1e-3) for entry in alone.trainer.state.history]


def test_a_run_inside_its_own_set_s_folder_resumes(sets, recipes, tmp_path):
    own = shutil.copytree(sets / "labelled", tmp_path / "own")
    recipe = recipe_for(FEW_STEPS, recipe=recipes["frozen-encoder"], labelled=own)
    first = fit(launch("cpu"), recipe, RunRecord(own / "training"))
    again = fit(launch("cpu"), recipe, RunRecord(own / "training"))
    assert again.sets.fingerprint == first.sets.fingerprint
    assert_same_weights(again, first)


def test_a_slurm_job_s_tasks_are_not_taken_for_processes(fitted, monkeypatch):
    job = {"NTASKS": "4", "JOB_NAME": "train", "PROCID": "0", "LOCALID": "0", "NODEID": "0"}
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert fitted("frozen-encoder", "run").trainer.fabric.world_size == 1


def test_a_nan_loss_stops_the_run_and_keeps_the_last_checkpoint(fitted, tmp_path):
    with pytest.raises(TrainingError, match="became NaN"):
        fitted("frozen-encoder", "run", {"stages.detection.learning_rates.context": 1e30})
    saved = Checkpoint(RunRecord(tmp_path / "run").checkpoint()).load()
    assert all(tensor.isfinite().all() for tensor in saved.objective.values())


def test_running_out_of_memory_says_what_to_set_and_the_run_goes_on(fitted, monkeypatch):
    forward = SemiSupervised.forward

    def short_of_memory(self, batch, step, rows):
        if step > 4 and len(batch.inputs[rows]) > 5:
            torch.empty(2**60, dtype=torch.uint8)
        return forward(self, batch, step, rows)

    monkeypatch.setattr(SemiSupervised, "forward", short_of_memory)
    with pytest.raises(TrainingError, match=r"ran out of memory; set .* micro_batch to 5"):
        fitted("frozen-encoder", "run")
    assert (
        fitted("frozen-encoder", "run", {"micro_batch": 5}).trainer.state.history[-1]["step"] == 8
    )


def test_runs_share_a_cache_of_features(fitted, tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/features/*/*")}

    settings = {"cached_examples": 10, "data.cache": tmp_path / "cache"}
    first = fitted("mat-sed-small", "first", settings)
    written = files()
    assert_same_weights(fitted("mat-sed-small", "second", settings), first)
    assert len(written) >= 10
    assert files() == written


def test_training_starts_from_a_model_with_the_same_classes(fitted, tmp_path):
    first = fitted("frozen-encoder", "first")
    save_file(first.network.state_dict(), tmp_path / "weights.safetensors")
    description = first.trainer.description
    description.write(tmp_path / "model.json")
    settings = {
        "seed": 1,
        "start_from": tmp_path,
        "stages.reconstruction.steps": 0,
        "stages.detection.learning_rates": {"heads": 1e-9},
    }
    second = fitted("frozen-encoder", "second", settings)
    torch.testing.assert_close(second.network.state_dict(), first.network.state_dict())

    description.model_copy(update={"classes": ("high", "middle")}).write(tmp_path / "model.json")
    with pytest.raises(RecipeError, match="differ in 'low'"):
        fitted("frozen-encoder", "third", settings)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"stages.detection.batch": {"unlabelled": 4}}, "no share for the data at hand"),
        (
            {"stages.reconstruction.steps": 0, "stages.detection.batch": {"strong": 1}},
            "weak data, so it would go unused",
        ),
        ({"network.window": 40}, "at most 30"),
        ({"encoder.layers": 9}, "has 3 layers"),
    ],
)
def test_a_recipe_that_does_not_suit_the_data_or_encoder_is_explained(settings, cause, fitted):
    with pytest.raises(HarkenError, match=cause):
        fitted("frozen-encoder", "run", settings)
