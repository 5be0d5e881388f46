import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from support.audio import burst, write_audio

import harken
from harken.errors import AudioError

RATE = 44_100
SAMPLES = burst(32, 0.5, 1, RATE) + burst(32, 8, 21, RATE) + burst(32, 31, 32, RATE)
PCM = (SAMPLES * 32767).astype("<i2").tobytes()


@pytest.mark.parametrize("postprocess", ["none", "median", "boxes"])
@pytest.mark.parametrize("onsets", [False, True])
def test_a_stream_gives_the_events_of_the_whole_recording(postprocess, onsets, energy_model):
    detector = harken.load(energy_model).using(postprocess=postprocess)
    blocks = np.split(SAMPLES, np.sort(np.random.default_rng(0).integers(len(SAMPLES), size=200)))
    events = [
        item
        for item in detector.stream(blocks, RATE, onsets=onsets)
        if isinstance(item, harken.Event)
    ]
    assert sorted(events, key=lambda event: event.onset) == detector.detect(SAMPLES, RATE)
    assert len(events) >= 3


def test_each_onset_is_announced_once_and_at_once(energy_model):
    fed = []

    def blocks():
        for start in range(0, len(SAMPLES), RATE // 10):
            fed.append(start / RATE + 0.1)
            yield SAMPLES[start : start + RATE // 10]

    items = [
        (item, fed[-1]) for item in harken.load(energy_model).stream(blocks(), RATE, onsets=True)
    ]
    onsets = [(item.onset, heard) for item, heard in items if isinstance(item, harken.Onset)]
    assert [onset for onset, _ in onsets] == pytest.approx([0.5, 8, 31], abs=0.03)
    assert all(heard - onset < 0.75 for onset, heard in onsets)


def test_a_failure_in_a_stream_reaches_the_caller(energy_model):
    with pytest.raises(AudioError, match="NaN"):
        list(harken.load(energy_model).stream([SAMPLES, np.full(9, np.nan)], RATE, onsets=True))


def piped(model, *options):
    command = [sys.executable, "-m", "harken", "detect", "-", "--model", model, *options]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


@pytest.mark.parametrize("kind", ["raw", "wav", "flac"])
def test_a_pipe_gives_the_events_of_the_file(kind, cli, energy_model, tmp_path):
    path = write_audio(
        tmp_path / f"a.{kind.replace('raw', 'wav')}",
        SAMPLES,
        RATE,
        "flac" if kind == "flac" else "pcm_s16le",
    )
    data = path.read_bytes()
    if kind == "wav":
        data += b"LIST\4\0\0\0INFO"  # Which is not audio.
    with piped(energy_model, *["--rate", str(RATE)] * (kind == "raw")) as process:
        out, err = process.communicate(PCM if kind == "raw" else data)
    assert (process.returncode, err) == (0, b"")
    assert out.decode() == cli("detect", path, "--model", energy_model).out.replace(
        path.name, "stdin"
    )


@pytest.mark.parametrize("header", [False, True], ids=["raw", "wav"])
def test_results_come_while_the_pipe_is_open_and_ctrl_c_brings_the_rest(
    header, energy_model, tmp_path
):
    wav = write_audio(tmp_path / "a.wav", SAMPLES, RATE, "pcm_s16le").read_bytes()
    with piped(energy_model, "--onsets", *["--rate", str(RATE)] * (not header)) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()

        def row_after(data):
            process.stdin.write(data)
            process.stdin.flush()
            return process.stdout.readline().decode().split("\t")[1:4]

        assert row_after(wav[: len(wav) - len(PCM)] * header + PCM[: 3 * RATE]) == [
            "onset",
            "offset",
            "event_label",
        ]
        assert row_after(b"") == ["0.500", "", "loud"]
        assert row_after(PCM[3 * RATE : 18 * RATE]) == ["8.000", "", "loud"]
        process.send_signal(signal.SIGINT)
        rest, err = process.stdout.read().decode(), process.stderr.read()
        watchdog.cancel()
    assert (process.returncode, err) == (130, b"")
    assert [line.split("\t")[1] for line in rest.splitlines()] == ["0.500", "8.000"]


def test_a_pipe_that_is_not_audio_gives_one_line(energy_model):
    with piped(energy_model) as process:
        out, err = process.communicate(b"Not a sound.\n" * 400)
    assert (process.returncode, out, err.count(b"\n")) == (1, b"", 1)
    assert b"stdin: not audio" in err
