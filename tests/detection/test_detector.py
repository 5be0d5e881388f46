import json
import pickle
import shutil

import numpy as np
import pytest
from support.archives import write_burst
from support.audio import burst, tone, write_audio
from support.models import write_energy_model

import harken

HEADER = "filename\tonset\toffset\tevent_label\tconfidence\n"


def spans(events):
    return [(round(event.onset, 3), round(event.offset, 3)) for event in events]


def test_a_file_and_its_samples_give_the_same_events(energy_model, tmp_path):
    samples = burst(25, 8.5, 19.5, 44_100)
    detector = harken.load(energy_model)
    events = detector.detect(write_audio(tmp_path / "a.wav", samples, 44_100))
    assert events == detector.detect(samples, sample_rate=44_100)
    assert spans(events) == [(8.5, 19.5)]
    assert events[0].confidence == pytest.approx(0.354, abs=0.002)


def test_scores_end_with_the_recording(energy_model):
    scores = harken.load(energy_model).score(tone(0.105, 16_000), 16_000)
    np.testing.assert_allclose(scores.times, [0, 0.02, 0.04, 0.06, 0.08, 0.1, 0.105])
    assert scores.values.shape == (6, 1)
    assert list(scores.to_pandas().columns) == ["onset", "offset", "loud"]


def test_gaps_are_merged_before_short_events_are_dropped(energy_model):
    # The first two lie on either side of a window's edge.
    samples = burst(14, 8.6, 8.9) + burst(14, 9.2, 9.5) + burst(14, 12, 12.3)
    detector = harken.load(energy_model)

    def found(**options):
        return spans(detector.using(**options).detect(samples, 16_000))

    assert found(merge_gap=0.2) == [(8.6, 8.9), (9.2, 9.5), (12, 12.3)]
    assert found(merge_gap=0.3) == [(8.6, 9.5), (12, 12.3)]
    assert found(min_duration=0.5) == []
    assert found(merge_gap=0.3, min_duration=0.5) == [(8.6, 9.5)]


def test_classes_and_threshold_narrow_the_result(cli, tmp_path):
    model = write_energy_model(tmp_path / "model", ["a", "b", "=c"])
    command = ["detect", write_burst(tmp_path / "x.wav"), "--model", model]
    assert [row[3] for row in cli(*command, "--classes", "=c", "a").rows] == ["'=c", "a"]
    assert [row[3] for row in cli(*command, "--exclude", "=c", "a").rows] == ["b"]
    assert cli(*command, "--threshold", "0.5").out == HEADER


def test_an_event_has_its_classs_band(cli, energy_model, tmp_path):
    model = shutil.copytree(energy_model, tmp_path / "model")
    description = harken.load(model).description
    description.model_copy(update={"bands": {"loud": (300.0, 600.0)}}).write(model / "model.json")
    audio = write_burst(tmp_path / "a.wav")
    assert harken.load(model).detect(audio)[0].band == (300, 600)
    bounds = cli("detect", audio, "--model", model, "--format", "audacity").out.splitlines()[1]
    assert [float(cell) for cell in bounds.split("\t")[1:]] == [300, 600]


def test_a_detector_can_be_pickled_and_prints_briefly(energy_model):
    detector = harken.load(energy_model).using(threshold=0.1, merge_gap=1)
    samples = burst(3, 0.5, 1) + burst(3, 1.5, 2)
    copy = pickle.loads(pickle.dumps(detector))
    assert spans(copy.detect(samples, 16_000)) == [(0.5, 2)]
    assert len(repr(detector)) < 60
    assert len(repr(detector.score(samples, 16_000))) < 60


def test_the_default_model_gives_an_embedding_for_each_frame():
    detector = harken.load()
    embeddings = detector.embed(harken.EXAMPLE)
    scores = detector.score(harken.EXAMPLE)
    np.testing.assert_array_equal(embeddings.times, scores.times)
    assert len(embeddings.values) == len(scores.values)

    def mean_between(start, end):
        frames = (start <= embeddings.times[:-1]) & (embeddings.times[1:] <= end)
        return embeddings.values[frames].mean(axis=0)

    speech = mean_between(3.1, 4.3)
    more_speech = mean_between(4.3, 5.5)
    rooster = mean_between(0.6, 1.8)
    assert np.linalg.norm(speech - more_speech) < np.linalg.norm(speech - rooster)


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("missing.wav", None, "no such file"),
        ("empty.wav", b"", "empty"),
        ("text.wav", b"Not a sound.\n" * 50, "not audio"),
        ("text.mp3", b"Not a sound.\n" * 50, "not audio"),
        ("text.flac", b"Not a sound.\n" * 50, "not audio"),
        ("notes.txt", b"Not a sound.\n" * 500, "audio"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gives_one_line(name, contents, cause, cli, energy_model, tmp_path):
    if contents is not None:
        (tmp_path / name).write_bytes(contents)
    outcome = cli("detect", tmp_path / name, "--model", energy_model)
    assert outcome.status == 1
    assert outcome.out == ""
    (line,) = outcome.err.splitlines()
    assert name in line
    assert cause in line


def test_a_bad_file_costs_no_good_one(cli, energy_model, tmp_path):
    write_burst(tmp_path / "a/x.wav")
    write_burst(tmp_path / "b/x.wav")
    (tmp_path / "a/broken.wav").touch()
    outcome = cli("detect", tmp_path / "a", tmp_path / "b/x.wav", "--model", energy_model)
    assert outcome.status == 1
    row = "\t0.500\t1.000\tloud\t0.354\n"
    assert outcome.out == f"{HEADER}a/x.wav{row}b/x.wav{row}"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--classes", "lowd"], "did you mean 'loud'"),
        (["--exclude", "loud"], "--exclude leaves no class"),
        (["--threshold", "7"], "--threshold"),
        (["--overlap", "10"], "--overlap"),
        (["--engine", "abacus"], "abacus"),
        (["--threads", "0"], "--threads"),
    ],
)
def test_wrong_usage_exits_with_2(options, cause, cli, energy_model):
    outcome = cli("detect", "--example", "--model", energy_model, *options)
    assert outcome.status == 2
    assert cause in outcome.err


def test_the_library_names_keywords_and_no_flags():
    with pytest.raises(harken.HarkenError, match="`treshold=`: unknown setting"):
        harken.detect(harken.EXAMPLE, treshold=0.5)


def test_unusable_models_are_explained(cli, energy_model, tmp_path):
    def message(model, *options):
        return cli("detect", "--example", "--model", model, *options).err

    assert "did you mean 'everyday'" in message("evryday")
    assert "runs only on the onnx engine" in message(energy_model, "--engine", "torch")
    model = shutil.copytree(energy_model, tmp_path / "model")
    (model / "model.onnx").write_bytes(b"cut short")
    assert "model.onnx: is damaged" in message(model)
    (model / "model.json").write_text(json.dumps({"format": 99}))
    assert "needs a newer harken" in message(model)
