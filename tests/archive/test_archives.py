import os
import re
import signal
import subprocess
import sys
import time

import pytest
from support.audio import burst, write_audio
from support.models import write_energy_model

import harken
from harken.archive import spool

HARKEN = [sys.executable, "-m", "harken"]
ODD_NAMES = [
    "with space.wav",
    "café.wav",
    "a.b.c.wav",
    "-dash.wav",
    "deep/with space.wav",
    "same.wav",
    "same.flac",
    "same.wav.wav",
]
BAD = {
    "corrupt.flac": b"fLaC" + bytes(range(256)) * 9,
    "empty.wav": b"",
    "text.wav": b"Not a sound.",
}


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def fill(folder, count):
    for index, name in enumerate(
        [
            *ODD_NAMES,
            *(f"{index % 7}/{index}.wav" for index in range(count - len(ODD_NAMES) - len(BAD))),
        ]
    ):
        write_audio(
            folder / name,
            burst(1, index / 1000, 0.8),
            16_000,
            "flac" if name.endswith("flac") else "pcm_s16le",
        )
    for name, data in BAD.items():
        (folder / name).write_bytes(data)
    return folder


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return fill(tmp_path_factory.mktemp("archive"), 500)


def started(archive, model, output, *options):
    """A run that has stored a hundred results."""
    process = subprocess.Popen(
        [*HARKEN, "detect", archive, "--model", model, "--output", output, *options],
        stderr=subprocess.PIPE,
        text=True,
    )
    while len(list(output.glob("*/*.tsv"))) < 100:
        assert process.poll() is None
        time.sleep(0.002)
    return process


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_killed_run_ends_with_the_same_bytes(threads, archive, cli, energy_model, tmp_path):
    unbroken = cli(
        "detect",
        archive,
        "--model",
        energy_model,
        "--output",
        tmp_path / "unbroken",
        "--threads",
        2,
    )
    assert (unbroken.status, unbroken.err.count("\n")) == (1, 4)
    assert unbroken.err.splitlines()[-1].startswith(
        "497 done (0.14 hours), 0 already finished, 3 failed"
    )
    assert sum(not name.startswith(".") for name in contents(tmp_path / "unbroken")) == 497

    with started(archive, energy_model, tmp_path / "killed", "--threads", threads) as process:
        process.kill()
    (tmp_path / "killed/.café.tsv.0a1b2c3d.part").write_text("half")
    summary = harken.detect(archive, tmp_path / "killed", model=energy_model, threads=int(threads))
    assert (summary.done > 0, summary.skipped >= 100, summary.done + summary.skipped) == (
        True,
        True,
        497,
    )
    assert contents(tmp_path / "killed") == contents(tmp_path / "unbroken")


def test_one_table_has_the_same_order_on_any_number_of_threads(archive, cli, energy_model):
    one, four = (
        cli("detect", archive, "--model", energy_model, "--threads", threads) for threads in (1, 4)
    )
    assert (one.out, len(one.rows)) == (four.out, 497)


