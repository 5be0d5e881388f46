import numpy as np
import pytest

from harken.errors import UsageError
from harken.events import Event, Scores
from harken.postprocess.cleaning import clean, cleaned
from harken.postprocess.cutting import cut_events
from harken.postprocess.settings import Rule
from harken.postprocess.tuning import tune


def scores_of(sounds, frames=400, edge=0.9):
    """One class's scores for (start, stop, score) sounds. A frame lasts a second."""
    layers = np.full((frames, 3, 1), 1e-3, np.float32)
    middles = np.arange(frames) + 0.5
    for start, stop, score in sounds:
        layers[start:stop, 0] = score
        for layer, place in ((1, start), (2, stop)):
            bump = edge * np.exp(-0.5 * ((middles - place) / 2) ** 2)
            layers[:, layer, 0] = np.maximum(layers[:, layer, 0], bump)
    return Scores.of_layers(layers, np.arange(frames + 1.0), ("call",))


def spans(scores, threshold=0.3):
    rule = Rule(method="edges", margin=40)
    events = cut_events([cleaned(scores, [rule])], [threshold])
    return [(event.onset, event.offset) for event in events]


def test_sounds_that_touch_stay_apart_and_the_weaker_gives_way():
    scores = scores_of([(10, 30, 0.9), (30, 50, 0.7), (50, 70, 0.8)])
    assert spans(scores) == [(10, 30), (31, 49), (50, 70)]


def test_a_threshold_keeps_or_drops_whole_sounds():
    scores = scores_of([(10, 30, 0.9), (70, 90, 0.4)])
    scores.values[15:20] = 0.2
    assert spans(scores, 0.1) == [(10, 30), (70, 90)]
    assert spans(scores, 0.65) == [(10, 30)]


def test_the_pause_between_two_sounds_is_none():
    scores = scores_of([(90, 96, 0.9), (190, 196, 0.9)], edge=0.6)
    assert spans(scores, threshold=0) == [(90, 96), (190, 196)]


def test_a_sound_that_outlasts_the_margin_is_one_row():
    assert spans(scores_of([(5, 390, 0.9)])) == [(5, 390)]


def test_sounds_may_begin_and_end_with_the_recording():
    scores = scores_of([(0, 20, 0.9), (380, 400, 0.9)])
    scores.edges[:10, 0] = scores.edges[390:, 1] = 0
    assert spans(scores) == [(0, 20), (380, 400)]


def test_a_sound_without_edge_scores_is_still_found():
    assert spans(scores_of([(100, 130, 0.9)], edge=0), 0.1) == [(100, 130)]


@pytest.mark.parametrize("seed", range(5))
def test_any_cuts_of_a_stream_give_the_same_scores(seed):
    rng = np.random.default_rng(seed)
    layers = rng.random((700, 3, 4), np.float32) ** 6
    rules = [Rule(method="edges", margin=25)] * 3 + [Rule(method="median", length=5)]
    whole = np.concatenate(list(clean([layers], rules, 1.0)))
    blocks = np.split(layers, np.sort(rng.integers(0, 700, 12)))
    assert whole.shape == (700, 4)
    assert whole[:, :3].any()
    np.testing.assert_array_equal(np.concatenate(list(clean(blocks, rules, 1.0))), whole)


def test_scores_without_edges_are_refused():
    scores = scores_of([(10, 30, 0.9)])
    with pytest.raises(UsageError, match="needs a model that scores onsets and offsets"):
        spans(Scores(scores.values, scores.times, scores.classes))


def test_tuning_chooses_edges_for_sounds_that_touch():
    sounds = [(start, start + 20, 0.9) for start in range(40, 240, 20)]
    events = [Event("call", start, stop) for start, stop, _ in sounds]
    tuning = tune(dict.fromkeys("ab", events), dict.fromkeys("ab", scores_of(sounds)), collar=2)
    assert (tuning.rules["call"].method, tuning.cross_validated.event_f1) == ("edges", 1)
