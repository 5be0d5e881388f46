"""What nobody has checked counts neither way."""

import pytest
from support.scores import DOG, painted

import harken
from harken import Event
from harken.events import Checked
from harken.metrics.corpus import build_corpus
from harken.metrics.evaluation import evaluate_corpus
from harken.metrics.matching import match_events

UNMARKED = Event("dog", 7, 9)
FALSE = Event("dog", 4, 5)


def evaluate(detections, checked, seconds=10):
    corpus = build_corpus(
        {"a": [DOG]},
        scores={"a": painted(*detections, seconds=seconds)},
        durations={"a": seconds},
        checked={"a": checked},
    )
    return evaluate_corpus(corpus)


def test_a_partly_checked_recording_scores_as_its_checked_part_alone():
    partial = evaluate([DOG, FALSE, UNMARKED], [Checked(0, 6)])
    cut_short = evaluate([DOG, FALSE], None, seconds=6)
    assert partial.figures == pytest.approx(cut_short.figures)
    assert partial.per_class["dog"] == pytest.approx(cut_short.per_class["dog"])
    assert partial.per_class["dog"]["false_alarms_per_hour"] == pytest.approx(600)


def test_a_span_that_was_checked_for_another_class_says_nothing():
    assert evaluate([DOG, FALSE], [Checked(4, 5, "cat")]).event_f1 == 1
    assert evaluate([DOG, FALSE], [Checked(4, 5, "dog")]).per_class["dog"]["false_alarms"] == 1


def test_a_detection_is_not_cut_to_fit_the_mark():
    assert evaluate([Event("dog", 1, 9)], []).event_f1 == 0


@pytest.mark.parametrize(("marked", "false_alarms"), [("all", 2), ("until-last", 1), ("only", 0)])
def test_marked_says_how_much_was_checked(marked, false_alarms, tmp_path):
    (tmp_path / "a.txt").write_text("1\t3\tdog\n")
    events = {"a": [Event("dog", 0.1, 0.5), DOG, UNMARKED]}
    for reference in (tmp_path / "a.txt", {"a": [DOG]}):
        result = harken.evaluate(reference, events=events, marked=marked)
        assert result.per_class["dog"]["false_alarms"] == false_alarms


def test_recordings_that_partial_labels_do_not_list_are_unknown():
    events = {"a": [DOG], "b": [DOG]}
    assert harken.evaluate({"a": [DOG]}, events=events, marked="only").event_f1 == 1


def test_matching_names_each_event_s_outcome():
    missed = Event("dog", 5.2, 5.8)
    matching = match_events([DOG, missed], [DOG, FALSE, UNMARKED], checked=[Checked(0, 6)])
    assert matching.hits == [(DOG, DOG)]
    assert matching.misses == [missed]
    assert matching.false_alarms == [FALSE]
    assert matching.unknown == [UNMARKED]
