import json
import shutil

import numpy as np
import pytest
from support.audio import burst, write_audio

import harken
from harken import Event, Scores
from harken.postprocess.tuning import tune


def noisy_corpus(lengths, clips=10, frames=1000):
    """Faint, noisy scores at 10 ms for classes whose events last the given numbers of frames."""
    rng = np.random.default_rng(0)
    reference, scores = {}, {}
    for clip in map(str, range(clips)):
        values, reference[clip] = rng.normal(0.1, 0.08, (frames, len(lengths))), []
        for column, (label, length) in enumerate(lengths.items()):
            for start in range(rng.integers(length), frames - length, 3 * length):
                values[start : start + length, column] += 0.25
                reference[clip].append(Event(label, start / 100, (start + length) / 100))
        scores[clip] = Scores(
            values.clip(0, 1).astype(np.float32), np.arange(frames + 1) / 100, tuple(lengths)
        )
    return reference, scores


def test_candidates_follow_each_class_s_event_length():
    result = tune(*noisy_corpus({"syllable": 8, "vacuum": 250}))
    assert result.rules["syllable"].length <= 0.09 < 0.3 < result.rules["vacuum"].length
    assert all(0.15 < rule.threshold < 0.33 for rule in result.rules.values())
    assert result.untuned.event_f1 < 0.2
    assert all(figures["event_f1"] > 0.9 for figures in result.cross_validated.per_class.values())


def test_a_class_with_one_event_follows_the_others():
    reference, scores = noisy_corpus({"a": 20, "b": 20, "c": 20})
    reference["0"].append(Event("rare", 1.0, 1.2))
    for clip, frames in scores.items():
        rare = np.zeros((1000, 1), np.float32)
        rare[100:120] = 0.95 * (
            clip == "0"
        )  # On its own evidence, any threshold up to 0.95 would do.
        scores[clip] = Scores(
            np.hstack([frames.values, rare]), frames.times, (*frames.classes, "rare")
        )
    rules = tune(reference, scores).rules
    assert rules["rare"].threshold == pytest.approx(rules["a"].threshold, abs=0.03)


def test_the_reported_figure_is_from_recordings_that_the_tuning_did_not_see():
    """Each recording needs a threshold that fails on the other, so only a leak could score well."""
    reference = {clip: [Event("a", 1, 2)] for clip in "xy"}
    scores = {}
    for clip, (floor, peak) in zip("xy", [(0.05, 0.35), (0.6, 0.95)], strict=True):
        values = np.full((100, 1), floor)
        values[10:20] = peak
        scores[clip] = Scores(values, np.arange(101) / 10, ("a",))
    assert tune(reference, scores, methods=["none"]).cross_validated.event_f1 == 0
    assert tune({"x": reference["x"]}, {"x": scores["x"]}).cross_validated is None


def test_tuning_is_stored_in_the_model_or_a_copy(cli, energy_model, tmp_path):
    for index in range(3):
        write_audio(
            tmp_path / "set" / f"{index}.wav", burst(6, 2, 4) + 0.3 * burst(6, 0, 6), 16_000
        )
        (tmp_path / "set" / f"{index}.txt").write_text("2\t4\tloud\n")
    model = shutil.copytree(energy_model, tmp_path / "model")
    before = (model / "model.json").read_bytes()
    assert harken.evaluate(tmp_path / "set", model=model).event_f1 == 0

    assert (
        cli(
            "tune", "--model", model, "--reference", tmp_path / "set", "--output", tmp_path / "copy"
        ).status
        == 0
    )
    assert (model / "model.json").read_bytes() == before
    assert "chosen without it" in cli("tune", "--model", model, "--reference", tmp_path / "set").out
    for folder in (model, tmp_path / "copy"):
        assert harken.evaluate(tmp_path / "set", model=folder).event_f1 == 1
    assert (
        json.loads((model / "model.json").read_text())["provenance"]["tuning"]["cross_validated"][
            "event_f1"
        ]
        == 1
    )
    assert cli("tune", "--model", "everyday", "--reference", tmp_path / "set").status == 2
