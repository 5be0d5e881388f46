"""Weak labels, and folders of clips, as a reference."""

import json

import numpy as np
import pytest
from support.audio import burst, write_audio
from support.scores import DOG, painted

import harken
from harken import Event
from harken.metrics.tagging import average_precision


def found(**confidences):
    return [Event(label, 1, 2, confidence) for label, confidence in confidences.items()]


DETECTIONS = {
    "dog/right.wav": found(dog=0.9, cat=0.6),
    "dog/confused.wav": found(cat=0.8, dog=0.7),
    "dog/missed.wav": found(),
    "cat,dog/both.wav": found(cat=0.95),
    "noise/quiet.wav": found(),
    "background/false.wav": found(dog=0.75),
    "-dog/no dog.wav": found(cat=0.99),
}


@pytest.fixture
def clips(tmp_path):
    for name in DETECTIONS:
        write_audio(tmp_path / "clips" / name, burst(0.2, 0, 0.1), 16_000)
    return tmp_path / "clips"


@pytest.mark.parametrize("kind", ["events", "scores"])
def test_folders_of_clips(clips, kind):
    scores = {name: painted(*events) for name, events in DETECTIONS.items()}
    result = harken.evaluate(clips=clips, **{kind: DETECTIONS if kind == "events" else scores})
    assert result.clip_accuracy == 4 / 7
    assert {clip.filename: clip.found for clip in result.wrong_files} == {
        "dog/confused.wav": "cat",
        "dog/missed.wav": None,
        "background/false.wav": "dog",
    }
    assert result.confusion["dog"] == {"dog": 1, "cat": 1, "(nothing)": 1}
    assert result.confusion["-dog"] == {"(nothing)": 1}
    dog = result.per_class["dog"]
    assert (dog["clip_precision"], dog["clip_recall"]) == (2 / 3, 2 / 4)
    assert dog["clip_average_precision"] == pytest.approx((1 + 2 / 3 + 4 / 7 + 4 / 7) / 4)
    # Nobody has said whether the clip in -dog holds a cat.
    assert result.per_class["cat"]["clip_false_alarms"] == 2
    assert result.event_f1 is None


def test_classes_narrow_the_contest_and_a_threshold_drops_detections(clips):
    assert harken.evaluate(clips=clips, events=DETECTIONS, classes="dog").clip_accuracy == 4 / 7
    strict = harken.evaluate(clips=clips, events=DETECTIONS, threshold=0.85)
    assert strict.clip_accuracy == 5 / 7


def test_average_precision_does_not_break_ties_by_order():
    for positive in ([True, False, False, False], [False, False, False, True]):
        assert average_precision(np.array(positive), np.zeros(4)) == 0.25


def test_a_table_of_weak_labels_needs_no_audio(tmp_path):
    (tmp_path / "weak.tsv").write_text("filename\tevent_labels\na.wav\tDog,Cat\nb.wav\tCat\n")
    result = harken.evaluate(tmp_path / "weak.tsv", scores={"a": painted(DOG), "b": painted(DOG)})
    assert (result.clip_accuracy, result.clip_recall) == (0.5, 0.5)


def test_labels_with_and_without_times_are_each_scored_in_their_way(cli, energy_model, tmp_path):
    for name in "ab":
        write_audio(tmp_path / f"{name}.wav", burst(4, 1, 3), 16_000)
    (tmp_path / "a.txt").write_text("1\t3\tloud\n")
    (tmp_path / "weak.tsv").write_text("filename\tevent_labels\nb.wav\tloud\n")
    result = harken.evaluate(tmp_path, model=energy_model)
    assert (result.event_f1, result.clip_accuracy) == (1, 1)
    assert (
        "In 1 of 1 clip," in cli("evaluate", "--reference", tmp_path, "--model", energy_model).out
    )


def test_a_model_on_clips_through_the_command_line(cli, energy_model, tmp_path):
    for name, level in (("Loud/a", 1), ("Loud/faint", 0.01), ("noise/b", 0.001)):
        write_audio(tmp_path / f"{name}.wav", level * burst(1, 0.2, 0.8), 16_000)
    command = ("evaluate", "--clips", tmp_path, "--model", energy_model)
    printed = json.loads(cli(*command, "--json").out)
    assert printed["clip_accuracy"] == 2 / 3
    assert printed["clip_mean_average_precision"] == 1
    assert [clip["filename"] for clip in printed["wrong_files"]] == ["Loud/faint.wav"]
    text = cli(*command).out
    assert "Loud/faint.wav" in text
    assert "too little to tell" in text

    write_audio(tmp_path / "laud/c.wav", burst(1, 0.2, 0.8), 16_000)
    assert "no class 'laud'; did you mean 'loud'?" in cli(*command).err
