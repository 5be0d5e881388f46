"""Awkward input, MAESTRO's chunks, and the command line."""

import json
import math

import numpy as np
import pytest
from support.audio import burst, write_audio

import harken
from harken import Event, Scores
from harken.labels.score_files import writing_scores
from harken.metrics.evaluation import MAESTRO_CLASSES

DOG, CAT = Event("dog", 1.0, 3.0), Event("cat", 5.0, 6.0)
HEADER = "filename\tonset\toffset\tevent_label\n"


def painted(*events, classes=("cat", "dog"), seconds=10):
    """Scores in 0.1 s frames: each event's confidence, over a floor of 0."""
    values = np.zeros((round(seconds * 10), len(classes)))
    for event in events:
        values[round(event.onset * 10) : round(event.offset * 10), classes.index(event.label)] = (
            event.confidence
        )
    return Scores(values, np.arange(len(values) + 1) / 10, classes)


def evaluate(reference, scores, **options):
    return harken.evaluate(
        reference, scores=scores, **{"durations": dict.fromkeys(reference, 10.0)} | options
    )


def table(folder, rows, name="reference.tsv"):
    (folder / name).write_text(HEADER + rows)
    return folder / name


def test_a_clip_with_a_blank_row_counts_unless_the_challenge_drops_it(tmp_path):
    reference = table(tmp_path, "a.wav\t1\t3\tdog\nb.wav\t\t\t\n")
    options = {"scores": {"a": painted(DOG), "b": painted(DOG)}, "durations": {"a": 10, "b": 50}}
    standard, challenge = (
        harken.evaluate(reference, protocol=name, **options) for name in ("standard", "challenge")
    )
    assert standard.per_class["dog"]["false_alarms_per_hour"] == pytest.approx(60)
    assert (standard.psds1, challenge.psds1) == pytest.approx((0.4, 1))
    assert (standard.protocol["name"], challenge.protocol["clips_without_events_dropped"]) == (
        "standard",
        1,
    )


def test_a_blank_row_beside_events_is_ignored(tmp_path):
    reference = table(tmp_path, "a.wav\t\t\t\na.wav\t1\t3\tdog\na.wav\n")
    assert harken.evaluate(reference, events={"a": [DOG]}).segment_f1 == 1


def test_a_class_without_references_is_left_out_and_listed():
    result = evaluate({"a": [DOG]}, {"a": painted(DOG, CAT)})
    assert (result.psds1, result.psds2, result.event_f1, result.mpauc) == (1, 1, 1, 1)
    assert (list(result.per_class), result.protocol["classes_without_references"]) == (
        ["dog"],
        ["cat"],
    )


def test_a_reference_class_without_scores():
    reference, scores = {"a": [DOG, Event("Cats", 5, 6)]}, {"a": painted(DOG)}
    with pytest.raises(ValueError, match="'Cats'; did you mean 'cat'"):
        evaluate(reference, scores)
    assert evaluate(reference, scores, classes=["dog"]).event_f1 == 1
    assert harken.evaluate(reference, events={"a": [DOG]}).event_f1 == 0.5


@pytest.mark.parametrize("cats", [[], [Event("cat", 8, 9)]], ids=["no detections", "no hits"])
def test_a_class_that_is_never_found_scores_zero(cats):
    reference = {"a": [DOG, CAT]}
    from_scores = evaluate(reference, {"a": painted(DOG, *cats)})
    for result in (from_scores, harken.evaluate(reference, events={"a": [DOG, *cats]})):
        assert (result.event_f1, result.segment_f1, result.intersection_f1) == (0.5, 0.5, 0.5)
    assert (from_scores.psds1, from_scores.per_class["dog"]["psds1"]) == (0, 1)
    json.dumps(from_scores.as_dict(), allow_nan=False)


@pytest.mark.parametrize(
    "second", [Event("dog", 1.5, 3), Event("dog", 2, 3), DOG], ids=["overlap", "touch", "repeat"]
)
def test_references_of_one_class_are_merged_and_counted(second):
    result = evaluate(
        {"a": [second, DOG if second == DOG else Event("dog", 1, 2)]}, {"a": painted(DOG)}
    )
    assert (result.event_f1, result.per_class["dog"]["events"]) == (1, 1)
    assert result.notes[0].startswith("1 reference events overlapped or touched")


def test_a_reference_past_the_end_is_kept_whole():
    result = evaluate({"a": [Event("dog", 9, 12)]}, {"a": painted(Event("dog", 9, 10))})
    assert (result.psds1, result.event_f1, result.segment_f1) == (0, 0, 1)
    assert "end after their recording" in result.notes[0]


def test_frames_past_the_duration_count_only_without_operating_points():
    result = evaluate({"a": [DOG]}, {"a": painted(DOG, Event("dog", 11, 12), seconds=12)})
    assert (result.psds1, result.psds1_operating_points, result.segment_f1) == (0, 1, 1)


def test_a_reference_of_no_length_is_refused_or_given_a_width(tmp_path):
    reference = table(tmp_path, "a.wav\t2\t2\tdog\n")
    with pytest.raises(
        ValueError, match=r"reference\.tsv:2: 'dog' in 'a\.wav' has no length.*--point-width"
    ):
        harken.evaluate(reference, events={})
    assert harken.evaluate(reference, events={"a": [DOG]}, point_width=2).event_f1 == 1


@pytest.mark.parametrize("times", ["3\t1", "-1\t1"])
def test_impossible_times_are_refused(times, tmp_path):
    with pytest.raises(ValueError, match=r":2: 'dog' in 'a\.wav': expected 0 <= onset < offset"):
        harken.evaluate(table(tmp_path, f"a.wav\t{times}\tdog\n"), events={})


