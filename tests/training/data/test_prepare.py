from dataclasses import replace

import numpy as np
import pytest
from support.audio import write_audio
from support.training import RATE, TIMING, prepared, scene, write_labelled

from harken.errors import LabelError, UsageError
from harken.events import Event
from harken.labels.checked_set import CheckedSet, Mark
from harken.training.survey import near_duplicates, survey


def names(recordings):
    return [decoded.recording.name for decoded in recordings]


def noise(seed, seconds=4):
    return scene(np.random.default_rng(seed), seconds)[0]


def test_namesakes_in_other_sets_are_all_trained_on(sets, tmp_path):
    found = prepared(
        tmp_path,
        recipe="mat-sed-small",
        labelled=[sets / "labelled", sets / "weak.tsv"],
        unlabelled=sets / "unlabelled",
        validation=sets / "validation",
    )
    counts = {role: len(recordings) for role, recordings in found.training.items()}
    assert counts == {"strong": 10, "weak": 10, "unlabelled": 10}


def test_without_a_validation_set_the_best_labelled_audio_is_held_out(sets, tmp_path):
    found = prepared(tmp_path, labelled=sets / "labelled", clips=sets / "clips")
    (validation,) = found.validation
    trained = set(names(found.training["strong"]))
    held_out = set(names(validation.recordings))
    assert (len(trained), len(held_out), trained & held_out) == (8, 2, set())
    assert len(found.training["clips"]) == 20


def test_the_start_of_a_recording_is_no_copy_of_its_held_out_end(tmp_path):
    write_labelled(tmp_path / "set/long.wav", *scene(np.random.default_rng(0), 40))
    found = prepared(tmp_path, labelled=tmp_path / "set")
    assert names(found.training["strong"]) == ["long from 0 s"]


def test_what_is_wrong_with_the_data_is_said_and_left_out(sets, tmp_path, warnings):
    folder = tmp_path / "set"
    events = [Event("low", 0, 1), Event("low", 0.5, 2), Event("lows", 2, 3), Event("low", 90, 91)]
    write_labelled(folder / "good.wav", noise(5), events)
    (folder / "broken.wav").write_text("Not a sound.")
    (folder / "copy.wav").write_bytes((sets / "validation/1.wav").read_bytes())
    for name in ("broken", "copy"):
        (folder / f"{name}.txt").write_text("0\t1\tlow\n")

    found = prepared(tmp_path, labelled=folder, validation=sets / "validation")
    survey(found, TIMING)
    assert names(found.training["strong"]) == ["good"]
    for finding in (
        "broken.wav: ",
        "1 recordings that are also scored on: 'copy'",
        "'low' and 'lows' are spelt nearly alike",
        "1 events overlap",
        "1 of 5 events start after their recording has ended",
        "leaving out the class 'high'",
    ):
        assert finding in "\n".join(warnings)


def test_labels_in_milliseconds_are_refused(tmp_path):
    events = [Event("low", 0, 400), Event("low", 500, 2050), Event("low", 3000, 3500)]
    write_labelled(tmp_path / "set/a.wav", noise(0), events)
    with pytest.raises(LabelError, match=r"2 of 3 events start after .* milliseconds"):
        prepared(tmp_path, labelled=tmp_path / "set")


def test_a_class_is_the_same_in_another_set_s_letter_case(sets, tmp_path):
    write_labelled(tmp_path / "set/a.wav", noise(50), [Event("High", 0, 1)])
    found = prepared(tmp_path, labelled=sets / "labelled", validation=tmp_path / "set")
    assert found.validation[0].classes == ("high",)


def test_a_label_column_is_for_the_sets_that_have_it(sets, tmp_path):
    write_audio(tmp_path / "table/a.wav", noise(50), RATE)
    (tmp_path / "table.csv").write_text("filename,onset,offset,who,what\na.wav,0,1,finch,song\n")
    both = [tmp_path / "table.csv", sets / "labelled"]
    assert prepared(tmp_path, labelled=both, label_column="who").classes == ("finch", "high", "low")
    with pytest.raises(LabelError, match="whom"):
        prepared(tmp_path, labelled=both, label_column="whom")


