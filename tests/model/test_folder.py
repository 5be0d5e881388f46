import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.models import write_energy_model

from harken.errors import ModelError, OutputError
from harken.model.folder import copy_model, member_folders, read_description, writing_model

# Starts to write a model, says so, and waits.
WRITER = """
import sys
from pathlib import Path
from harken.model.folder import writing_model

with writing_model(Path(sys.argv[1]), overwrite=True) as draft:
    (draft / "weights.safetensors").write_text("half")
    print("writing", flush=True)
    sys.stdin.read()
"""


def write(folder, label, overwrite=False):
    with writing_model(folder, overwrite) as draft:
        write_energy_model(draft, classes=(label,))


def visible_files(folder):
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*")]
    return sorted(name for name in names if not name.startswith("."))


def test_a_model_is_replaced_only_when_asked(tmp_path):
    write(tmp_path, "old")
    with pytest.raises(OutputError, match="already holds a model"):
        write(tmp_path, "new")
    assert read_description(tmp_path).classes == ("old",)
    write(tmp_path, "new", overwrite=True)
    assert read_description(tmp_path).classes == ("new",)


def test_a_file_is_not_taken_for_a_folder(tmp_path):
    (tmp_path / "model").write_text("mine")
    with pytest.raises(OutputError, match="is a file"):
        write(tmp_path / "model", "new", overwrite=True)


def test_a_graph_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(OutputError), writing_model(tmp_path, overwrite=False) as draft:
        write_energy_model(draft)
        (tmp_path / "model.onnx").write_text("mine")
    assert (tmp_path / "model.onnx").read_text() == "mine"


def test_nothing_of_the_old_model_stays_and_all_else_does(energy_model, tmp_path):
    member = read_description(energy_model)
    ensemble = member.model_copy(update={"members": (0.5, 0.5)})
    with writing_model(tmp_path, overwrite=False) as draft:
        for folder in member_folders(draft, ensemble):
            copy_model(energy_model, folder, member)
        ensemble.write(draft / "model.json")
    assert (tmp_path / "members/1/model.onnx").is_file()
    (tmp_path / "members/1/notes.txt").write_text("mine")

    write(tmp_path, "new", overwrite=True)
    mine = ["members", "members/1", "members/1/notes.txt"]
    assert visible_files(tmp_path) == [*mine, "model.json", "model.onnx"]


def test_a_stop_during_the_work_leaves_the_old_model_whole(tmp_path):
    write(tmp_path, "old")
    with pytest.raises(KeyboardInterrupt), writing_model(tmp_path, overwrite=True) as draft:
        write_energy_model(draft, classes=("new",))
        raise KeyboardInterrupt
    assert read_description(tmp_path).classes == ("old",)
    assert not draft.exists()


def test_a_stop_between_two_files_leaves_no_mixture_that_passes_for_a_model(tmp_path, monkeypatch):
    def move_and_stop(source, target):
        os.replace(source, target)  # noqa: PTH105
        raise KeyboardInterrupt

    write(tmp_path, "old")
    with pytest.raises(KeyboardInterrupt), writing_model(tmp_path, overwrite=True) as draft:
        write_energy_model(draft, classes=("new",))
        monkeypatch.setattr(Path, "replace", move_and_stop)
    with pytest.raises(ModelError, match="is not a model folder"):
        read_description(tmp_path)


def test_a_second_writer_is_refused_and_one_that_was_killed_is_no_obstacle(tmp_path):
    write(tmp_path, "old")
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline().strip() == b"writing"
        with pytest.raises(OutputError, match="another harken is writing"):
            write(tmp_path, "new", overwrite=True)
        assert len(list(tmp_path.rglob("weights.safetensors"))) == 1
        first.kill()
    assert read_description(tmp_path).classes == ("old",)
    write(tmp_path, "new", overwrite=True)
    assert list(tmp_path.rglob("weights.safetensors")) == []
