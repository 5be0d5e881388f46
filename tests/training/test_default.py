"""The default recipe, in small: the CNN, and when an encoder joins it."""

import numpy as np
import pytest
from support.audio import tone, write_audio

import harken
from harken.convert import pretrained
from harken.errors import ModelError
from harken.training import fitting
from harken.training.checkpoint import Checkpoint
from harken.training.ending import choice

pytestmark = pytest.mark.slow

FEW_STEPS = {"stages.detection.steps": 2, "beside.stages.detection.steps": 2}


@pytest.fixture
def train(sets, recipes, tmp_path):
    def train(name="model", **options):
        usual = {"labelled": sets / "labelled", "validation": sets / "validation"}
        harken.train(tmp_path / name, recipe=recipes["quick"], **usual | options)
        return tmp_path / name

    return train


def report(model):
    return " ".join((model / "training/report.txt").read_text().split())


def test_touching_bat_calls_at_384_khz_become_a_row_each(train, tmp_path):
    """Of one class, with 20 labels, and with no frequency bounds."""
    rate = 384_000
    samples = np.random.default_rng(0).normal(0, 0.003, rate // 2)
    call = tone(0.005, rate, 90_000) * np.geomspace(1, 0.1, rate // 200)
    onsets = [0.02 + 0.048 * pair + 0.005 * second for pair in range(10) for second in range(2)]
    for onset in onsets:
        samples[round(onset * rate) :][: len(call)] += call
    path = write_audio(tmp_path / "bats/night.wav", samples, rate)
    path.with_suffix(".txt").write_text("".join(f"{t:.3f}\t{t + 0.005:.3f}\tbat\n" for t in onsets))
    settings = {"network.window": 0.05, "stages.detection.steps": 150}
    model = train(labelled=tmp_path / "bats", validation=(), settings=settings)
    events = harken.load(model).detect(path)
    assert [event.onset for event in events] == pytest.approx(onsets, abs=0.0015)
    assert "The model is the small network, with no encoder" in report(model)


def test_an_encoder_that_does_better_is_kept(train, sets):
    model = train(settings={"stages.detection.steps": 1})
    assert "The model is the small network." not in report(model)
    assert harken.evaluate(sets / "validation", model=model).event_f1 > 0.8


def test_both_networks_become_an_ensemble_that_resumes_and_trains_on(train, monkeypatch):
    merits = iter([0.5, 0.5, 0.6] * 3)  # Of the small network, the encoder's, and both.
    monkeypatch.setattr(choice, "_merit", lambda *_: choice._Merit("merit", next(merits), 0.05))
    save = Checkpoint.save
    saved = []

    def save_and_stop(self, *state):
        save(self, *state)
        saved.append(self.path.name)
        if len(saved) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_stop)
    settings = FEW_STEPS | {"stages.detection.validate_every": 2, "members": 2}
    with pytest.raises(KeyboardInterrupt):
        train(settings=settings)
    model = train(settings=settings)
    assert saved.count("checkpoint.pt") == 1
    detector = harken.load(model)
    assert detector.description.members == (0.25, 0.5, 0.25)
    assert detector.unfiltered().score(harken.EXAMPLE).edges.shape[1:] == (2, 2)
    assert not (model / "training/unfinished").exists()

    sources = []
    monkeypatch.setattr(fitting, "_start_from", lambda source, *_: sources.append(source.name))
    monkeypatch.setattr("harken.training.run.finish", lambda *_: "")
    train("next", settings=FEW_STEPS | {"start_from": model})
    assert sources == ["0", "1"]


def test_a_gain_within_the_noise_leaves_the_small_network(train, monkeypatch):
    merits = iter([0.5, 0.54, 0.53])
    monkeypatch.setattr(choice, "_merit", lambda *_: choice._Merit("merit", next(merits), 0.05))
    model = train(settings=FEW_STEPS)
    assert harken.load(model).description.architecture["network"]["system"] == "cnn"
    assert "0.540 for the encoder's network" in report(model)


def test_an_encoder_that_cannot_be_downloaded_leaves_the_small_network(train, sets, monkeypatch):
    def offline(name):
        raise ModelError(f"{name}: could not be downloaded")

    monkeypatch.setattr(pretrained, "_download_whisper", offline)
    only_tags = {"labelled": sets / "weak.tsv", "validation": ()}
    monkeypatch.setattr(choice, "average_precision", lambda *_: 0.5)
    model = train(encoder="whisper-small", settings=FEW_STEPS, **only_tags)
    assert "no encoder: whisper-small: could not be downloaded" in report(model)


def test_a_wrong_encoder_is_refused_before_any_training(train, tmp_path):
    with pytest.raises(ModelError, match="did you mean 'whisper-small'"):
        train(encoder="wisper-small")
    assert not (tmp_path / "model/training").exists()
