"""`harken evaluate` on audio."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support.audio import burst, write_audio
from support.processes import run_python
from support.scores import write_table

import harken


@pytest.fixture
def reference(tmp_path):
    for name, onset in (("a", 1), ("b", 4)):
        write_audio(tmp_path / "set" / f"{name}.wav", burst(12, onset, onset + 2), 16_000)
    rows = "a.wav\t1\t3\tloud\nb.wav\t4.1\t6\tloud\nb.wav\t8\t9\tloud\n"
    return write_table(tmp_path / "set.tsv", rows)


def test_a_model_its_scores_and_its_events_agree(cli, energy_model, reference, tmp_path):
    scores = tmp_path / "scores"
    table = tmp_path / "found.tsv"
    cli("detect", tmp_path / "set", "--model", energy_model, "--scores", scores, "-o", table)

    def figures(*options):
        return json.loads(cli("evaluate", "--reference", reference, "--json", *options).out)

    of_model = figures("--model", energy_model)
    of_scores = figures("--scores", scores, "--threshold", 0.05)
    of_events = figures("--events", table)
    assert (of_model["event_f1"], of_model["psds1"]) == pytest.approx((0.8, 2 / 3))
    assert of_scores["per_class"]["loud"] == pytest.approx(of_model["per_class"]["loud"])
    assert (of_events["event_f1"], of_events["psds1"]) == (0.8, None)
    assert of_events["protocol"]["seconds"] == 24
    assert figures("--model", energy_model, "--collar", 0.05)["event_f1"] == pytest.approx(0.4)


def test_the_table_leads_with_what_was_found_missed_and_false(cli, energy_model, reference):
    lines = cli("evaluate", "--reference", reference, "--model", energy_model).out.splitlines()
    assert lines[0].split()[:5] == ["Class", "Sounds", "Found", "Missed", "False"]
    assert lines[2].split()[:5] == ["loud", "3", "2", "1", "0"]
    assert any("too little to tell" in line for line in lines)
    assert not any("interval" in line for line in lines)


def test_a_detector_is_scored_on_the_events_that_it_reports(energy_model, reference):
    detector = harken.load(energy_model).using(min_duration=3)
    assert harken.evaluate(reference, model=detector).per_class["loud"]["misses"] == 3


@pytest.mark.parametrize(
    "options",
    [[], ["--events", "x", "--scores", "x"], ["--events", "x", "--fast"], ["--collar", "0"]],
)
def test_wrong_usage(cli, reference, options):
    outcome = cli("evaluate", "--reference", reference, *options)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)


@pytest.mark.parametrize("command", ["evaluate", "tune"])
def test_a_damaged_recording_can_be_salvaged(cli, energy_model, command, tmp_path):
    path = write_audio(tmp_path / "set/a.flac", burst(20, 1, 19), 16_000, "flac")
    contents = path.read_bytes()
    path.write_bytes(contents[: len(contents) // 2] + contents[len(contents) * 3 // 4 :])
    (tmp_path / "set/a.txt").write_text("1\t19\tloud\n")
    model = shutil.copytree(energy_model, tmp_path / "model")
    arguments = (command, "--reference", tmp_path / "set", "--model", model)
    assert "--salvage" in cli(*arguments).err
    assert cli(*arguments, "--salvage").status == 0


@pytest.mark.slow
def test_a_plot_replaces_only_an_earlier_plot(cli, energy_model, reference, tmp_path):
    plot = tmp_path / "roc.png"
    command = ("evaluate", "--reference", reference, "--model", energy_model, "--plot", plot)
    plot.write_text("my own picture")
    assert cli(*command).status == 1
    assert plot.read_text() == "my own picture"
    assert cli(*command, "--overwrite").status == 0
    (tmp_path / "clips").mkdir()
    (tmp_path / "set").rename(tmp_path / "clips/loud")
    of_clips = ("evaluate", "--clips", tmp_path / "clips", "--model", energy_model)
    assert cli(*of_clips, "--plot", plot).status == 0
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_compiled_code_needs_no_folder_to_be_cached_in(tmp_path):
    # A file in a folder's place stops even a user whom permissions do not.
    package = tmp_path / "harken"
    ignored = shutil.ignore_patterns("__pycache__", "data")
    shutil.copytree(Path(harken.__file__).parent, package, ignore=ignored)
    blocked = [package / "metrics/__pycache__", package / "postprocess/__pycache__"]
    for path in (*blocked, tmp_path / "home"):
        path.touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    code = (
        "import harken, harken.postprocess.boxes;"
        "events = {'a': [harken.Event('dog', 1, 2)]};"
        "result = harken.evaluate(events, events=events, metrics=['intersection']);"
        "print(harken.__file__, result.intersection_f1)"
    )
    printed = run_python(code, env=os.environ | places | {"PYTHONPATH": str(tmp_path)})
    assert printed.split() == [str(package / "__init__.py"), "1.0"]
