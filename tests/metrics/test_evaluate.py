"""Awkward input."""

import json
import math

import pytest
from support.scores import CAT, DOG, painted, write_table

import harken
from harken import Event
from harken.labels.score_files import writing_scores
from harken.metrics.evaluation import MAESTRO_CLASSES


def evaluate(reference, scores, **options):
    options.setdefault("durations", dict.fromkeys(reference, 10.0))
    return harken.evaluate(reference, scores=scores, **options)


def test_a_clip_with_a_blank_row_counts_unless_the_challenge_drops_it(tmp_path):
    reference = write_table(tmp_path / "reference.tsv", "a.wav\t1\t3\tdog\nb.wav\t\t\t\n")
    options = {"scores": {"a": painted(DOG), "b": painted(DOG)}, "durations": {"a": 10, "b": 50}}
    standard = harken.evaluate(reference, **options)
    challenge = harken.evaluate(reference, protocol="challenge", **options)
    assert standard.per_class["dog"]["false_alarms_per_hour"] == pytest.approx(60)
    assert (standard.psds1, challenge.psds1) == pytest.approx((0.4, 1))
    assert standard.protocol["name"] == "standard"
    assert challenge.protocol["clips_without_events_dropped"] == 1


def test_a_blank_row_beside_events_is_ignored(tmp_path):
    reference = write_table(tmp_path / "reference.tsv", "a.wav\t\t\t\na.wav\t1\t3\tdog\na.wav\n")
    assert harken.evaluate(reference, events={"a": [DOG]}).segment_f1 == 1


def test_a_class_without_references_is_left_out_and_listed():
    result = evaluate({"a": [DOG]}, {"a": painted(DOG, CAT)})
    assert (result.psds1, result.psds2, result.event_f1, result.mpauc) == (1, 1, 1, 1)
    assert list(result.per_class) == ["dog"]
    assert result.protocol["classes_without_references"] == ["cat"]


def test_a_reference_class_without_scores():
    reference = {"a": [DOG, Event("Cats", 5, 6)]}
    scores = {"a": painted(DOG)}
    with pytest.raises(ValueError, match="'Cats'; did you mean 'cat'"):
        evaluate(reference, scores)
    assert evaluate(reference, scores, classes=["dog"]).event_f1 == 1
    assert evaluate(reference, scores, exclude="Cats").event_f1 == 1
    assert harken.evaluate(reference, events={"a": [DOG]}).event_f1 == 0.5


@pytest.mark.parametrize("cats", [[], [Event("cat", 8, 9)]], ids=["no detections", "no hits"])
def test_a_class_that_is_never_found_scores_zero(cats):
    reference = {"a": [DOG, CAT]}
    from_scores = evaluate(reference, {"a": painted(DOG, *cats)})
    for result in (from_scores, harken.evaluate(reference, events={"a": [DOG, *cats]})):
        assert (result.event_f1, result.segment_f1, result.intersection_f1) == (0.5, 0.5, 0.5)
    assert (from_scores.psds1, from_scores.per_class["dog"]["psds1"]) == (0, 1)
    json.dumps(from_scores.as_dict(), allow_nan=False)


@pytest.mark.parametrize("labels", [[Event("dog", 1, 2), Event("dog", 1.5, 3)], [DOG, DOG]])
def test_references_that_overlap_or_repeat_are_merged_and_counted(labels):
    result = evaluate({"a": labels}, {"a": painted(DOG)})
    assert (result.event_f1, result.per_class["dog"]["events"]) == (1, 1)
    assert result.notes[0].startswith("1 reference events were merged")


@pytest.mark.parametrize("first_offset", [2.0, 2.0 + 1e-12])
def test_references_that_touch_are_two_sounds_in_event_f1_and_one_in_psds(first_offset):
    reference = {"a": [Event("dog", 1, first_offset), Event("dog", 2, 3)]}
    joined = evaluate(reference, {"a": painted(DOG)})
    assert (joined.event_f1, joined.per_class["dog"]["misses"]) == (0, 2)
    assert (joined.psds1, joined.intersection_f1) == (1, 1)
    assert harken.evaluate(reference, events=reference).event_f1 == 1


