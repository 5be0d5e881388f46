import shutil

import numpy as np
import pytest
from support.audio import burst, write_audio
from support.models import write_energy_model

import harken
from harken.detection.ensemble import fit_weights
from harken.model.folder import read_description
from harken.model.timing import Timing
from harken.postprocess.settings import Postprocessing, Rule

COARSE = Timing(sample_rate=8_000, window=24_100, frame=512, overlap=4_000)


@pytest.fixture
def labelled(tmp_path):
    for index, onset in enumerate((2, 9, 16)):
        samples = burst(25, onset, onset + 4) + 0.02 * burst(25, 0, 25)
        write_audio(tmp_path / f"set/{index}.wav", samples, 16_000)
        (tmp_path / f"set/{index}.txt").write_text(f"{onset}\t{onset + 4}\tloud\n")
    return tmp_path / "set"


def with_rule(model, rule):
    changes = {"postprocessing": Postprocessing(default=rule)}
    read_description(model).model_copy(update=changes).write(model / "model.json")
    return model


def test_weights_recover_the_mixture_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores = rng.beta(0.3, 0.3, (20_000, 3))
    labels = (rng.random(len(scores)) < scores @ [0.7, 0.3, 0]).astype(float)
    np.testing.assert_allclose(fit_weights(scores, labels), [0.7, 0.3, 0], atol=0.02)


def test_members_of_different_rates_make_an_ordinary_model(labelled, cli, tmp_path):
    members = [
        write_energy_model(tmp_path / "coarse", timing=COARSE),
        write_energy_model(tmp_path / "fine"),
    ]
    coarse, fine = [harken.load(member).score(labelled / "1.wav") for member in members]
    both = tmp_path / "both"
    assert cli("ensemble", *members, "--reference", labelled, "--output", both).status == 0
    for member in members:
        shutil.rmtree(member)

    weights = read_description(both).members
    assert sum(weights) == pytest.approx(1)
    scores = harken.load(both).using(postprocess="none").score(labelled / "1.wav")
    np.testing.assert_array_equal(scores.times, fine.times)
    middles = np.arange(1250) * 20 + 10  # In milliseconds. A coarse frame has 64.
    held = coarse.values[np.minimum(middles // 64, len(coarse.values) - 1)]
    expected = weights[0] * held + weights[1] * fine.values
    np.testing.assert_allclose(scores.values, expected, atol=1e-6)

    harken.tune(both, labelled, output=tmp_path / "tuned")
    assert harken.evaluate(labelled, model=tmp_path / "tuned").event_f1 == 1


def test_each_class_keeps_its_member_s_rule_and_needs_no_labels(labelled, cli, tmp_path):
    drone = write_energy_model(tmp_path / "drone", ["drone"], COARSE)
    with_rule(drone, Rule(method="hysteresis", length=0.064, low=0.1, threshold=0.3))
    members = [write_energy_model(tmp_path / "general"), drone]
    assert cli("ensemble", *members, "--output", tmp_path / "both").status == 0

    recording = labelled / "1.wav"
    apart = [event for model in members for event in harken.load(model).detect(recording)]
    together = {event.label: event for event in harken.load(tmp_path / "both").detect(recording)}
    assert sorted(together) == sorted(event.label for event in apart) == ["drone", "loud"]
    for event in apart:
        same = together[event.label]
        assert (same.onset, same.offset) == pytest.approx((event.onset, event.offset), abs=0.02)
        assert same.confidence == pytest.approx(event.confidence, abs=0.01)


def test_only_the_classes_that_members_share_are_tuned(labelled, energy_model, tmp_path):
    (labelled / "0.txt").write_text("2\t6\tloud\n2\t6\tsoft\n")
    rule = Rule(method="maximum", threshold=0.9)
    other = with_rule(write_energy_model(tmp_path / "other", ["soft", "loud"]), rule)
    result = harken.ensemble([energy_model, other], labelled, tmp_path / "both")
    assert (result.classes, list(result.rules)) == (("loud", "soft"), ["loud"])
    assert read_description(tmp_path / "both").postprocessing.rule("soft") == rule


def test_an_ensemble_needs_two_members_and_a_free_folder(cli, energy_model, tmp_path):
    assert cli("ensemble", energy_model, "--output", tmp_path / "both").status == 2
    command = ("ensemble", energy_model, energy_model, "--output", tmp_path / "both")
    assert [cli(*command).status, cli(*command).status] == [0, 1]
    assert cli(*command, "--overwrite").status == 0