def test_tied_scores_switch_together_and_are_off_at_the_threshold():
    half = Event("dog", 1, 3, confidence=0.5)
    for order in ("ab", "ba"):
        result = evaluate(
            {clip: [DOG] * (clip == "a") for clip in order}, {clip: painted(half) for clip in order}
        )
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
    reference, scores = {"a": [DOG]}, {"a": painted(DOG)}
    with pytest.raises(ValueError, match="no duration is known for 'a'"):
        evaluate(reference, scores, durations={"b": 10})
    assert evaluate(reference, scores, durations={"a": 10, "b": 1000}).protocol["seconds"] == 10


@pytest.mark.parametrize(
    "name", ["Yx_30.000_40.000", "Yx_30.000_40.000.wav", "Yx_30.000_40.000.flac"]
)
def test_ids_keep_their_dots_and_lose_any_audio_suffix(name):
    assert evaluate({"Yx_30.000_40.000.wav": [DOG]}, {name: painted(DOG)}).psds1 == 1


def test_ids_that_collide_are_refused():
    with pytest.raises(ValueError, match=r"'a\.wav' and 'a\.mp3'"):
        harken.evaluate({"a.wav": [DOG], "a.mp3": []}, events={})


@pytest.mark.parametrize("label", ["None", "NA", "nan", "1"])
def test_any_text_is_a_label(label, tmp_path):
    reference = table(tmp_path, f"a.wav\t1\t3\t{label}\n")
    assert harken.evaluate(reference, events=reference).per_class[label]["event_f1"] == 1


def test_maestro_chunks_are_averaged_into_their_recording():
    """Second 6 is the only positive. One chunk scores it 0.9 and the other 0.3, and both give second 7 a 0.7."""
    reference = {
        "city_01-000000-001000.wav": [
            Event("car", 6, 7, 0.8),
            Event("car", 2, 3, 0.5),
            Event("announcement", 0, 1),
        ],
        "city_01-000500-001500.wav": [Event("car", 1, 2, 0.8), Event("footsteps", 0, 1, 0.2)],
    }
    reference["city_01-000000-001000.wav"].append(Event("wind_blowing", 0, 1, 0.1))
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
    # The positive's mean of 0.6 is beaten by one of 20 negatives, which is half of the partial area.
    assert list(result.per_class) == ["car"]
    assert (result.mpauc, result.protocol["recordings"]) == (pytest.approx(0.5), 1)


def test_substitutions_in_the_overall_error_rate():
    result = harken.evaluate(
        {"a": [DOG, CAT]}, events={"a": [Event("cat", 1, 3), Event("dog", 8, 9)]}
    )
    assert (result.event_error_rate_overall, result.event_error_rate) == (1.5, 2)
    assert result.segment_error_rate_overall == pytest.approx(4 / 3)


def test_intervals_narrow_with_more_recordings():
    def width(count):
        result = harken.evaluate(
            {str(clip): [DOG] for clip in range(count)},
            events={str(clip): [DOG] for clip in range(0, count, 2)},
        )
        low, high = result.intervals["event_f1"]
        assert low < result.event_f1 < high
        return high - low

    assert width(1600) == pytest.approx(width(100) / 4, rel=0.25)
    assert harken.evaluate({"a": [DOG]}, events={}).intervals["event_f1"] is None


def test_a_model_its_scores_and_its_events_agree(cli, energy_model, tmp_path):
    for name, onset in (("a", 1), ("b", 4)):
        write_audio(tmp_path / "set" / f"{name}.wav", burst(12, onset, onset + 2), 16_000)
    reference = table(
        tmp_path, "a.wav\t1\t3\tloud\nb.wav\t4.1\t6\tloud\nb.wav\t8\t9\tloud\n", "set.tsv"
    )
    cli(
        "detect",
        tmp_path / "set",
        "--model",
        energy_model,
        "--scores",
        tmp_path / "scores",
        "--output",
        tmp_path / "found.tsv",
    )

    def figures(*options):
        return json.loads(cli("evaluate", "--reference", reference, "--json", *options).out)

    model = figures("--model", energy_model)
    assert (model["event_f1"], model["psds1"]) == pytest.approx((0.8, 2 / 3))
    assert figures("--scores", tmp_path / "scores", "--threshold", 0.05)["per_class"][
        "loud"
    ] == pytest.approx(model["per_class"]["loud"])
    events = figures("--events", tmp_path / "found.tsv")
    assert (events["event_f1"], events["psds1"], events["protocol"]["seconds"]) == (0.8, None, 24)
    assert figures("--model", energy_model, "--collar", 0.05)["event_f1"] == pytest.approx(0.4)

    outcome = cli(
        "evaluate",
        "--reference",
        reference,
        "--model",
        energy_model,
        "--plot",
        tmp_path / "roc.png",
    )
    assert outcome.out.splitlines()[2].split() == [
        "loud",
        "3",
        "1.000",
        "0.667",
        "0.800",
        "1",
        "150.0",
        "0.0",
        "0.667",
    ]
    assert (tmp_path / "roc.png").read_bytes().startswith(b"\x89PNG")
    assert cli("evaluate", "--reference", reference).status == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace("\t", ";").replace(".", ",").replace("\n", "\r\n"), None),
        (lambda text: text.replace("0.100\t0.200", "0.150\t0.200"), "a.tsv:3: each frame must"),
        (lambda text: text.replace("0.200\t0\t0", "0.200\t0\t"), "a.tsv:3: expected a number"),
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