def test_soft_labels_that_touch_are_one_sound():
    reference = {"a": [Event("dog", 1, 2, 0.9), Event("dog", 2, 3, 0.6), Event("dog", 3, 4, 0.4)]}
    assert evaluate(reference, {"a": painted(DOG)}).event_f1 == 1


def test_classes_that_differ_only_in_letter_case_are_one():
    reference = {"a": [Event("Dog", 1, 3), Event("CAT", 5, 6)]}
    assert evaluate(reference, {"a": painted(DOG, CAT)}).event_f1 == 1
    assert harken.evaluate(reference, events={"a": [DOG, CAT]}).event_f1 == 1
    assert list(evaluate(reference, {"a": painted(DOG)}, classes="DOG").per_class) == ["dog"]


def test_syllables_that_differ_only_in_letter_case_are_two():
    reference = {"x": [Event("a", 1, 2), Event("A", 3, 4)]}
    result = harken.evaluate(reference, events={"x": [Event("a", 1, 2), Event("a", 3, 4)]})
    assert (result.per_class["a"]["false_alarms"], result.per_class["A"]["misses"]) == (1, 1)


def test_a_reference_past_the_end_is_kept_whole():
    result = evaluate({"a": [Event("dog", 9, 12)]}, {"a": painted(Event("dog", 9, 10))})
    assert (result.psds1, result.event_f1, result.segment_f1) == (0, 0, 1)
    assert "end after their recording" in result.notes[0]


def test_frames_past_the_duration_count_only_without_operating_points():
    result = evaluate({"a": [DOG]}, {"a": painted(DOG, Event("dog", 11, 12), seconds=12)})
    assert (result.psds1, result.psds1_operating_points, result.segment_f1) == (0, 1, 1)


def test_a_reference_of_no_length_is_refused_or_given_a_width(tmp_path):
    reference = write_table(tmp_path / "reference.tsv", "a.wav\t2\t2\tdog\n")
    with pytest.raises(
        ValueError, match=r"reference\.tsv:2: 'dog' in 'a\.wav' has no length.*point_width"
    ):
        harken.evaluate(reference, events={})
    assert harken.evaluate(reference, events={"a": [DOG]}, point_width=2).event_f1 == 1


@pytest.mark.parametrize("times", ["3\t1", "-1\t1"])
def test_impossible_times_are_refused(times, tmp_path):
    with pytest.raises(ValueError, match=r":2: 'dog' in 'a\.wav': expected 0 <= onset < offset"):
        harken.evaluate(
            write_table(tmp_path / "reference.tsv", f"a.wav\t{times}\tdog\n"), events={}
        )


def test_tied_scores_switch_together_and_are_off_at_the_threshold():
    half = Event("dog", 1, 3, confidence=0.5)
    for order in ("ab", "ba"):
        reference = {clip: [DOG] if clip == "a" else [] for clip in order}
        result = evaluate(reference, dict.fromkeys(order, painted(half)))
        assert (result.psds1, result.event_f1) == (0, 0)
    assert evaluate({"a": [DOG]}, {"a": painted(Event("dog", 0, 10))}).mpauc == 0


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_nan_and_infinite_scores_are_refused(value):
    with pytest.raises(ValueError, match=f"'cat' in 'a' is {value} at 4 s"):
        evaluate({"a": [DOG]}, {"a": painted(DOG, Event("cat", 4, 5, value))})


def test_a_clip_without_scores_is_refused_and_one_without_detections_is_missed():
    reference = {"a": [DOG], "b": [DOG]}
    with pytest.raises(ValueError, match="no scores for 'b'"):
        evaluate(reference, {"a": painted(DOG)})
    assert harken.evaluate(reference, events={"a": [DOG]}).per_class["dog"]["recall"] == 0.5


