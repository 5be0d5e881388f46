from dataclasses import replace

import numpy as np
import pytest
from support.audio import write_audio
from support.calls import (
    RATE,
    assert_same_sounds,
    in_a_row,
    of_kind,
    write_calls,
    write_marked,
    write_marks,
)

import harken
from harken.events import Band, Event
from harken.labels.checked_set import CheckedSet, Mark
from harken.search import spectra

MIXED = in_a_row(["up", "down", "flat", "up", "high", "down", "up", "flat"] * 2)


def find_in(path, like, **options):
    return harken.find(path, like=like, **options).events[path.name]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return write_calls(tmp_path_factory.mktemp("mixed") / "mixed.wav", MIXED, seed=1)


@pytest.fixture(scope="module")
def three_ups(tmp_path_factory):
    return write_marked(tmp_path_factory.mktemp("ups"), MIXED, of_kind(MIXED, "up")[:3])


@pytest.mark.parametrize(
    ("rate", "length"), [(1_000, 0.15), (8_000, 0.2), (384_000, 0.008), (2_000, 12)]
)
def test_one_mark_finds_the_others_at_any_scale(tmp_path, rate, length):
    events = in_a_row(["up", "high", "up", "up", "high", "up"], length, gap=4 * length)
    like = write_marked(tmp_path, events, events[:1], rate)
    found = find_in(tmp_path / "marked.wav", like)
    assert_same_sounds(found, of_kind(events, "up")[1:])


def test_each_class_gets_its_own_sounds(tmp_path, mixed):
    like = write_marked(tmp_path, MIXED, MIXED[:3])
    assert_same_sounds(find_in(mixed, like), of_kind(MIXED, "up", "down", "flat"))
    assert_same_sounds(find_in(mixed, like, classes="Down"), of_kind(MIXED, "down"))


def test_classes_of_very_different_lengths(tmp_path):
    events = in_a_row(["up", "high"] * 4, [3, 0.05] * 4, gap=3)
    like = write_marked(tmp_path, events, events[:2])
    assert_same_sounds(find_in(tmp_path / "marked.wav", like), events[2:], tolerance=0.2)


def test_each_length_is_fitted(tmp_path, three_ups):
    events = in_a_row(["up"] * 5, [0.13, 0.2, 0.26, 0.33, 0.4], gap=1)
    found = find_in(write_calls(tmp_path / "a.wav", events), three_ups)
    assert_same_sounds(found, events, tolerance=0.1)


def test_level_and_sample_rate_do_not_matter(tmp_path, mixed, three_ups):
    samples = np.concatenate(list(harken.audio.stream(mixed, 22_050)))
    other = write_audio(tmp_path / "other.wav", samples / 100 + 0.01, 22_050)
    assert_same_sounds(find_in(other, three_ups), of_kind(MIXED, "up"))


@pytest.mark.parametrize(
    "samples",
    [np.zeros(RATE), np.zeros(3), np.random.default_rng(0).normal(0, 0.1, 30 * RATE)],
    ids=["silence", "three samples", "noise"],
)
def test_nothing_is_found_in_nothing(tmp_path, three_ups, samples):
    assert find_in(write_audio(tmp_path / "a.wav", samples, RATE), three_ups) == []


def test_bounds_shut_out_other_bands(tmp_path):
    ups = in_a_row(["up"] * 6)
    covers = [Event("high", event.onset - 0.1, event.offset + 0.2) for event in ups[2:]]
    band = Band(750, 1650)
    like = write_marked(tmp_path, ups + covers, [replace(event, band=band) for event in ups[:2]])
    found = find_in(tmp_path / "marked.wav", like)
    assert_same_sounds(found, ups[2:])
    assert {event.band for event in found} == {band}
    assert min(event.confidence for event in found) > 0.9


def test_a_rejected_sound_is_a_counter_example(tmp_path):
    events = in_a_row(["up"] * 10, [0.2, 0.3] * 5)
    audio = write_calls(tmp_path / "a.wav", events)
    with CheckedSet.open(tmp_path / "set") as checked:
        checked.add(Mark(audio, events[0], "added"))
        assert_same_sounds(find_in(audio, tmp_path / "set"), events[1:])
        checked.add(*(Mark(audio, event, "rejected", event) for event in events[1:5:2]))
        assert_same_sounds(find_in(audio, tmp_path / "set"), events[2::2])


