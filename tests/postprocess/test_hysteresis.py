import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.events import Scores
from harken.postprocess.cleaning import clean
from harken.postprocess.cutting import cut_events
from harken.postprocess.settings import Calibration, Rule

# Frames last one second here, so the median filter changes nothing.
EXAMPLE = [0.1, 0.3, 0.9, 0.3, 0.1, 0.4, 0.1, 0.1, 0.1, 0.6, 0.25]


def painted(scores, cuts=(), **settings):
    scores = np.reshape(scores, (len(scores), -1))
    rules = [Rule(method="hysteresis", **settings)] * scores.shape[1]
    return np.concatenate(list(clean(np.split(scores[:, None], cuts), rules, 1.0)))


def events(scores, threshold, **settings):
    whole = Scores(painted(scores, **settings), np.arange(len(scores) + 1.0), ("rain",))
    found = cut_events([whole], [threshold])
    return [(event.onset, event.offset, round(event.confidence, 3)) for event in found]


def test_the_threshold_keeps_or_drops_whole_events():
    assert events(EXAMPLE, 0) == [(1, 4, 0.9), (5, 6, 0.4), (9, 11, 0.6)]
    assert events(EXAMPLE, 0.5) == [(1, 4, 0.9), (9, 11, 0.6)]
    assert events(EXAMPLE, 0.8) == [(1, 4, 0.9)]


def test_gaps_up_to_the_limit_are_closed():
    assert events(EXAMPLE, 0.5, gap=2) == [(1, 6, 0.9), (9, 11, 0.6)]
    assert events(EXAMPLE, 0.5, gap=3) == [(1, 11, 0.9)]


def test_a_calibration_weighs_the_peak_the_mean_and_the_duration():
    calibration = Calibration(bias=-math.log(2), peak=1, mean=5, duration=1)
    odds = 1 / 2 * 9 * 1**5 * 3  # The peak is 0.9, the mean 0.5, and it lasts 3 s.
    found = events(EXAMPLE, 0.5, calibration=calibration)
    assert found == [(1, 4, round(odds / (1 + odds), 3))]


def test_a_clear_sound_is_not_lost_in_a_long_doubtful_one():
    scores = [0.3] * 20 + [0.9] * 30
    assert events(scores, 0, longest=10) == [(0, 20, 0.3), (21, 50, 0.9)]


@pytest.mark.parametrize("level", [0.55, 0.9])
def test_hours_of_rain_are_one_event_and_the_stream_keeps_up(level):
    scores = level + 0.05 * np.random.default_rng(0).random((10_000, 1))
    scores[5::7] = 0
    read = 0

    def blocks():
        nonlocal read
        for block in np.split(scores, 2000):
            read += len(block)
            yield block

    given_out = []
    for block in clean(
        (block[:, None] for block in blocks()), [Rule(method="hysteresis", gap=2, longest=20)], 1.0
    ):
        assert read - len(given_out) <= 20 + 2 + 5
        given_out += block[:, 0].tolist()
    assert given_out == [scores[:20].max()] * len(scores)


@given(
    seed=st.integers(0, 1000),
    gap=st.integers(0, 6),
    longest=st.integers(1, 30),
    length=st.integers(1, 4),
    cuts=st.lists(st.integers(0, 80), max_size=20).map(sorted),
)
def test_any_split_of_a_stream_gives_the_same(seed, gap, longest, length, cuts):
    steps = np.random.default_rng(seed).normal(0, 0.25, (80, 3))
    scores = np.sin(np.cumsum(steps, axis=0)) ** 2
    settings = {"gap": gap, "longest": longest, "length": length}
    np.testing.assert_array_equal(painted(scores, cuts, **settings), painted(scores, **settings))
