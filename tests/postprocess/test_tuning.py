import json
import shutil

import numpy as np
import pytest
from support.audio import burst, write_audio
from support.scores import painted

import harken
from harken import Event, Scores
from harken.events import Checked
from harken.labels.checked_set import CheckedSet, Mark
from harken.postprocess.calibration import calibrate
from harken.postprocess.cleaning import cleaned
from harken.postprocess.cutting import cut_events
from harken.postprocess.labelled import LabelledScores
from harken.postprocess.settings import Calibration, Postprocessing, Rule
from harken.postprocess.tuning import tune


def noisy_corpus(lengths, clips=5, frames=1500):
    """Faint, noisy scores at 10 ms for classes whose events last the given numbers of frames."""
    rng = np.random.default_rng(0)
    reference = {}
    scores = {}
    for clip in map(str, range(clips)):
        values = rng.normal(0.1, 0.08, (frames, len(lengths)))
        reference[clip] = []
        for column, (label, length) in enumerate(lengths.items()):
            for start in range(rng.integers(length), frames - length, 3 * length):
                values[start : start + length, column] += 0.25
                reference[clip].append(Event(label, start / 100, (start + length) / 100))
        times = np.arange(frames + 1) / 100
        scores[clip] = Scores(values.clip(0, 1).astype(np.float32), times, tuple(lengths))
    return reference, scores


def doubtful_corpus(clips=5, candidates=40):
    """Clean boxes of 2 s, each a real dog with a chance that is the square of its score."""
    rng = np.random.default_rng(0)
    reference = {}
    scores = {}
    for clip in map(str, range(clips)):
        levels = rng.uniform(0.3, 1, candidates)
        boxes = [Event("dog", 4 * i + 1, 4 * i + 3, level) for i, level in enumerate(levels)]
        real = [box for box in boxes if rng.random() < box.confidence**2]
        reference[clip] = [Event("dog", box.onset, box.offset) for box in real]
        scores[clip] = painted(*boxes, classes=("dog",), seconds=4 * candidates)
    return reference, scores


def evaluated(reference, scores, rule):
    events = {
        name: list(cut_events([cleaned(clip, [rule])], [rule.threshold]))
        for name, clip in scores.items()
    }
    durations = {name: clip.times[-1] for name, clip in scores.items()}
    return harken.evaluate(reference, events=events, durations=durations).per_class["dog"]


def test_candidates_follow_each_class_s_event_length():
    result = tune(*noisy_corpus({"syllable": 8, "vacuum": 250}))
    assert result.rules["syllable"].length <= 0.09 < 0.3 < result.rules["vacuum"].length
    assert result.untuned.event_f1 < 0.2
    assert all(figures["event_f1"] > 0.9 for figures in result.cross_validated.per_class.values())


def test_a_class_with_one_event_follows_the_others():
    reference, scores = noisy_corpus({"a": 20, "b": 20, "c": 20})
    reference["0"].append(Event("rare", 1.0, 1.2))
    for clip, frames in scores.items():
        rare = np.zeros((len(frames.values), 1), np.float32)
        if clip == "0":
            rare[100:120] = 0.95  # On its own evidence, any threshold up to 0.95 would do.
        values = np.hstack([frames.values, rare])
        scores[clip] = Scores(values, frames.times, (*frames.classes, "rare"))
    rules = tune(reference, scores, methods=["median"]).rules
    assert rules["rare"].threshold == pytest.approx(rules["a"].threshold, abs=0.03)


def test_the_reported_figure_is_from_recordings_that_the_tuning_did_not_see():
    """Each recording needs a threshold that fails on the other, so only a leak could score well."""
    reference = {clip: [Event("a", 1, 2)] for clip in "xy"}
    scores = {
        clip: painted(Event("a", 0, 10, floor), Event("a", 1, 2, peak), classes=("a",))
        for clip, floor, peak in (("x", 0.05, 0.35), ("y", 0.6, 0.95))
    }
    assert tune(reference, scores, methods=["none"]).cross_validated.event_f1 == 0
    alone = tune({"x": reference["x"]}, {"x": scores["x"]})
    assert (alone.cross_validated, alone.on_same_audio.event_f1) == (None, 1)


def test_two_thresholds_win_where_a_sound_is_sure_only_for_a_moment():
    """A false sound scores as high on average as a real one, which alone has a peak."""
    real = [Event("dog", 1, 4, 0.4), Event("dog", 2, 3, 0.95)]
    scores = dict.fromkeys("abcde", painted(*real, Event("dog", 6, 9, 0.6), classes=("dog",)))
    result = tune(dict.fromkeys(scores, (Event("dog", 1, 4),)), scores)
    assert result.rules["dog"].method == "hysteresis"
    assert result.cross_validated.event_f1 == 1


def test_tuning_judges_the_very_events_that_a_stream_gives():
    reference, scores = noisy_corpus({"a": 20}, clips=2)
    calibration = Calibration(bias=1, peak=0.5, mean=0.7, duration=0.3)
    rule = Rule(method="hysteresis", length=0.03, gap=0.04, calibration=calibration)
    runs = LabelledScores(reference, scores).runs(0, rule)
    streamed = [
        (event.onset, event.offset, event.confidence)
        for clip in scores.values()
        for event in cut_events([cleaned(clip, [rule])], [0])
    ]
    np.testing.assert_allclose(np.transpose(runs[:3]), streamed, atol=1e-6)


