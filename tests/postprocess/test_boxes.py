import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken import Scores
from harken.postprocess.boxes import Boxes
from harken.postprocess.cleaning import clean
from harken.postprocess.cutting import cut_events
from harken.postprocess.settings import Rule

EXAMPLE = np.array([0.02, 0.04, 0.8, 0.9, 0.6, 0.85, 0.7, 0.1, 0.05, 0.03, 0.3, 0.06])


def boxed(scores, frame, cuts=(), **settings):
    blocks = np.split(scores[:, None], cuts)
    pieces = clean((block[:, None] for block in blocks), [Rule(method="boxes", **settings)], frame)
    return np.concatenate(list(pieces))[:, 0]


def painted(frames, boxes):
    scores = np.full(frames, -np.inf)
    for start, stop, confidence in boxes:
        scores[start:stop] = confidence
    return scores


def boxes_by_definition(scores, half, difference, ratio):
    padded = np.pad(scores, half)
    contrast = [
        padded[edge + half : edge + 2 * half].mean() - padded[edge : edge + half].mean()
        for edge in range(len(scores) + 1)
    ]
    candidates = []
    start = 0
    for rising, run in itertools.groupby(np.diff(contrast) > 1e-12):
        stop = start + len(list(run))
        if not rising:
            candidates.append((start, stop))
        start = stop

    boxes = candidates[:1]
    for before, after in itertools.pairwise(candidates):
        low = scores[before[1] : after[0]].min()
        peak = max(scores[slice(*before)].max(), scores[slice(*after)].max())
        is_shallow = peak - low < (difference or math.inf)
        if is_shallow and (peak + 0.001) / (low + 0.001) < (ratio or math.inf):
            boxes[-1] = (boxes[-1][0], after[1])
        else:
            boxes.append(after)
    return [(start, stop, scores[start:stop].mean()) for start, stop in boxes]


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"merge_ratio": 2}, [(0, 1, 0.02), (2, 7, 0.77), (10, 11, 0.3)]),
        ({"merge_difference": 0.2}, [(0, 1, 0.02), (2, 4, 0.85), (5, 7, 0.775), (10, 11, 0.3)]),
    ],
)
def test_a_worked_example(limits, expected):
    np.testing.assert_allclose(boxed(EXAMPLE, 0.25, length=0.5, **limits), painted(12, expected))


def test_a_short_event_comes_out_wider_and_weaker():
    scores = painted(600, [(0, 600, 0), (300, 310, 1)])
    in_box = boxed(scores, 0.01, length=0.48) == 10 / 38
    np.testing.assert_array_equal(np.flatnonzero(in_box), np.arange(286, 324))


@given(
    st.integers(1, 120),
    st.integers(1, 12),
    st.sampled_from([(0.15, None), (None, 1.5), (0.3, 3.0), (1.0, 2.0)]),
    st.lists(st.integers(0, 120), max_size=8).map(sorted),
    st.booleans(),
)
def test_any_split_of_a_stream_equals_the_definition(frames, half, limits, cuts, coarse):
    scores = np.abs(np.sin(np.cumsum(np.random.default_rng(frames).normal(0, 0.3, frames))))
    scores = np.round(scores * 4) / 4 if coarse else scores
    actual = boxed(
        scores, 0.5, cuts, length=half, merge_difference=limits[0], merge_ratio=limits[1]
    )
    np.testing.assert_allclose(actual, painted(frames, boxes_by_definition(scores, half, *limits)))


@pytest.mark.parametrize("ripple", [0, 0.01])
def test_a_stream_is_never_further_behind_than_the_longest_box(ripple):
    scores = 0.5 + 1e-5 * np.arange(5000)[:, None]
    scores += ripple * np.random.default_rng(0).random(scores.shape)
    boxes = Boxes(half=4, difference=None, ratio=2.0, longest=100)
    pieces = []
    for count, block in enumerate(np.split(scores, 500), 1):
        pieces.append(boxes.feed(block, last=False))
        assert 10 * count - sum(map(len, pieces)) <= 100 + 4 + 1
    whole = np.concatenate([*pieces, boxes.feed(scores[:0], last=True)])
    np.testing.assert_array_equal(whole, Boxes(4, None, 2.0, 100).feed(scores, last=True))
    assert np.isfinite(whole).mean() > 0.9


@pytest.mark.parametrize("slope", [1e-5, 1e-3])
def test_a_threshold_moves_no_end_of_a_sound_that_is_longer_than_a_box(slope):
    scores = 0.3 + slope * np.arange(600)
    values = boxed(scores, 1.0, length=4, longest=100)[:, None]
    whole = [Scores(values, np.arange(601.0), ("hum",))]
    everything = set(cut_events(whole, [0]))
    assert sum(event.offset - event.onset for event in everything) > 590
    for threshold in np.linspace(scores[0], scores[-1], 20):
        assert set(cut_events(whole, [threshold])) <= everything
