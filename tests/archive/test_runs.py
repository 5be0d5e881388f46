"""Runs over many recordings that are killed, interrupted, or spread over threads and Ray."""

import signal
import subprocess
import sys
import time

import pytest
from support.archives import contents, write_archive

import harken

pytestmark = pytest.mark.slow

HARKEN = [sys.executable, "-m", "harken"]
GOOD_FILES = 300


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return write_archive(tmp_path_factory.mktemp("archive"), GOOD_FILES)


def started(archive, model, output, *options):
    """A run that has stored twenty results."""
    command = [*HARKEN, "detect", archive, "--model", model, "--output", output, *options]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    while len(list(output.glob("[0-9]/*.tsv"))) < 20:
        assert process.poll() is None
        time.sleep(0.002)
    return process


@pytest.mark.parametrize("threads", [1, 3])
def test_a_killed_run_ends_with_the_same_bytes(threads, archive, cli, energy_model, tmp_path):
    unbroken = cli("detect", archive, "--model", energy_model, "-o", tmp_path / "unbroken")
    assert unbroken.status == 1
    *failures, summary = unbroken.err.splitlines()
    assert len(failures) == 3
    assert summary.startswith("300 done (0.08 hours of audio), 3 failed")
    results = [name for name in contents(tmp_path / "unbroken") if not name.startswith(".")]
    assert len(results) == GOOD_FILES

    with started(archive, energy_model, tmp_path / "killed", f"--threads={threads}") as process:
        process.kill()
    (tmp_path / "killed/.café.tsv.0a1b2c3d.part").write_text("half")
    resumed = harken.detect(archive, tmp_path / "killed", model=energy_model, threads=threads)
    assert resumed.done > 0
    assert resumed.skipped >= 20
    assert resumed.done + resumed.skipped == GOOD_FILES
    assert contents(tmp_path / "killed") == contents(tmp_path / "unbroken")


def test_one_table_has_the_same_order_on_any_number_of_threads(archive, cli, energy_model):
    one = cli("detect", archive, "--model", energy_model, "--threads", 1)
    four = cli("detect", archive, "--model", energy_model, "--threads", 4)
    assert one.out == four.out
    assert len(one.rows) == GOOD_FILES


def test_ctrl_c_ends_without_a_traceback(archive, energy_model, tmp_path):
    with started(archive, energy_model, tmp_path / "out") as process:
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130


def test_a_closed_pipe_ends_without_a_word(archive, energy_model):
    command = [*HARKEN, "detect", archive / "1", "--model", energy_model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
