import json
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.audio import burst, tone, write_audio
from support.models import write_energy_model
from support.processes import run_python

import harken
from harken.detection.windows import cut_windows, stitch
from harken.model.timing import Timing

HEADER = "filename\tonset\toffset\tevent_label\tconfidence\n"
CLICK = 119 * 60 + 0.505


@given(
    st.integers(1, 400), st.integers(0, 36), st.lists(st.integers(0, 400), max_size=5).map(sorted)
)
def test_stitching_returns_every_frame_once_and_in_place(length, overlap, cuts):
    timing = Timing(sample_rate=100, window=40, frame=4, overlap=overlap)
    ramp = np.arange(1, length + 1, dtype=np.float32)
    windows = list(cut_windows(np.split(ramp, cuts), timing))
    stitched = np.concatenate(
        list(stitch((window, window.samples[::4, None]) for window in windows))
    )
    np.testing.assert_array_equal(stitched[:, 0], ramp[::4])
    assert (len(windows) == 1) == (length <= 40)


def write_click(path, rate, seconds, click):
    """Silence with a 5 ms click, which FLAC stores in next to nothing."""

    def minutes():
        for minute in range(seconds // 60):
            block = np.zeros(60 * rate, np.float32)
            if minute == click // 60:
                block[round(click % 60 * rate) :][: rate // 200] = 0.9
            yield block

    return write_audio(path, minutes(), rate, "flac")


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100, 48_000])
def test_a_click_after_two_hours_is_placed_within_a_frame(rate, energy_model, tmp_path):
    path = write_click(tmp_path / "long.flac", rate, 7200, CLICK)
    for overlap in (0, 1, 3.33, 9.5) if rate == 16_000 else (2.77,):
        (event,) = harken.load(energy_model).using(overlap=overlap).detect(path)
        assert CLICK - 0.02 < event.onset <= CLICK < event.offset < CLICK + 0.025


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_the_recording(tmp_path):
    model = write_energy_model(tmp_path / "model", [f"class {index}" for index in range(50)])
    code = (
        "import re, sys; from harken.cli import run; assert run(sys.argv[1:]) == 0;"
        r"print(re.search(r'VmHWM:\s+(\d+)', open('/proc/self/status').read())[1])"
    )

    def peak(seconds):
        path = write_click(tmp_path / f"{seconds}.flac", 16_000, seconds, 61)
        return int(
            run_python(code, "detect", path, "--model", model, "--postprocess", "median").split()[
                -1
            ]
        )

    assert peak(7200) < 1.2 * peak(120)


def test_a_file_and_its_samples_give_the_same_events(energy_model, tmp_path):
    samples = burst(25, 8.5, 19.5, 44_100)
    detector = harken.load(energy_model)
    (event,) = detector.detect(write_audio(tmp_path / "a.wav", samples, 44_100))
    assert [event] == detector.detect(samples, sample_rate=44_100)
    assert (event.onset, event.offset, event.confidence) == pytest.approx(
        (8.5, 19.5, 0.354), abs=0.002
    )


def test_scores_end_with_the_recording(energy_model):
    scores = harken.load(energy_model).score(tone(0.105, 16_000), 16_000)
    np.testing.assert_allclose(scores.times, [0, 0.02, 0.04, 0.06, 0.08, 0.1, 0.105])
    assert (scores.classes, scores.values.shape) == (("loud",), (6, 1))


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
)
def test_a_bad_file_gives_one_line(name, contents, cause, cli, energy_model, tmp_path):
    if contents is not None:
        (tmp_path / name).write_bytes(contents)
    status, out, err = cli("detect", tmp_path / name, "--model", energy_model)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert name in err
    assert cause in err


def test_a_bad_file_costs_no_good_one(cli, energy_model, tmp_path):
    for name in ("a/x.wav", "b/x.wav"):
        write_audio(tmp_path / name, burst(2, 0.5, 1), 16_000)
    (tmp_path / "a/broken.wav").touch()
    outcome = cli("detect", tmp_path / "a", tmp_path / "b/x.wav", "--model", energy_model)
    assert outcome.status == 1
    assert (
        outcome.out
        == HEADER + "a/x.wav\t0.500\t1.000\tloud\t0.354\nb/x.wav\t0.500\t1.000\tloud\t0.354\n"
    )


def test_output_replaces_earlier_results_and_nothing_else(cli, energy_model, tmp_path):
    audio = write_audio(tmp_path / "a.wav", burst(2, 0.5, 1), 16_000)
    (tmp_path / "a.tsv").write_text("filename\tonset\toffset\tevent_label\na.wav\t0\t1\tdog\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for option, target in (
        ("--output", audio),
        ("--output", tmp_path / "a.tsv"),
        ("--scores", tmp_path),
    ):
        assert cli("detect", audio, "--model", energy_model, option, target).status == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    for _ in range(2):
        assert (
            cli("detect", audio, "--model", energy_model, "--output", tmp_path / "new.tsv").status
            == 0
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--classes", "lowd"], "did you mean 'loud'"),
        (["--threshold", "7"], "threshold"),
        (["--overlap", "10"], "overlap"),
        (["--engine", "abacus"], "abacus"),
        (["--threads", "0"], "threads"),
    ],
)
def test_wrong_usage_exits_with_2(options, cause, cli, energy_model):
    outcome = cli("detect", "--example", "--model", energy_model, *options)
    assert outcome.status == 2
    assert cause in outcome.err


def test_classes_and_threshold_narrow_the_result(cli, tmp_path):
    model = write_energy_model(tmp_path / "model", ["a", "b", "=c"])
    audio = write_audio(tmp_path / "x.wav", burst(2, 0.5, 1), 16_000)
    assert [
        row[3] for row in cli("detect", audio, "--model", model, "--classes", "=c", "a").rows
    ] == ["'=c", "a"]
    assert cli("detect", audio, "--model", model, "--threshold", "0.5").out == HEADER


def test_unusable_models_are_explained(cli, energy_model, tmp_path):
    assert "did you mean 'everyday'" in cli("detect", "--example", "--model", "evryday").err
    assert (
        "runs only on the onnx engine"
        in cli("detect", "--example", "--model", energy_model, "--engine", "torch").err
    )
    model = shutil.copytree(energy_model, tmp_path / "model")
    (model / "model.onnx").write_bytes(b"cut short")
    assert "model.onnx: is damaged" in cli("detect", "--example", "--model", model).err
    (model / "model.json").write_text(json.dumps({"format": 99}))
    assert "needs a newer harken" in cli("detect", "--example", "--model", model).err