def test_audio_before_the_last_mark_is_taken_as_checked(tmp_path):
    events = in_a_row(["up"] * 12, [0.2, 0.34] * 6)
    like = write_marked(tmp_path, events, events[0:6:2])
    audio = tmp_path / "marked.wav"
    assert_same_sounds(find_in(audio, like), events[6::2])
    assert len(find_in(audio, like, marked="only")) == 9


def test_marks_that_skip_their_own_kind_are_not_held_against_it(tmp_path):
    events = in_a_row(["up"] * 20)
    like = write_marked(tmp_path, events, [events[0], events[-1]])
    assert_same_sounds(find_in(tmp_path / "marked.wav", like), events[1:-1])


def test_borders_of_chunks_and_threads_change_nothing(tmp_path, three_ups, monkeypatch):
    events = in_a_row(["up"] * 120, gap=0.4)
    audio = write_calls(tmp_path / "long.wav", events)
    monkeypatch.setattr(spectra, "_SHORTEST_CORE_FRAMES", 1)
    found = find_in(audio, three_ups, threads=1)
    assert_same_sounds(found, events)
    assert find_in(audio, three_ups, threads=2) == found


def test_top_ranks_below_the_threshold_too(mixed, three_ups):
    ranked = sorted(find_in(mixed, three_ups, top=8), key=lambda event: -event.confidence)
    assert len(ranked) == 8
    assert sorted(ranked[:6], key=lambda event: event.onset) == find_in(mixed, three_ups)
    assert len(find_in(mixed, three_ups, top=2)) == 2


def test_the_marks_are_listed_on_request(cli, three_ups):
    audio = three_ups.with_suffix(".wav")
    without = cli("find", audio, "--like", three_ups)
    assert len(without.rows) == 3
    assert "--with-marks" in without.err
    assert len(cli("find", audio, "--like", three_ups, "--with-marks").rows) == 6


def test_a_folder_of_results_is_redone_only_for_new_marks(tmp_path, mixed):
    like = write_marked(tmp_path, MIXED, MIXED[:1])
    results = tmp_path / "results"
    assert harken.find(mixed, results, like=like, format="raven").done == 1
    assert harken.find(mixed, results, like=like, format="raven").skipped == 1
    write_marks(like, MIXED[:2])
    summary = harken.find(mixed, results, like=like, format="raven")
    assert_same_sounds(summary.events["mixed.wav"], of_kind(MIXED, "up", "down"))


def test_one_mark_past_the_end_leaves_the_others(tmp_path, mixed):
    like = write_marked(tmp_path, MIXED, [MIXED[0], Event("up", 600, 600.2)])
    assert_same_sounds(find_in(mixed, like), of_kind(MIXED, "up"))


def test_a_mark_on_silence_gets_a_warning(cli, tmp_path):
    audio = write_audio(tmp_path / "silent.wav", np.zeros(2 * RATE), RATE)
    outcome = cli("find", audio, "--like", write_marks(tmp_path / "silent.txt", MIXED[:1]))
    assert (outcome.status, outcome.rows) == (0, [])
    assert "do not stand out" in outcome.err


def test_a_bad_recording_is_named_and_the_rest_are_searched(cli, tmp_path, mixed, three_ups):
    (tmp_path / "bad.wav").write_text("Not a sound.")
    outcome = cli("find", tmp_path / "bad.wav", mixed, "--like", three_ups)
    assert (outcome.status, len(outcome.rows)) == (1, 6)
    assert "bad.wav" in outcome.err


@pytest.mark.parametrize(
    ("marks", "options", "cause"),
    [
        ([], [], "marks no sound"),
        ([Event("up", 600, 800)], [], "past the recording's end"),
        (MIXED[:1], ["--classes", "upp"], "did you mean 'up'"),
        (MIXED[:1], ["--output", "marked.txt", "--overwrite"], "cannot also be the output"),
    ],
)
def test_bad_marks_get_one_line(cli, tmp_path, monkeypatch, marks, options, cause):
    monkeypatch.chdir(tmp_path)
    write_marked(tmp_path, MIXED[:2], marks)
    outcome = cli("find", "marked.wav", "--like", "marked.txt", *options)
    assert outcome.status != 0
    assert cause in outcome.err.splitlines()[-1]
