from dataclasses import replace

import numpy as np
import pytest
from support.calls import in_a_row, write_calls, write_marked

from harken.search import learner as learning
from harken.search.examples import read_examples
from harken.search.finder import Finder
from harken.search.learner import Learner

# Short and long calls take turns. One short call is marked.
CALLS = in_a_row(["up"] * 10, [0.2, 0.3] * 5)


@pytest.fixture(scope="module")
def finder(tmp_path_factory):
    like = write_marked(tmp_path_factory.mktemp("marked"), CALLS[:1], CALLS[:1])
    return Finder.learn(read_examples(like))


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    return [write_calls(folder / f"{seed}.wav", CALLS, seed=seed) for seed in (1, 2)]


@pytest.fixture
def learner(finder, paths):
    return Learner(finder, paths)


def indices_of(learner, path, events):
    def distance(index, event):
        candidate = learner.candidates[index]
        return (candidate.path != path, abs(candidate.event.onset - event.onset))

    everything = range(len(learner.candidates))
    return [min(everything, key=lambda index: distance(index, event)) for event in events]


def test_decisions_carry_over_to_other_recordings_and_can_be_undone(learner, paths):
    short = indices_of(learner, paths[1], CALLS[::2])
    long = indices_of(learner, paths[1], CALLS[1::2])
    before = learner.confidences()
    assert before[long].min() > 0.5

    learner.update([(paths[0], event, False) for event in CALLS[1::2]])
    after = learner.confidences()
    assert after[long].max() < 0.5 < after[short].min()

    learner.update([])
    np.testing.assert_array_equal(learner.confidences(), before)


def test_a_relabelled_sound_counts_against_its_first_class(learner, paths):
    long = indices_of(learner, paths[1], CALLS[1::2])
    learner.update([(paths[0], replace(event, label="other"), True) for event in CALLS[1::2]])
    assert learner.confidences()[long].max() < 0.5


def test_an_added_sound_is_read_from_its_recording(learner, paths, tmp_path):
    elsewhere = write_calls(tmp_path / "elsewhere.wav", CALLS, seed=3)
    long = indices_of(learner, paths[1], CALLS[1::2])
    before = learner.confidences()[long]
    learner.update([(elsewhere, CALLS[3], True)])
    assert np.all(learner.confidences()[long] > before)


def test_it_asks_about_what_is_least_like_the_decisions(learner, paths):
    short = [index for path in paths for index in indices_of(learner, path, CALLS[::2])]
    assert learner.next() not in short
    everything = set(range(len(learner.candidates)))
    assert learner.next(everything - {short[0]}) == short[0]
    assert learner.next(everything) is None


def test_the_surest_candidates_are_kept(finder, paths, learner, monkeypatch):
    monkeypatch.setattr(learning, "MOST_CANDIDATES", 3)
    surest = sorted(learner.candidates, key=lambda candidate: -candidate.event.confidence)[:3]
    assert set(Learner(finder, paths).candidates) == set(surest)


def test_a_bad_recording_is_left_out(finder, tmp_path):
    bad = tmp_path / "bad.wav"
    bad.write_text("Not a sound.")
    scanned = []
    learner = Learner(finder, [bad], scanned.append)
    assert scanned == list(learner.failed) == [bad]
    assert learner.next() is None
