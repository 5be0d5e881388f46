import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.events import Event, Scores
from harken.postprocess.cleaning import clean
from harken.postprocess.cutting import cut_events
from harken.postprocess.settings import Rule

cuts = st.lists(st.integers(0, 80), max_size=6).map(sorted)


def filtered_by_hand(column, length, method):
    mirrored = np.concatenate([column, column[::-1]])
    spans = [
        sorted(mirrored[(frame - length // 2 + step) % len(mirrored)] for step in range(length))
        for frame in range(len(column))
    ]
    return [span[-1] if method == "maximum" else span[length // 2] for span in spans]


@given(
    st.integers(1, 80),
    st.lists(
        st.tuples(st.integers(1, 33), st.sampled_from(["median", "maximum"])),
        min_size=1,
        max_size=4,
    ),
    cuts,
)
def test_filters_on_any_split_of_a_stream_equal_the_definition(frames, filters, cuts):
    scores = np.random.default_rng(frames).random((frames, len(filters)), np.float32)
    rules = [Rule(method=method, length=length / 100) for length, method in filters]
    cleaned = np.concatenate(list(clean(np.split(scores[:, None], cuts), rules, 0.01)))
    for column, (length, method) in enumerate(filters):
        np.testing.assert_array_equal(
            cleaned[:, column], filtered_by_hand(scores[:, column], length, method)
        )


@given(cuts)
def test_events_are_runs_strictly_above_the_threshold_however_the_stream_is_split(cuts):
    values = np.array([[0.6, 0.8, 0.5, 0.1, 0.9], [0.0, 0.3, 0.3, 0.3, 0.2]]).T
    edges = sorted({0, 5, *(cut % 5 for cut in cuts)})
    pieces = [
        Scores(values[a:b], np.arange(a, b + 1) / 2, ("a", "b"))
        for a, b in itertools.pairwise(edges)
    ]
    events = sorted(cut_events(pieces, [0.5, 0.2]), key=lambda event: event.onset)
    assert [(event.label, event.onset, event.offset) for event in events] == [
        ("a", 0, 1),
        ("b", 0.5, 2),
        ("a", 2, 2.5),
    ]
    assert [event.confidence for event in events] == pytest.approx([0.7, 0.3, 0.9])


def test_an_event_cannot_end_before_it_starts():
    with pytest.raises(ValueError, match="onset < offset"):
        Event("dog", 2.0, 1.0)