def test_a_damaged_recording_is_used_only_with_salvage(tmp_path, warnings):
    path = tmp_path / "set/a.flac"
    write_audio(path, noise(0, 8), RATE, "flac")
    contents = bytearray(path.read_bytes())
    del contents[len(contents) // 2 :: 50]
    path.write_bytes(contents)
    (tmp_path / "set/a.txt").write_text("0\t1\tlow\n")
    with pytest.raises(LabelError, match="could be decoded"):
        prepared(tmp_path, labelled=tmp_path / "set")
    assert "salvage" in warnings[0]
    assert names(prepared(tmp_path, labelled=tmp_path / "set", salvage=True).training["strong"])


def test_a_few_marks_are_all_trained_on_and_the_rest_is_unlabelled(tmp_path):
    samples, events = scene(np.random.default_rng(0), 60)
    write_labelled(tmp_path / "set/long.wav", samples, events[:5])
    settings = {"stages.detection.batch.unlabelled": 1}
    settings["targets.least_marks"] = 0
    found = prepared(tmp_path, settings, labelled=tmp_path / "set", marked="until-last")
    (marked,) = found.training["strong"]
    (rest,) = found.training["unlabelled"]
    assert (len(marked.recording.events), rest.recording.events) == (5, None)
    assert found.validation == []


def test_many_unmarked_sounds_stop_a_run_that_does_not_say_how_far_it_is_marked(tmp_path):
    samples, events = scene(np.random.default_rng(0), 120)
    write_labelled(tmp_path / "set/long.wav", samples, events[:6])
    with pytest.raises(LabelError, match=r"are not marked.*`marked=until-last`"):
        prepared(tmp_path, labelled=tmp_path / "set")
    assert prepared(tmp_path, labelled=tmp_path / "set", marked="all").classes == ("high", "low")


def test_marks_alone_get_a_background_that_leaves_out_the_unmarked_sounds(tmp_path):
    samples, events = scene(np.random.default_rng(0), 60)
    high = [event for event in events if event.label == "high"]
    write_labelled(tmp_path / "set/long.wav", samples, high[:5])
    (decoded,) = prepared(tmp_path, labelled=tmp_path / "set", marked="only").training["strong"]
    spans = decoded.recording.checked
    assert sum(span.end - span.start for span in spans) > 20
    for event in high:
        middle = (event.onset + event.offset) / 2
        assert not [span for span in spans if span.start < middle < span.end]


def test_sounds_just_like_a_few_marks_count_as_marks_where_nothing_was_checked(tmp_path):
    samples, events = scene(np.random.default_rng(0), 60)
    high = [event for event in events if event.label == "high"]
    write_labelled(tmp_path / "set/long.wav", samples, high[:2] + high[3:6])
    found = prepared(tmp_path, labelled=tmp_path / "set", marked="until-last")
    guessed = found.training["strong"][0].recording.events[5:]
    assert len(guessed) > len(high[6:]) / 2
    for event in guessed:
        assert any(abs(event.onset - unchecked.onset) < 0.3 for unchecked in high[6:])


def test_a_reviewed_set_needs_no_options(tmp_path):
    samples, events = scene(np.random.default_rng(0), 40)
    path = tmp_path / "audio/long.wav"
    write_audio(path, samples, RATE)
    with CheckedSet.open(tmp_path / "checked") as reviewed:
        for event in events[:8]:
            candidate = replace(event, label="high", confidence=0.45)
            decision = "accepted" if event.label == "high" else "rejected"
            reviewed.add(Mark(path, candidate, decision, candidate))
    found = prepared(tmp_path, labelled=tmp_path / "checked")
    (decoded,) = found.training["strong"]
    assert found.classes == ("high",)
    assert {event.confidence for event in decoded.recording.events} == {1}
    rejected = [event.onset for event in events[:8] if event.label == "low"]
    assert [span.start for span in decoded.recording.checked[: len(rejected)]] == pytest.approx(
        rejected
    )


def test_a_partly_labelled_validation_set_is_scored_near_its_marks(sets, tmp_path):
    samples, events = scene(np.random.default_rng(9), 60)
    write_labelled(tmp_path / "set/long.wav", samples, [events[1], events[20]])
    found = prepared(
        tmp_path, labelled=sets / "labelled", validation=tmp_path / "set", marked="only"
    )
    (validation,) = found.validation
    assert len(validation.events) == 2
    assert sum(decoded.length for decoded in validation.recordings) < 10 * RATE


def test_a_set_is_found_in_the_first_folder_that_has_it(sets, tmp_path):
    within = {"labels": "labelled", "within": ["elsewhere", sets.name]}
    found = prepared(tmp_path, {"data.labelled": [within]}, data=sets.parent)
    assert found.classes == ("high", "low")


def test_unlabelled_audio_alone_teaches_nothing(sets, tmp_path):
    with pytest.raises(UsageError, match="nothing to learn from"):
        prepared(tmp_path, unlabelled=sets / "unlabelled")


def test_only_likely_typos_are_near_duplicates():
    distinct = ["cow", "crow", "rain", "train", "call1", "call2"]
    typos = [("cat", "cats"), ("Dog bark", "dog_bark"), ("sparow", "sparrow")]
    assert list(near_duplicates([*distinct, *sum(typos, ())])) == typos