def test_a_clip_that_the_reference_lacks_is_refused():
    with pytest.raises(ValueError, match="does not list 'b', 'c', 'd' and 1 more"):
        evaluate({"a": [DOG]}, dict.fromkeys("abcde", painted(DOG)))
    with pytest.raises(ValueError, match="does not list 'b'"):
        harken.evaluate({"a": [DOG]}, events={"a": [DOG], "b": [DOG]})


def test_a_missing_duration_is_refused_and_an_extra_one_ignored():
    reference = {"a": [DOG]}
    scores = {"a": painted(DOG)}
    with pytest.raises(ValueError, match="no duration is known for 'a'"):
        evaluate(reference, scores, durations={"b": 10})
    assert evaluate(reference, scores, durations={"a": 10, "b": 1000}).protocol["seconds"] == 10


@pytest.mark.parametrize(
    "name", ["Yx_30.000_40.000", "Yx_30.000_40.000.wav", "Yx_30.000_40.000.flac"]
)
def test_ids_keep_their_dots_and_lose_any_audio_suffix(name):
    assert evaluate({"Yx_30.000_40.000.wav": [DOG]}, {name: painted(DOG)}).psds1 == 1


def test_a_name_that_could_mean_two_recordings_is_refused():
    reference = {"a.wav": [DOG], "a.mp3": []}
    assert harken.evaluate(reference, events={"a.wav": [DOG]}).event_f1 == 1
    with pytest.raises(ValueError, match=r"'a' could be any of 'a\.wav', 'a\.mp3'"):
        harken.evaluate(reference, events={"a": [DOG]})


def test_results_that_another_tool_named_after_the_recording(tmp_path):
    for folder, name in (("reference", "a.txt"), ("found", "a.BirdNET.results.txt")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).write_text("1\t3\tdog\n")
    assert harken.evaluate(tmp_path / "reference", events=tmp_path / "found").event_f1 == 1
    (tmp_path / "mine.txt").write_text("1\t3\tdog\n")
    assert harken.evaluate(tmp_path / "reference", events=tmp_path / "mine.txt").event_f1 == 1


def test_a_label_column_may_be_in_the_detections_alone(tmp_path):
    reference = tmp_path / "a.txt"
    reference.write_text("1\t3\tdog\n")
    found = tmp_path / "found.csv"
    found.write_text("filename,onset,offset,Code,Common Name\na.wav,1,3,CANFAM,dog\n")
    assert harken.evaluate(reference, events=found, label_column="Common Name").event_f1 == 1
    with pytest.raises(ValueError, match="Comon"):
        harken.evaluate(reference, events=found, label_column="Comon")


@pytest.mark.parametrize("label", ["None", "NA", "nan", "1"])
def test_any_text_is_a_label(label, tmp_path):
    reference = write_table(tmp_path / "reference.tsv", f"a.wav\t1\t3\t{label}\n")
    assert harken.evaluate(reference, events=reference).per_class[label]["event_f1"] == 1


def test_maestro_chunks_are_averaged_into_their_recording():
    """Second 6 is the only positive. The chunks give it 0.9 and 0.3, and second 7 gets 0.7."""
    reference = {
        "city_01-000000-001000.wav": [
            Event("car", 6, 7, 0.8),
            Event("car", 2, 3, 0.5),
            Event("announcement", 0, 1),
            Event("wind_blowing", 0, 1, 0.1),
        ],
        "city_01-000500-001500.wav": [Event("car", 1, 2, 0.8), Event("footsteps", 0, 1, 0.2)],
    }
    classes = ("announcement", *MAESTRO_CLASSES)
    scores = {
        "city_01-000000-001000": painted(
            Event("car", 6, 7, 0.9), Event("car", 7, 8, 0.7), classes=classes
        ),
        "city_01-000500-001500": painted(
            Event("car", 1, 2, 0.3), Event("car", 2, 3, 0.7), classes=classes
        ),
    }
    result = harken.evaluate(
        reference, scores=scores, durations={"city_01": 20.2}, protocol="challenge"
    )
    # The positive's mean of 0.6 is beaten by one of 20 negatives: half of the partial area.
    assert list(result.per_class) == ["car"]
    assert (result.mpauc, result.protocol["recordings"]) == (pytest.approx(0.5), 1)


