"""From labels, through random crops, to what the losses read."""

import numpy as np
import pytest
from support.audio import tone
from support.training import RATE, TIMING, stored

from harken.events import Checked, Event, Scores, frame_targets
from harken.training.data.crops import Crops, Example
from harken.training.data.partial import checked_in_both
from harken.training.data.targets import TargetEncoder
from harken.training.recipe.augmentation import Augmentation
from harken.training.recipe.data import TargetSettings

CLASSES = ("a", "b", "c")
encode = TargetEncoder(CLASSES, TIMING, TargetSettings(edges="nearest"), teacher_weight=0.25)


def targets_of(**known):
    return encode(Example(np.zeros(TIMING.window), **known))


def flagged(flags):
    """The frames of each class."""
    return [np.flatnonzero(column).tolist() for column in flags.T]


def test_an_event_marks_every_frame_that_it_touches():
    events = [Event("a", 0.03, 0.07), Event("b", 0.285, 0.291), Event("c", 0.99, 3.0)]
    assert flagged(frame_targets(events, CLASSES, 100, 0.01)) == [[3, 4, 5, 6], [28, 29], [99]]


def test_quick_repeats_and_touching_events_keep_a_gap():
    repeats = [Event("a", 0.0, 0.08), Event("a", 0.081, 0.16)]
    touching = [Event("b", 0.0, 0.08), Event("b", 0.08, 0.16)]
    targets = frame_targets(repeats + touching, ("a", "b"), 16, 0.01, nearest=True, gap=2)
    assert flagged(targets == 0) == [[7, 8], [7, 8]]


def test_soft_labels_that_touch_keep_no_gap():
    segments = [Event("a", 0.0, 0.08, 0.9), Event("a", 0.08, 0.16, 0.8)]
    assert frame_targets(segments, ("a",), 16, 0.01, gap=2).all()


def test_soft_labels_stay_soft_and_the_highest_wins():
    targets = frame_targets([Event("a", 0, 2, 0.9), Event("a", 1, 3, 0.2)], CLASSES, 4, 1.0)
    assert targets[:, 0].tolist() == pytest.approx([0.9, 0.9, 0.2, 0])


def test_partial_labels_tell_of_checked_spans_and_of_marks_with_their_edges():
    checked = (Checked(0, 0.04), Checked(0.2, 0.24, "b"))
    targets = targets_of(events=[Event("a", 1.0, 1.04)], checked=checked)
    assert flagged(targets.frames) == [[50, 51], [], []]
    assert flagged(targets.known) == [[0, 1, 49, 50, 51, 52], [0, 1, 10, 11], [0, 1]]


def test_a_sum_of_recordings_is_known_only_where_both_are():
    one = (Checked(0, 2, "a"), Checked(0, 2, "b"))
    assert checked_in_both(one, (Checked(1, 3, "a"),)) == (Checked(1, 2, "a"),)
    assert checked_in_both(one, None) == one


def test_a_teacher_fills_in_what_is_unknown_and_is_blended_with_labels():
    times = np.arange(TIMING.frames + 1) * TIMING.frame_seconds
    scores = Scores(np.full((TIMING.frames, 2), 0.8), times, ("b", "a"))
    labelled = targets_of(events=[Event("a", 0, 1)], annotated={"a"}, teacher_scores=scores)
    assert labelled.frames[[0, -1], :2].ravel() == pytest.approx([0.95, 0.8, 0.2, 0.8])
    assert labelled.known.all(axis=0).tolist() == [True, True, False]
    tagged = targets_of(tags={"a"}, teacher_scores=scores)
    assert tagged.frames[0] == pytest.approx([0.8, 0, 0])


def test_crops_stay_near_a_few_marks_and_never_call_an_unmarked_sound_absent(tmp_path):
    samples = np.zeros(120 * RATE)
    for second in range(120):
        samples[second * RATE :][: RATE // 4] = tone(0.25, RATE)
    marks = tuple(Event("a", second, second + 0.25) for second in range(3))
    recording = stored(tmp_path, samples, events=marks, checked=(Checked(0, 2.25, "a"),))
    crops = Crops([recording], TIMING, Augmentation(speed=0.1, overlay=0.5), seed=(0,))
    for index in range(30):
        example = crops.example(index, np.random.default_rng(index))
        targets = encode(example)
        known = targets.known[:, 0]
        sounding = example.inputs.reshape(TIMING.frames, -1).std(axis=1) > 0.1
        wrong = known & (sounding != (targets.frames[:, 0] > 0))
        assert targets.frames.any()
        assert wrong.sum() <= 6  # Frames at the edges, of up to six sounds.
