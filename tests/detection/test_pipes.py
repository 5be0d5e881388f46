"""`harken detect -`, in a process of its own."""

import json
import signal
import subprocess
import sys
import threading
from datetime import datetime, timedelta

import pytest
from support.audio import burst, write_audio

pytestmark = pytest.mark.slow

RATE = 44_100
SAMPLES = burst(32, 0.5, 1, RATE) + burst(32, 8, 21, RATE) + burst(32, 31, 32, RATE)
PCM = (SAMPLES * 32767).astype("<i2").tobytes()
BYTES_PER_SECOND = 2 * RATE
RAW = f"--rate={RATE}"


def piped(model, *options):
    command = [sys.executable, "-m", "harken", "detect", "-", "--model", model, *options]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)


def through_pipe(data, model, *options):
    with piped(model, *options) as process:
        out, err = process.communicate(data)
    return process.returncode, out.decode(), err.decode()


@pytest.mark.parametrize("kind", ["raw", "wav", "flac"])
def test_a_pipe_gives_the_events_of_the_file(kind, cli, energy_model, tmp_path):
    wav = write_audio(tmp_path / "a.wav", SAMPLES, RATE, "pcm_s16le")
    if kind == "raw":
        outcome = through_pipe(PCM, energy_model, RAW)
    elif kind == "wav":
        outcome = through_pipe(wav.read_bytes() + b"LIST\4\0\0\0INFO", energy_model)
    else:
        flac = write_audio(tmp_path / "a.flac", SAMPLES, RATE, "flac")
        outcome = through_pipe(flac.read_bytes(), energy_model)
    from_file = cli("detect", wav, "--model", energy_model).out
    assert outcome == (0, from_file.replace("a.wav", "stdin"), "")


@pytest.mark.parametrize("kind", ["raw", "wav"])
def test_results_come_while_the_pipe_is_open_and_ctrl_c_brings_the_rest(
    kind, energy_model, tmp_path
):
    wav = write_audio(tmp_path / "a.wav", SAMPLES, RATE, "pcm_s16le").read_bytes()
    header = wav[: -len(PCM)] if kind == "wav" else b""
    options = [RAW] if kind == "raw" else []
    with piped(energy_model, "--onsets", *options) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()

        def row_after(data):
            process.stdin.write(data)
            process.stdin.flush()
            return process.stdout.readline().decode().split("\t")[1:4]

        first = PCM[: 3 * BYTES_PER_SECOND // 2]
        assert row_after(header + first) == ["onset", "offset", "event_label"]
        assert row_after(b"") == ["0.500", "", "loud"]
        assert row_after(PCM[len(first) : 9 * BYTES_PER_SECOND]) == ["8.000", "", "loud"]
        process.send_signal(signal.SIGINT)
        rest = process.stdout.read().decode()
        assert process.stderr.read() == b""
        watchdog.cancel()
    assert process.returncode == 130
    assert [line.split("\t")[1] for line in rest.splitlines()] == ["0.500", "8.000"]


def test_a_pipe_that_is_not_audio_gives_one_line_and_no_file(energy_model, tmp_path):
    log = tmp_path / "log.tsv"
    status, _, err = through_pipe(b"Not a sound.\n" * 400, energy_model, "-o", log)
    assert status == 1
    (line,) = err.splitlines()
    assert "stdin: not audio" in line
    assert not log.exists()


def test_a_log_has_wall_clock_times_and_is_never_emptied(energy_model, tmp_path):
    log = tmp_path / "log.jsonl"
    before = datetime.now().astimezone()
    assert through_pipe(PCM, energy_model, RAW, "--clock", "-o", log)[0] == 0
    first_log = log.read_text()
    times = [datetime.fromisoformat(json.loads(line)["time"]) for line in first_log.splitlines()]
    # All of the audio came at once, so it may seem to have begun before the run.
    assert before - timedelta(seconds=32) < times[0] < datetime.now().astimezone()
    assert times[1] - times[0] == timedelta(seconds=7.5)

    status, _, err = through_pipe(b"", energy_model, RAW, "-o", log)
    assert status == 1
    assert "log.jsonl: exists" in err
    assert log.read_text() == first_log
