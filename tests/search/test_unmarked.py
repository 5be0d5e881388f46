import pytest
from support.calls import in_a_row, of_kind, write_calls

from harken.events import Checked, Event
from harken.labels.sets import Recording
from harken.search.unmarked import find_unmarked

CALLS = in_a_row(["up", "down", "down"] * 20, gap=0.4)
UPS = tuple(of_kind(CALLS, "up"))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_calls(tmp_path_factory.mktemp("calls") / "calls.wav", CALLS)


@pytest.mark.parametrize("marks", [1, 5])
def test_a_few_marks_among_many_are_noticed(path, marks):
    (unmarked,) = find_unmarked([Recording("calls.wav", path, UPS[:marks])])
    assert (unmarked.label, unmarked.marked, unmarked.found) == ("up", marks, 20 - marks)
    assert "calls.wav" in str(unmarked)


def test_recordings_that_are_said_to_be_empty_are_searched(path, tmp_path):
    marked = Recording("few.wav", write_calls(tmp_path / "few.wav", CALLS[:9]), UPS[:3])
    (unmarked,) = find_unmarked([marked, Recording("calls.wav", path, ())])
    assert unmarked.found == 20


@pytest.mark.parametrize("events", [UPS, UPS[:-3], tuple(CALLS)], ids=["one", "nearly", "all"])
def test_complete_labels_pass_whatever_else_is_heard(path, events):
    assert find_unmarked([Recording("calls.wav", path, events)]) == []


def test_labels_that_say_they_are_partial_pass(path):
    checked = (Checked(0, UPS[4].offset),)
    assert find_unmarked([Recording("calls.wav", path, UPS[:5], checked=checked)]) == []


def test_marks_of_sounds_too_faint_to_hear_say_nothing_of_the_background(path):
    faint = tuple(Event("faint", call.offset + 0.05, call.offset + 0.15) for call in UPS[:3])
    assert find_unmarked([Recording("calls.wav", path, (*CALLS, *faint))]) == []
