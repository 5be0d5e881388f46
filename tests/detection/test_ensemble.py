import shutil

import numpy as np
import pytest
from support.audio import burst, write_audio
from support.models import write_energy_model

import harken
from harken.detection.ensemble import fit_weights
from harken.model.timing import Timing

COARSE = Timing(sample_rate=8_000, window=24_100, frame=512, overlap=4_000)


def test_weights_recover_the_mixture_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores = rng.beta(0.3, 0.3, (40_000, 3))
    labels = (rng.random(len(scores)) < scores @ [0.7, 0.3, 0]).astype(float)
    np.testing.assert_allclose(fit_weights(scores, labels), [0.7, 0.3, 0], atol=0.02)


@pytest.fixture
def labelled(tmp_path):
    for index in range(3):
        write_audio(
            tmp_path / f"set/{index}.wav",
            burst(25, 2 + 7 * index, 6 + 7 * index) + 0.02 * burst(25, 0, 25),
            16_000,
        )
        (tmp_path / f"set/{index}.txt").write_text(f"{2 + 7 * index}\t{6 + 7 * index}\tloud\n")
    return tmp_path / "set"


def test_members_of_different_rates_make_an_ordinary_model(labelled, cli, tmp_path):
    members = [
        write_energy_model(tmp_path / "coarse", timing=COARSE),
        write_energy_model(tmp_path / "fine"),
    ]
    coarse, fine = (harken.load(member).score(labelled / "1.wav") for member in members)
    assert (
        cli("ensemble", *members, "--reference", labelled, "--output", tmp_path / "both").status
        == 0
    )
    for member in members:
        shutil.rmtree(member)

    both = harken.load(tmp_path / "both")
    assert sum(both.description.members) == pytest.approx(1)
    scores = both.using(postprocess="none").score(labelled / "1.wav")
    np.testing.assert_array_equal(scores.times, fine.times)
    held = coarse.values[np.minimum((np.arange(1250) * 20 + 10) // 64, len(coarse.values) - 1)]
    np.testing.assert_allclose(
        scores.values,
        np.dot(np.stack([held, fine.values], axis=-1), both.description.members),
        atol=1e-6,
    )
    assert (
        cli(
            "tune",
            "--model",
            tmp_path / "both",
            "--reference",
            labelled,
            "--output",
            tmp_path / "tuned",
        ).status
        == 0
    )
    assert harken.evaluate(labelled, model=tmp_path / "tuned").event_f1 == 1


def test_members_need_the_same_classes(labelled, cli, energy_model, tmp_path):
    other = write_energy_model(tmp_path / "other", ["loud", "soft"])
    outcome = cli(
        "ensemble", energy_model, other, "--reference", labelled, "--output", tmp_path / "both"
    )
    assert (outcome.status, "'soft'" in outcome.err) == (1, True)
    assert (
        cli("ensemble", energy_model, "--reference", labelled, "--output", tmp_path / "both").status
        == 2
    )