def test_a_calibrated_confidence_is_about_the_chance_of_being_right():
    labelled = LabelledScores(*doubtful_corpus(candidates=300))
    rule = calibrate(labelled, {"dog": Rule(method="hysteresis", length=0.1)})["dog"]
    for level in (0.4, 0.6, 0.8):
        box = painted(Event("dog", 1, 3, level), classes=("dog",))
        assert cleaned(box, [rule]).values.max() == pytest.approx(level**2, abs=0.07)


def test_a_limit_on_false_alarms_is_met_with_as_many_hits_as_it_allows():
    reference, scores = doubtful_corpus()
    hits = []
    for limit in (0, 50, 200):
        rule = tune(reference, scores, false_alarms_per_hour=limit).rules["dog"]
        figures = evaluated(reference, scores, rule)
        assert limit / 2 <= figures["false_alarms_per_hour"] <= limit
        hits.append(figures["hits"])
    assert 0 < hits[0] < hits[1] < hits[2]


def test_a_limit_that_the_audio_is_too_short_to_show_is_noted():
    result = tune(*doubtful_corpus(clips=1), methods=["none"], false_alarms_per_hour=1)
    assert "already 22.5 an hour" in result.notes[0]


def test_unmarked_sounds_do_not_drive_the_threshold_up():
    boxes = [Event("dog", onset, onset + 1, 0.4) for onset in range(1, 19, 2)]
    scores = {"a": painted(*boxes, Event("dog", 1, 2, 0.9), classes=("dog",), seconds=20)}
    reference = {"a": [Event("dog", 1, 2), Event("dog", 3, 4)]}

    def tuned(checked):
        return tune(reference, scores, methods=["none"], checked={"a": checked})

    assert tuned([Checked(0, 4)]).rules["dog"].threshold < 0.4 < tuned(None).rules["dog"].threshold
    only_marks = tuned([])
    assert only_marks.rules == {}
    assert "no audio is known to be free of them: 'dog'" in only_marks.notes[0]


def test_the_rule_in_use_stays_unless_another_is_better():
    scores = dict.fromkeys("ab", painted(Event("dog", 1, 3, 0.9), classes=("dog",)))
    rule = Rule(method="hysteresis", length=0.1, low=0.123)
    reference = dict.fromkeys(scores, (Event("dog", 1, 3),))
    result = tune(reference, scores, current=Postprocessing(default=rule))
    assert result.rules == {"dog": rule}
    assert result.before.event_f1 == 1


def test_tuning_is_stored_in_the_model_or_a_copy(cli, energy_model, tmp_path):
    labelled = tmp_path / "set"
    for index in range(3):
        write_audio(labelled / f"{index}.wav", burst(6, 2, 4) + 0.3 * burst(6, 0, 6), 16_000)
        (labelled / f"{index}.txt").write_text("2\t4\tLoud\n")
    model = shutil.copytree(energy_model, tmp_path / "model")
    before = (model / "model.json").read_bytes()
    assert harken.evaluate(labelled, model=model).event_f1 == 0

    command = ("tune", "--model", model, "--reference", labelled)
    assert cli(*command, "--output", tmp_path / "copy").status == 0
    assert cli(*command, "--output", tmp_path / "copy").status == 1
    assert (model / "model.json").read_bytes() == before
    assert "Before tuning: event F1 0.000" in cli(*command).out
    for folder in (model, tmp_path / "copy"):
        assert harken.evaluate(labelled, model=folder).event_f1 == 1
    provenance = json.loads((model / "model.json").read_text())["provenance"]
    assert provenance["tuning"]["cross_validated"]["event_f1"] == 1
    assert provenance["replaced_rules"]["loud"]["threshold"] == 0.05
    assert cli("tune", "--model", "everyday", "--reference", labelled).status == 2


def test_a_reviewed_set_needs_no_options(cli, energy_model, tmp_path):
    """A faint sound was rejected, and a loud one that nobody has judged must not count as false."""
    samples = burst(12, 1, 2) + 0.3 * burst(12, 4, 5) + burst(12, 7, 8)
    recording = write_audio(tmp_path / "audio/a.wav", samples, 16_000)
    right, wrong, _ = harken.load(energy_model).detect(recording)
    with CheckedSet.open(tmp_path / "reviewed") as reviewed:
        reviewed.add(Mark(recording, right, "accepted", right))
        reviewed.add(Mark(recording, wrong, "rejected", wrong))

    def counts(**system):
        figures = harken.evaluate(tmp_path / "reviewed", **system).per_class["loud"]
        return figures["hits"], figures["false_alarms"]

    cli("detect", recording, "--model", energy_model, "-o", tmp_path / "found.tsv")
    assert counts(model=energy_model) == counts(events=tmp_path / "found.tsv") == (1, 1)
    harken.tune(energy_model, tmp_path / "reviewed", output=tmp_path / "tuned")
    assert counts(model=tmp_path / "tuned") == (1, 0)