def test_ctrl_c_and_a_closed_pipe_end_without_a_traceback(archive, energy_model, tmp_path):
    with started(archive, energy_model, tmp_path / "out") as process:
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    with subprocess.Popen(
        [*HARKEN, "detect", archive / "1", "--model", energy_model],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_rerun_redoes_only_what_has_changed(energy_model, tmp_path):
    def redone(model=energy_model, **options):
        return harken.detect(tmp_path / "in", tmp_path / "out", model=model, **options).done

    for name in "abc":
        write_audio(tmp_path / f"in/{name}.wav", burst(2, 0.5, 1), 16_000)
    assert [redone(), redone()] == [3, 0]
    before = (tmp_path / "in/a.wav").stat()
    os.utime(
        write_audio(tmp_path / "in/a.wav", burst(2, 1, 1.5), 16_000),
        ns=(before.st_atime_ns, before.st_mtime_ns),
    )
    (tmp_path / "out/b.tsv").unlink()
    assert redone() == 2
    assert [
        redone(threshold=0.1),
        redone(threshold=0.1, scores=tmp_path / "scores"),
        redone(threshold=0.1),
    ] == [
        3,
        3,
        0,
    ]
    assert redone(write_energy_model(tmp_path / "other", ["other"]), threshold=0.1) == 3
    (tmp_path / "in/c.wav").write_text("No longer audio.")
    redone()
    assert not (tmp_path / "out/c.tsv").exists()


@pytest.mark.parametrize("labels", ["0.1\t0.2\tmine\n", ""])
def test_results_beside_the_audio_never_replace_label_files(labels, cli, energy_model, tmp_path):
    for name in "abc":
        write_audio(tmp_path / f"{name}.wav", burst(2, 0.5, 1), 16_000)
    (tmp_path / "a.txt").write_text(labels)
    command = [
        "detect",
        tmp_path,
        "--model",
        energy_model,
        "--output",
        tmp_path,
        "--format",
        "audacity",
    ]
    assert "a.txt: exists and may hold somebody's labels" in cli(*command).err
    (tmp_path / "b.txt").write_text("0.5\t1.1\tcorrected by hand\n")
    assert cli(*command, "--threshold", 0.2).err.count("somebody's labels") == 2
    assert (
        cli(
            "detect", tmp_path / "a.wav", "--model", energy_model, "--output", tmp_path / "a.txt"
        ).status
        == 1
    )
    assert [(tmp_path / f"{name}.txt").read_text() for name in "ab"] == [
        labels,
        "0.5\t1.1\tcorrected by hand\n",
    ]
    assert cli(*command, "--overwrite").status == 0
    assert (
        cli(
            "detect",
            tmp_path / "a.wav",
            "--model",
            energy_model,
            "--output",
            tmp_path / "a.wav",
            "--overwrite",
        ).status
        == 1
    )


def test_events_that_wait_on_disk_come_back_in_order(monkeypatch):
    monkeypatch.setattr(spool, "_MOST_IN_MEMORY", 5)
    events = [
        harken.Event(str(index % 3), float(index // 2), index + 1.5, 0.25) for index in range(40)
    ]
    assert list(spool.Spool(events[::-1])) == events


ON_RAY_LOSING_A_WORKER = """
import os, signal, sys, threading, time
from pathlib import Path
from harken.cli import run
from harken.detection.cluster import connected

archive, model, output = sys.argv[1:]

def kill_a_worker():
    while not list(Path(output, "each").glob("*/*.tsv")):
        time.sleep(0.002)
    actors = ray._private.state.actors().values()
    workers = [actor for actor in actors if actor["State"] == "ALIVE" and "MapWorker" in actor["ActorClassName"]]
    os.kill(workers[0]["Pid"], signal.SIGKILL)
    print("killed with", len(list(Path(output, "each").glob("*/*.tsv"))), "done", file=sys.__stdout__)

with connected("local", 2) as ray:
    threading.Thread(target=kill_a_worker, daemon=True).start()
    print(run(["detect", "--ray", archive, "--model", model, "--output", f"{output}/each"]))
    print(run(["detect", archive, "--model", model, "--output", f"{output}/all.tsv", "--ray"]))
"""


def test_ray_gives_the_same_output_even_when_a_worker_dies(energy_model, tmp_path):
    pytest.importorskip("ray")
    archive = fill(tmp_path / "archive", 80)
    for output in ("each", "all.tsv"):
        harken.detect(archive, tmp_path / "local" / output, model=energy_model)
    command = [
        sys.executable,
        "-c",
        ON_RAY_LOSING_A_WORKER,
        archive,
        energy_model,
        tmp_path / "ray",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=280)
    said = re.search(r"killed with (\d+) done", done.stdout)
    assert said, done.stderr
    assert int(said[1]) < 60
    assert re.findall(r"^\d$", done.stdout, re.MULTILINE) == ["1", "1"]
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")
