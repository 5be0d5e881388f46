import re
import subprocess
import sys

import pytest
from support.archives import contents, write_archive

import harken

pytestmark = pytest.mark.slow

ON_RAY_LOSING_A_WORKER = """
import os, signal, sys, threading, time
from pathlib import Path
from harken.archive.cluster import connected
from harken.cli import run

archive, model, output = sys.argv[1:]

def finished():
    return len(list(Path(output, "each").glob("[0-9]/*.tsv")))

def kill_a_worker():
    while not finished():
        time.sleep(0.002)
    for actor in ray._private.state.actors().values():
        if actor["State"] == "ALIVE" and "MapWorker" in actor["ActorClassName"]:
            os.kill(actor["Pid"], signal.SIGKILL)
            print("killed with", finished(), "done", file=sys.__stdout__)
            return

with connected("local", 2) as ray:
    print("processes:", *ray._private.worker.global_worker.node.all_processes)
    threading.Thread(target=kill_a_worker, daemon=True).start()
    print(run(["detect", "--ray", archive, "--model", model, "--output", f"{output}/each"]))
    print(run(["detect", archive, "--model", model, "--output", f"{output}/all.tsv", "--ray"]))
"""


def test_ray_gives_the_same_output_even_when_a_worker_dies(energy_model, tmp_path):
    pytest.importorskip("ray")
    archive = write_archive(tmp_path / "archive", 80)
    for output in ("each", "all.tsv"):
        harken.detect(archive, tmp_path / "local" / output, model=energy_model)

    arguments = [archive, energy_model, tmp_path / "ray"]
    command = [sys.executable, "-c", ON_RAY_LOSING_A_WORKER, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=280)
    killed = re.search(r"killed with (\d+) done", done.stdout)
    assert killed, done.stderr
    assert int(killed[1]) < 60
    # Both runs have bad files.
    assert re.findall(r"^\d$", done.stdout, re.MULTILINE) == ["1", "1"]
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")

    processes = re.search(r"processes: (.*)", done.stdout)[1].split()
    assert "raylet" in processes
    assert "dashboard" not in processes
