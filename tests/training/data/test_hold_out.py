import numpy as np
import pytest
from support.training import RATE, stored

from harken.events import Checked, Event
from harken.training.data.hold_out import split, split_clips


@pytest.fixture
def recording(tmp_path):
    rng = np.random.default_rng(0)

    def make(seconds=0.1, **labels):
        return stored(tmp_path, rng.normal(size=round(seconds * RATE)), **labels)

    return make


def every_second(count, label="a"):
    return tuple(Event(label, second + 0.2, second + 0.9) for second in range(count))


def test_of_many_recordings_whole_ones_are_held_out_whatever_their_order(recording):
    recordings = [recording(1, events=every_second(1)) for _ in range(10)]
    kept, held_out = split(recordings, 0.2, RATE)
    assert len(held_out) == 2
    assert sorted(kept + held_out, key=recordings.index) == recordings
    assert split(recordings[::-1], 0.2, RATE).held_out == held_out


def test_a_class_s_only_recording_is_trained_on(recording):
    common = [recording(1, events=every_second(1)) for _ in range(9)]
    rare = recording(1, events=every_second(1, "rare"))
    assert rare in split([rare, *common], 0.9, RATE).kept


def test_one_recording_is_cut_between_its_events(recording):
    whole = recording(40, events=every_second(40))
    (start,), pieces = split([whole], 0.25, RATE)
    assert (start.length, len(pieces)) == (30 * RATE, 5)
    parts = [start, *pieces]
    np.testing.assert_array_equal(np.concatenate([part.read() for part in parts]), whole.read())
    lengths = [event.offset - event.onset for part in parts for event in part.recording.events]
    assert lengths == pytest.approx([0.7] * 40)


def test_a_class_that_is_heard_only_at_the_end_is_not_held_out(recording):
    whole = recording(40, events=(*every_second(30), Event("late", 38, 39)))
    assert split([whole], 0.25, RATE) == ([whole], [])


def test_a_partly_labelled_recording_gives_up_the_end_of_its_labels(recording):
    whole = recording(100, events=every_second(20), checked=(Checked(0, 20),))
    (start,), pieces = split([whole], 0.25, RATE)
    assert len(start.recording.events) == 15
    assert sum(span.end - span.start for piece in pieces for span in piece.recording.checked) == 5


def test_clips_give_up_a_share_of_each_class_and_of_the_negatives(recording):
    counts = {("dog",): 10, (): 20, ("rare",): 1, ("_background",): 10}
    clips = [recording(tags=frozenset(tags)) for tags in counts for _ in range(counts[tags])]
    held_out = [tuple(clip.recording.tags) for clip in split_clips(clips, 0.2).held_out]
    assert sorted(held_out) == [()] * 4 + [("dog",)] * 2