@pytest.mark.parametrize("name", ["site-060000-070000", "site-060000-060500"])
def test_clock_times_in_a_name_do_not_make_a_chunk(name):
    def segment_f1s(name):
        reference = {name: [DOG, Event("dog", 200, 206)]}
        scores = {name: painted(DOG, seconds=300)}
        return [
            evaluate(reference, scores, durations={name: 300}).segment_f1,
            harken.evaluate(reference, events={name: [DOG]}, durations={name: 300}).segment_f1,
            harken.evaluate(reference, events={name: [DOG]}).segment_f1,
        ]

    assert segment_f1s(name) == segment_f1s("site") == [0.4] * 3


def test_substitutions_in_the_overall_error_rate():
    result = harken.evaluate(
        {"a": [DOG, CAT]}, events={"a": [Event("cat", 1, 3), Event("dog", 8, 9)]}
    )
    assert (result.event_error_rate_overall, result.event_error_rate) == (1.5, 2)
    assert result.segment_error_rate_overall == pytest.approx(4 / 3)


def half_found(recordings, events_in_each=1):
    events = [Event("dog", 3 * index, 3 * index + 1) for index in range(events_in_each)]
    reference = {str(clip): events for clip in range(recordings)}
    return harken.evaluate(reference, events=dict.fromkeys(list(reference)[::2], events))


def test_intervals_narrow_with_more_recordings():
    def width(result):
        low, high = result.intervals["event_f1"]
        assert low < result.event_f1 < high
        return high - low

    assert width(half_found(1600)) == pytest.approx(width(half_found(100)) / 4, rel=0.25)


@pytest.mark.parametrize(("recordings", "events_in_each"), [(1, 1), (9, 1), (4, 100)])
def test_too_little_data_has_no_interval(recordings, events_in_each):
    result = half_found(recordings, events_in_each)
    assert not any(result.intervals.values())
    assert not result.protocol["enough_for_intervals"]


def test_a_flawless_result_is_not_called_certain():
    reference = {str(clip): [DOG] for clip in range(20)}
    assert harken.evaluate(reference, events=reference).intervals["event_f1"] is None


def test_an_evaluation_as_a_table_and_as_text():
    result = harken.evaluate({"a": [DOG, CAT]}, events={"a": [DOG]})
    assert repr(result) == "<Evaluation classes=2, event_f1=0.500>"
    pytest.importorskip("pandas")
    table = result.to_pandas()
    assert table["event_label"].tolist() == ["cat", "dog"]
    assert table["hits"].tolist() == [0, 1]
    assert table["misses_per_hour"].dtype == float


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace("\t", ";").replace(".", ",").replace("\n", "\r\n"), None),
        (lambda text: text.replace("0.100\t0.200", "0.150\t0.200"), "a.tsv:3: each frame must"),
        (lambda text: text.replace("0.200\t0\t0", "0.200\t0\t"), "a.tsv:3: .* is missing"),
        (lambda text: text.partition("\n")[0], "a.tsv: has no frames"),
    ],
)
def test_score_files(change, cause, tmp_path):
    list(writing_scores([painted(DOG)], tmp_path / "a.tsv"))
    (tmp_path / "a.tsv").write_text(change((tmp_path / "a.tsv").read_text()))
    if cause is None:
        assert evaluate({"a": [DOG]}, tmp_path).psds1 == 1
    else:
        with pytest.raises(ValueError, match=cause):
            evaluate({"a": [DOG]}, tmp_path)
